//! The operator is not replaced by one whose nodes a cache would refuse.

use serde_json::json;
use tpucache_core::PROTOCOL;
use tpucache_operator::decide::downgrade::{of_update, of_version};
use tpucache_operator::decide::recovery::Ledger;
use tpucache_operator::kubernetes::{Kind, Object, Place};
use tpucache_operator::layout::PROTOCOL_ANNOTATION;

use crate::scene::{EPOCH, object};

fn committed(name: &str, protocol: Option<u32>) -> (Place, Ledger) {
    let ledger = Ledger { epoch: EPOCH, index: Some(1), voters: Vec::new(), protocol };
    (Kind::Cache.at("ml", name), ledger)
}

fn deployment(protocol: Option<&str>) -> Object {
    let annotations = protocol.map(|it| json!({PROTOCOL_ANNOTATION: it}));
    object(json!({"metadata": {"annotations": annotations}}))
}

#[test]
fn the_chart_states_the_protocol_of_this_build() {
    let chart = include_str!("../../../charts/tpu-compilation-cache/templates/operator.yaml");
    assert!(chart.contains(&format!("{PROTOCOL_ANNOTATION}: \"{PROTOCOL}\"\n")));
}

#[test]
fn a_refusal_names_both_protocols_and_only_the_caches_in_the_way() {
    let caches = [committed("a", Some(2)), committed("b", Some(3)), committed("c", None)];
    let reason = of_version(2, &caches).unwrap();
    assert!(reason.contains("speaks protocol 2,"), "{reason}");
    assert!(reason.contains("committed to protocol 3: ml/b."), "{reason}");
    assert_eq!([3, 4].map(|spoken| of_version(spoken, &caches)), [None, None]);
}

#[test]
fn an_update_is_refused_only_if_it_lowers_the_protocol_below_a_caches() {
    let is_refused = |old, new, protocol| {
        of_update(&deployment(old), &deployment(new), &[committed("c", Some(protocol))]).is_some()
    };
    assert!(is_refused(Some("4"), Some("3"), 4));
    assert!(is_refused(Some("3"), None, 3));
    assert!(is_refused(Some("3"), Some("three"), 3));

    assert!(!is_refused(Some("3"), None, 2), "during the trial");
    assert!(!is_refused(Some("3"), Some("3"), 4), "with a newer image than the chart's");
    assert!(!is_refused(None, Some("3"), 4), "on the way up");
}
