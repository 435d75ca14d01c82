//! The Services and the NetworkPolicy.

use serde_json::{Value, json};

use super::{Manifest, selector};
use crate::cache::Cache;
use crate::kubernetes::Kind;
use crate::layout::{Component, port};
use crate::resource::Workers;

/// Names every node, ready or not, for `--join`.
pub fn peers_service(cache: &Cache) -> Manifest {
    let spec = json!({
        "clusterIP": "None",
        "publishNotReadyAddresses": true,
        "selector": selector(cache, None),
        "ports": [named("peers", port::PEERS), named("http", port::HTTP)],
    });
    Manifest::child(cache, Kind::Service, "peers", json!({"spec": spec}))
}

/// Leads a worker to the node on its own host.
pub fn local_service(cache: &Cache) -> Manifest {
    let spec = json!({
        "internalTrafficPolicy": "Local",
        "selector": selector(cache, Some(Component::Host)),
        "ports": [named("workers", port::WORKERS), tensorflow(cache)],
    });
    Manifest::child(cache, Kind::Service, "local", json!({"spec": spec}))
}

/// For a worker whose host has no node yet. With no stable nodes, any node is better than none.
pub fn stable_service(cache: &Cache) -> Manifest {
    let component = (cache.spec.stable_nodes.replicas > 0).then_some(Component::Stable);
    let spec = json!({
        "selector": selector(cache, component),
        "ports": [named("workers", port::WORKERS), named("peers", port::PEERS), tensorflow(cache)],
    });
    Manifest::child(cache, Kind::Service, "stable", json!({"spec": spec}))
}

pub fn network_policy(cache: &Cache) -> Manifest {
    let nodes = json!({"matchLabels": selector(cache, None)});
    let source = |rule: &Workers| match &rule.namespace_selector {
        Some(namespaces) => json!({"namespaceSelector": namespaces}),
        None => json!({"podSelector": {}}),
    };
    let workers: Vec<Value> = cache.spec.workers.iter().map(source).collect();
    // A rule with no sources would admit everyone.
    let tensorflow = (cache.spec.tensorflow_port && !workers.is_empty())
        .then(|| json!({"ports": [tcp(port::TENSORFLOW)], "from": workers}));
    let spec = json!({
        "podSelector": nodes,
        "policyTypes": ["Ingress"],
        "ingress": [
            {"ports": [tcp(port::PEERS)], "from": [{"podSelector": nodes}]},
            // No selector can pick a worker on the host's network. Tokens guard these two.
            {"ports": [tcp(port::WORKERS), tcp(port::HTTP)]},
            tensorflow,
        ],
    });
    Manifest::child(cache, Kind::NetworkPolicy, "nodes", json!({"spec": spec}))
}

fn tensorflow(cache: &Cache) -> Option<Value> {
    cache.spec.tensorflow_port.then(|| named("tensorflow", port::TENSORFLOW))
}

fn named(name: &str, port: u16) -> Value {
    json!({"name": name, "port": port, "targetPort": name, "protocol": "TCP"})
}

fn tcp(port: u16) -> Value {
    json!({"port": port, "protocol": "TCP"})
}
