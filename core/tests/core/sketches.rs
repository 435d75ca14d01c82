//! What two sketches show of a change. tests/why/ has the same on programs that JAX has lowered.

use proptest::prelude::*;
use tpucache_core::Notes;
use tpucache_core::why::{self, Kind, Reason, Sketch};

const LOCATIONS: &str = r#"
#loc1 = loc("/venv/site-packages/optax/scale.py":7:0 to :9)
#loc2 = loc("/home/caf\C3\A9/train.py":13:4 to :20)
#loc3 = loc("update"(#loc1))
#loc4 = loc("step"(#loc2))
#loc5 = loc(callsite(#loc3 at #loc4))
#loc6 = loc("jit(step)/mul"(#loc5))"#;

fn sketch(body: &str) -> Sketch {
    let opening =
        r#"func.func public @main(%arg0: tensor<f32> loc("batch['x']")) -> tensor<f32> {"#;
    let parts = Notes::from([("key.program".into(), body.into())]);
    Sketch::new(parts, &["f32[]".into()], &format!("{opening}\n{body}\n}}{LOCATIONS}"))
}

fn reasons(was: &Sketch, now: &Sketch) -> Vec<String> {
    let (text, subject) = Default::default();
    let mut reasons = vec![Reason { kind: Kind::Program, text, subject, was: None, now: None }];
    why::refine(&mut reasons, was, now);
    reasons.into_iter().map(|reason| reason.text).collect()
}

#[test]
fn a_constant_is_shown_as_it_was_written_at_the_users_line_that_uses_it() {
    for (kind, was, now, words) in [
        ("f32", "0.00999999977", "2.000000e-02", "0.01, is now 0.02"),
        ("bf16", "1.000980e-02", "3.004070e-04", "0.01, is now 0.0003"),
        ("i32", "3", "4", "3, is now 4"),
    ] {
        let [was, now] = [was, now].map(|value| {
            sketch(&format!(
                "%cst = stablehlo.constant dense<{value}> : tensor<{kind}> loc(#loc)\n\
                 %0 = stablehlo.multiply %cst, %arg0 : tensor<f32> loc(#loc6)"
            ))
        });
        assert_eq!(
            reasons(&was, &now),
            [format!("a constant was {words}, at /home/café/train.py:13")]
        );
    }
}

#[test]
fn an_operation_inside_a_function_of_jaxs_is_placed_at_its_call() {
    let [was, now] = ["tanh", "sine"].map(|name| {
        sketch(&format!(
            "%0 = call @inner_3(%arg0) : tensor<f32> loc(#loc6)\n}}\n\
             func.func private @inner_3(%arg0: tensor<f32> loc(unknown)) {{\n\
             %0 = stablehlo.{name} %arg0 : tensor<f32> loc(#loc)"
        ))
    });

    assert_eq!(
        reasons(&was, &now),
        ["an operation was tanh, is now sine, at /home/café/train.py:13"]
    );
    let changed = why::diff(&was, &now).into_iter().filter(|line| line.starts_with(['-', '+']));
    let expected =
        ["- %0 = stablehlo.tanh %arg0 : tensor<f32>", "+ %0 = stablehlo.sine %arg0 : tensor<f32>"];
    assert_eq!(Vec::from_iter(changed), expected);
}

#[test]
fn a_change_beyond_the_end_of_a_sketch_that_was_cut_is_not_blamed_on_anything() {
    let [mut was, mut now] = ["tanh", "sine"].map(|name| {
        sketch(&format!("{}%0 = stablehlo.{name} %0", "%0 = stablehlo.abs %0\n".repeat(100)))
    });
    assert!(was.halve() && now.halve());

    assert!(reasons(&was, &now)[0].starts_with("the program differs after its first"));
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn any_text_can_be_sketched_and_compared(
        lines in prop::collection::vec(
            r#"(%[a0é] = )?(func.func|call|stablehlo.constant dense<1e-3> : |é{0,300}|") ?(@[f_1]{0,3}|%[a0]|\(|\\)* ?(loc\(#loc[1-7]?\))?"#,
            2..20,
        ),
    ) {
        let (was, now) = lines.split_at(lines.len() / 2);
        let [was, now] = [was, now].map(|lines| sketch(&lines.join("\n")));

        prop_assert!(!reasons(&was, &now).is_empty());
        prop_assert!(why::diff(&was, &was).is_empty());
        why::diff(&was, &now);
    }
}
