//! The DaemonSet, the StatefulSet and its disruption budget.
//!
//! Both replace a pod only when it is deleted, since only the operator knows when that is safe.

use k8s_openapi::api::core::v1::Toleration;
use serde_json::json;

use super::{Manifest, pod, selector};
use crate::cache::Cache;
use crate::kubernetes::Kind;
use crate::layout::{Component, TPU};
use crate::settings::Settings;

pub fn daemon_set(cache: &Cache, settings: &Settings, bucket_secret: Option<&str>) -> Manifest {
    let mut scheduling = cache.spec.hosts.scheduling.clone();
    let (key, operator) = (Some(TPU.into()), Some("Exists".into()));
    scheduling.tolerations.push(Toleration { key, operator, ..Toleration::default() });
    if let Some(required) = cache.host_affinity() {
        let affinity = scheduling.affinity.get_or_insert_default();
        let affinity = affinity.node_affinity.get_or_insert_default();
        affinity.required_during_scheduling_ignored_during_execution = Some(required);
    }
    let spec = json!({
        "selector": {"matchLabels": selector(cache, Some(Component::Host))},
        "updateStrategy": {"type": "OnDelete"},
        "revisionHistoryLimit": 1,
        "template": pod::template(cache, settings, Component::Host, &scheduling, bucket_secret),
    });
    Manifest::child(cache, Kind::DaemonSet, "hosts", json!({"spec": spec}))
}

/// `replicas` is above the spec's while surplus nodes wait for their turn to go.
pub fn stateful_set(
    cache: &Cache,
    settings: &Settings,
    bucket_secret: Option<&str>,
    replicas: usize,
) -> Manifest {
    let stable = &cache.spec.stable_nodes;
    let own_pods = json!({"matchLabels": selector(cache, Some(Component::Stable))});
    let mut template =
        pod::template(cache, settings, Component::Stable, &stable.scheduling, bucket_secret);
    let apart = &mut template["spec"]["affinity"]["podAntiAffinity"];
    if apart.is_null() {
        let term = json!({"labelSelector": own_pods, "topologyKey": "kubernetes.io/hostname"});
        apart["preferredDuringSchedulingIgnoredDuringExecution"] =
            json!([{"weight": 100, "podAffinityTerm": term}]);
    }
    let claims = stable.volume_claim_template.clone().map(|mut claim| {
        claim.spec.access_modes.get_or_insert_with(|| vec!["ReadWriteOnce".into()]);
        json!([{"metadata": {"name": "data"}, "spec": claim.spec}])
    });
    let spec = json!({
        "replicas": replicas,
        "serviceName": cache.child("peers"),
        "selector": own_pods,
        "podManagementPolicy": "Parallel",
        "updateStrategy": {"type": "OnDelete"},
        "revisionHistoryLimit": 1,
        "template": template,
        "volumeClaimTemplates": claims,
        "persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete", "whenScaled": "Delete"},
    });
    Manifest::child(cache, Kind::StatefulSet, "stable", json!({"spec": spec}))
}

pub fn disruption_budget(cache: &Cache) -> Manifest {
    let spec = json!({
        "selector": {"matchLabels": selector(cache, Some(Component::Stable))},
        "maxUnavailable": 1,
        "unhealthyPodEvictionPolicy": "AlwaysAllow",
    });
    Manifest::child(cache, Kind::PodDisruptionBudget, "stable", json!({"spec": spec}))
}
