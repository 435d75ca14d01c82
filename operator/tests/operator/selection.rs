//! What a spec picks: its hosts, its workers' namespaces, and its sizes.

use serde_json::{Value, json};
use tpucache_operator::cache::Cache;
use tpucache_operator::resource::Access;

use crate::scene::{Scene, cache, namespace, object};

fn hosts(spec: Value) -> Vec<String> {
    let scene = Scene::new(json!({"hosts": spec}), &["a1", "b1"]);
    scene.fleet().hosts.into_iter().collect()
}

#[test]
fn hosts_are_the_tpu_hosts_unless_the_spec_picks_others() {
    let pool = "cloud.google.com/gke-nodepool";
    let required = |terms| {
        let required = json!({"nodeSelectorTerms": terms});
        json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}})
    };
    let not_a = json!({"matchExpressions": [{"key": pool, "operator": "NotIn", "values": ["a"]}]});
    let a1 = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["a1"]}]});
    assert_eq!(hosts(json!({})), ["a1", "b1"]);
    assert_eq!(hosts(json!({"nodeSelector": {pool: "b"}})), ["b1"]);
    assert_eq!(hosts(required(json!([not_a]))), ["b1", "cpu"]);
    assert_eq!(hosts(required(json!([{}, a1]))), ["a1"]);
}

#[test]
fn a_namespace_gets_the_most_that_its_rules_give_and_nothing_without_one() {
    let access = |cache: &Cache, name, team| {
        cache.grant(&namespace(name, &[("team", team)])).map(|grant| grant.access)
    };
    let usual = cache(json!({}));
    assert_eq!(
        (access(&usual, "ml", "x"), access(&usual, "web", "x")),
        (Some(Access::Write), None)
    );

    let shared = cache(json!({"workers": [
        {"namespaceSelector": {}, "access": "Read"},
        {"namespaceSelector": {"matchLabels": {"team": "research"}}},
    ]}));
    assert_eq!(access(&shared, "web", "research"), Some(Access::Write));
    assert_eq!(access(&shared, "ml", "x"), Some(Access::Read));
    assert_eq!(access(&cache(json!({"workers": []})), "ml", "x"), None);
}

#[test]
fn a_stable_nodes_capacity_follows_its_claim_or_else_the_hosts() {
    let capacity = |stable| {
        cache(json!({"hosts": {"capacity": 5_000_000_000_u64}, "stableNodes": stable}))
            .stable_capacity
    };
    let claim = json!({"spec": {"resources": {"requests": {"storage": "10Gi"}}}});
    assert_eq!(capacity(json!({})), 5_000_000_000);
    assert_eq!(capacity(json!({"volumeClaimTemplate": claim})), 8 << 30);
    assert_eq!(capacity(json!({"volumeClaimTemplate": claim, "capacity": "1GB"})), 1_000_000_000);
}

#[test]
fn a_size_that_comes_to_nothing_is_refused_by_its_field() {
    let tiny = object(json!({"metadata": {}, "spec": {"hosts": {"capacity": "0.1"}}}));
    assert_eq!(Cache::validate(&tiny).unwrap_err().to_string(), "spec.hosts.capacity");
}
