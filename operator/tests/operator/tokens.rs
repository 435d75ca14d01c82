//! A namespace's access ends without troubling the others, however late a pod sees its Secret.

use std::time::{Duration, SystemTime};

use tpucache_operator::decide::credentials::Data;
use tpucache_operator::decide::teams::Plan;
use tpucache_operator::decide::tokens::Tokens;
use tpucache_operator::resource::Access::{self, Read, Write};

use crate::scene::labels as data;

fn renew(ca: &Data, nodes: &Data, grants: &[(&str, Access)], seconds: u64) -> Tokens {
    let admit = |&(namespace, access): &(&str, _)| (namespace.into(), ("default".into(), access));
    let plan = Plan { namespaces: grants.iter().map(admit).collect(), ..Plan::default() };
    Tokens::renew(ca, nodes, plan, SystemTime::UNIX_EPOCH + Duration::from_secs(seconds))
}

fn first(grants: &[(&str, Access)]) -> Tokens {
    renew(&Data::new(), &Data::new(), grants, 0)
}

fn next(tokens: &Tokens, grants: &[(&str, Access)], seconds: u64) -> Tokens {
    renew(&tokens.of_authority(), &tokens.of_nodes(), grants, seconds)
}

fn token<'a>(tokens: &'a Tokens, namespace: &str) -> &'a str {
    tokens.of_namespaces().find(|(name, _)| *name == namespace).unwrap().1
}

/// What nodes that have this version of their Secret grant.
fn access(tokens: &Tokens, token: &str) -> Option<Access> {
    let lists = |key: &str| tokens.of_nodes()[key].lines().any(|line| line == token);
    lists("tokens").then_some(Write).or(lists("read-tokens").then_some(Read))
}

#[test]
fn taking_a_namespace_out_or_down_to_reading_changes_no_other_token() {
    let before = first(&[("out", Write), ("down", Write), ("stays", Write)]);
    let after = next(&before, &[("down", Read), ("stays", Write)], 1);
    let now = ["out", "down", "stays"].map(|namespace| access(&after, token(&before, namespace)));
    assert_eq!(now, [None, Some(Read), Some(Write)]);
    assert_eq!(token(&after, "down"), token(&before, "down"));
    assert!(next(&after, &[("down", Read), ("stays", Write)], 2) == after);
}

#[test]
fn the_nodes_know_a_newcomers_token_before_it_is_admitted() {
    let before = first(&[]);
    let after =
        next(&next(&before, &[("a", Write)], 1), &[("a", Write), ("b", Write), ("c", Read)], 2);
    let known = ["a", "b", "c"].map(|namespace| access(&before, token(&after, namespace)));
    assert_eq!(known, [Some(Write), Some(Write), Some(Read)]);
}

#[test]
fn either_secret_can_be_lost_without_a_change() {
    let (grants, none) = ([("a", Write)], Data::new());
    let tokens = first(&grants);
    assert!(renew(&tokens.of_authority(), &none, &grants, 1) == tokens);
    assert!(renew(&none, &tokens.of_nodes(), &grants, 1) == tokens);
}

#[test]
fn shared_tokens_are_retired_in_steps_that_a_late_pod_can_follow() {
    let (shared, grants) =
        (data(&[("token", "w"), ("read-token", "r")]), [("a", Write), ("b", Read)]);
    let mut steps = vec![renew(&shared, &shared, &grants, 0)];
    assert_eq!((steps[0].own(), token(&steps[0], "a"), token(&steps[0], "b")), ("w", "w", "r"));
    for seconds in [120, 240] {
        steps.push(next(steps.last().unwrap(), &grants, seconds));
    }
    for (nodes, workers) in [(0, 1), (1, 0), (1, 2), (2, 1)].map(|(a, b)| (&steps[a], &steps[b])) {
        let shown = [workers.own(), token(workers, "a"), token(workers, "b")];
        assert_eq!(shown.map(|it| access(nodes, it)), [Some(Write), Some(Write), Some(Read)]);
    }
    assert_eq!(["w", "r"].map(|it| access(&steps[2], it)), [None, None]);
    let unreplaced_node_agrees = |data: Data| data["token"] == data["tokens"];
    assert!(steps.iter().map(Tokens::of_nodes).all(unreplaced_node_agrees));
    assert_eq!(next(&steps[2], &grants, 86_400).of_nodes()["token"], steps[2].own());
}

#[test]
fn an_edit_of_the_authority_holds_unless_it_is_empty_or_would_let_readers_write() {
    let tokens = first(&[]);
    let edited = |keys: &[(&str, &str)]| {
        let ca = tokens.of_authority().into_iter().chain(data(keys)).collect();
        renew(&ca, &tokens.of_nodes(), &[], 1)
    };
    let rotated = edited(&[("token", "new\nold\n")]);
    assert_eq!((rotated.own(), access(&rotated, "old")), ("new", Some(Write)));
    assert!(edited(&[("token", "\n")]) == tokens);
    let both = edited(&[("token", "w\nr"), ("read-token", "r")]);
    assert_eq!(both.of_authority()["read-token"], tokens.of_authority()["read-token"]);
}
