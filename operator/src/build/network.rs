//! The Services and the NetworkPolicy.

use k8s_openapi::api::core::v1::{Service, ServicePort, ServiceSpec};
use k8s_openapi::api::networking::v1::{
    NetworkPolicy, NetworkPolicyIngressRule, NetworkPolicyPeer, NetworkPolicyPort,
    NetworkPolicySpec,
};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::{Manifest, default, list, pods_of, selector};
use crate::cache::Cache;
use crate::decide::teams::DEFAULT_TEAM;
use crate::kubernetes::Kind;
use crate::layout::{Component, port};
use crate::resource::Workers;

/// Names every node, ready or not, for `--join`.
pub fn peers_service(cache: &Cache) -> Manifest {
    let spec = ServiceSpec {
        cluster_ip: Some("None".into()),
        publish_not_ready_addresses: Some(true),
        selector: Some(selector(cache, None)),
        ports: list([named("peers", port::PEERS), named("http", port::HTTP)]),
        ..default()
    };
    service(cache, "peers", spec)
}

/// Leads a worker to the node on its own host.
pub fn local_service(cache: &Cache) -> Manifest {
    let spec = ServiceSpec {
        internal_traffic_policy: Some("Local".into()),
        selector: Some(selector(cache, Some(Component::Host))),
        ports: list([named("workers", port::WORKERS), tensorflow(cache)]),
        ..default()
    };
    service(cache, "local", spec)
}

/// For a worker whose host has no node yet. With no stable nodes, any node is better than none.
pub fn stable_service(cache: &Cache) -> Manifest {
    let component = (cache.spec.stable_nodes.replicas > 0).then_some(Component::Stable);
    let spec = ServiceSpec {
        selector: Some(selector(cache, component)),
        ports: list([
            named("workers", port::WORKERS),
            named("peers", port::PEERS),
            tensorflow(cache),
        ]),
        ..default()
    };
    service(cache, "stable", spec)
}

pub fn network_policy(cache: &Cache) -> Manifest {
    let nodes = NetworkPolicyPeer { pod_selector: Some(pods_of(cache, None)), ..default() };
    let source = |rule: &Workers| NetworkPolicyPeer {
        namespace_selector: rule.namespace_selector.clone(),
        pod_selector: rule.namespace_selector.is_none().then(default),
        ip_block: None,
    };
    // A rule with no sources would admit everyone.
    let is_of_default = |rule: &&Workers| {
        !rule.team_per_namespace && rule.team.as_ref().is_none_or(|team| team == DEFAULT_TEAM)
    };
    let workers = list(cache.spec.workers.iter().filter(is_of_default).map(source).map(Some));
    let tensorflow = workers.filter(|_| cache.spec.tensorflow_port);
    let spec = NetworkPolicySpec {
        pod_selector: pods_of(cache, None).into(),
        policy_types: Some(vec!["Ingress".into()]),
        ingress: list([
            Some(admit(&[port::PEERS], Some(vec![nodes]))),
            // No selector can pick a worker on the host's network. Tokens guard these two.
            Some(admit(&[port::WORKERS, port::HTTP], None)),
            tensorflow.map(|workers| admit(&[port::TENSORFLOW], Some(workers))),
        ]),
        egress: None,
    };
    let policy = NetworkPolicy { spec: Some(spec), ..default() };
    Manifest::child(cache, Kind::NetworkPolicy, "nodes", policy)
}

fn service(cache: &Cache, suffix: &str, spec: ServiceSpec) -> Manifest {
    Manifest::child(cache, Kind::Service, suffix, Service { spec: Some(spec), ..default() })
}

fn tensorflow(cache: &Cache) -> Option<ServicePort> {
    named("tensorflow", port::TENSORFLOW).filter(|_| cache.spec.tensorflow_port)
}

fn named(name: &str, port: u16) -> Option<ServicePort> {
    Some(ServicePort {
        name: Some(name.into()),
        port: port.into(),
        target_port: Some(IntOrString::String(name.into())),
        protocol: Some("TCP".into()),
        ..default()
    })
}

fn admit(ports: &[u16], from: Option<Vec<NetworkPolicyPeer>>) -> NetworkPolicyIngressRule {
    let tcp = |&port: &u16| NetworkPolicyPort {
        port: Some(IntOrString::Int(port.into())),
        protocol: Some("TCP".into()),
        end_port: None,
    };
    NetworkPolicyIngressRule { ports: Some(ports.iter().map(tcp).collect()), from }
}
