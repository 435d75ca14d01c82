//! Telling an edit from the API server's own doings, and taking back what an edit added.

use serde_json::{Value, json};
use tpucache_operator::decide::drift::{Ownership, digest, ownership, reclaim};
use tpucache_operator::kubernetes::Object;

use crate::scene::object;

fn managed(other: Value) -> Object {
    let ours = json!({"f:spec": {"f:selector": {}}});
    object(json!({"metadata": {"managedFields": [
        {"manager": "tpucache-operator", "operation": "Apply", "fieldsV1": ours},
        {"manager": "kubectl", "operation": "Update", "fieldsV1": other},
    ]}}))
}

#[test]
fn the_digest_follows_the_spec_and_the_labels_but_not_the_status() {
    let of = |label, version, spec, status| {
        let metadata = json!({"labels": {"a": label}, "resourceVersion": version});
        digest(&object(json!({"metadata": metadata, "spec": spec, "status": status})))
    };
    assert_eq!(of("a", "1", 1, 1), of("a", "2", 1, 2));
    assert_ne!(of("a", "1", 1, 1), of("a", "1", 2, 1));
    assert_ne!(of("a", "1", 1, 1), of("b", "1", 1, 1));
}

#[test]
fn fields_added_to_a_spec_are_taken_over_and_labels_are_left() {
    let labels = json!({"f:labels": {"f:team": {}}});
    let edited = managed(json!({"f:spec": {"f:externalIPs": {}}, "f:metadata": labels}));
    let entries = json!(reclaim(&edited).unwrap());
    assert_eq!(entries[0]["fieldsV1"], json!({"f:spec": {"f:selector": {}, "f:externalIPs": {}}}));
    assert_eq!(entries[1]["fieldsV1"], json!({"f:metadata": labels}));
}

#[test]
fn a_status_and_a_rollout_restart_are_not_edits() {
    let mark = json!({"f:annotations": {".": {}, "f:kubectl.kubernetes.io/restartedAt": {}}});
    let restart = json!({"f:spec": {"f:template": {"f:metadata": mark}}});
    assert_eq!(reclaim(&managed(restart)), None);
    assert_eq!(reclaim(&managed(json!({"f:status": {"f:numberReady": {}}}))), None);
}

#[test]
fn an_object_of_the_same_name_is_not_ours_for_that() {
    let labelled = |labels| ownership(&object(json!({"metadata": {"labels": labels}})), "UID");
    assert_eq!(labelled(json!({"tpucache.dev/uid": "UID"})), Ownership::Ours);
    assert_eq!(labelled(json!({"tpucache.dev/uid": "earlier"})), Ownership::Predecessor);
    assert_eq!(labelled(json!({})), Ownership::Stranger);
    assert_eq!(ownership(&managed(json!({})), "UID"), Ownership::Ours);
}
