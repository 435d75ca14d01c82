//! Telling an edit from the API server's own doings.

use serde_json::json;
use tpucache_operator::decide::drift::{Ownership, digest, ownership};

use crate::scene::object;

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
fn an_object_of_the_same_name_is_not_ours_for_that() {
    let labelled = |labels| ownership(&object(json!({"metadata": {"labels": labels}})), "UID");
    assert_eq!(labelled(json!({"tpucache.dev/uid": "UID"})), Ownership::Ours);
    assert_eq!(labelled(json!({"tpucache.dev/uid": "earlier"})), Ownership::Predecessor);
    assert_eq!(labelled(json!({})), Ownership::Stranger);
    let made_here =
        object(json!({"metadata": {"managedFields": [{"manager": "tpucache-operator"}]}}));
    assert_eq!(ownership(&made_here, "UID"), Ownership::Ours);
}
