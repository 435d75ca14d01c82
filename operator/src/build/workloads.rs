//! The DaemonSet, the StatefulSet and its disruption budget.
//!
//! Both replace a pod only when it is deleted, since only the operator knows when that is safe.

use k8s_openapi::api::apps::v1::{
    DaemonSet, DaemonSetSpec, DaemonSetUpdateStrategy, StatefulSet,
    StatefulSetPersistentVolumeClaimRetentionPolicy, StatefulSetSpec, StatefulSetUpdateStrategy,
};
use k8s_openapi::api::core::v1::{
    PersistentVolumeClaim, PodAffinityTerm, PodAntiAffinity, WeightedPodAffinityTerm,
};
use k8s_openapi::api::policy::v1::{PodDisruptionBudget, PodDisruptionBudgetSpec};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::api::ObjectMeta;

use super::{Manifest, default, list, pod, pods_of};
use crate::cache::Cache;
use crate::kubernetes::Kind;
use crate::layout::Component;
use crate::resource::ClaimTemplate;
use crate::settings::Settings;

pub fn daemon_set(cache: &Cache, settings: &Settings, bucket_secret: Option<&str>) -> Manifest {
    let mut scheduling = cache.spec.hosts.scheduling.clone();
    scheduling.tolerations = cache.host_tolerations();
    if let Some(required) = cache.host_affinity() {
        let affinity = scheduling.affinity.get_or_insert_default();
        let affinity = affinity.node_affinity.get_or_insert_default();
        affinity.required_during_scheduling_ignored_during_execution = Some(required);
    }
    let spec = DaemonSetSpec {
        selector: pods_of(cache, Some(Component::Host)),
        update_strategy: Some(DaemonSetUpdateStrategy { type_: on_delete(), ..default() }),
        revision_history_limit: Some(1),
        template: pod::template(cache, settings, Component::Host, scheduling, bucket_secret),
        ..default()
    };
    Manifest::child(cache, Kind::DaemonSet, "hosts", DaemonSet { spec: Some(spec), ..default() })
}

/// `replicas` is above the spec's while surplus nodes wait for their turn to go.
pub fn stateful_set(
    cache: &Cache,
    settings: &Settings,
    bucket_secret: Option<&str>,
    replicas: usize,
) -> Manifest {
    let stable = &cache.spec.stable_nodes;
    let mut scheduling = stable.scheduling.clone();
    scheduling
        .affinity
        .get_or_insert_default()
        .pod_anti_affinity
        .get_or_insert_with(|| apart(cache));
    let delete = || Some("Delete".into());
    let spec = StatefulSetSpec {
        replicas: Some(replicas as i32),
        service_name: cache.child("peers").into(),
        selector: pods_of(cache, Some(Component::Stable)),
        pod_management_policy: Some("Parallel".into()),
        update_strategy: Some(StatefulSetUpdateStrategy { type_: on_delete(), ..default() }),
        revision_history_limit: Some(1),
        template: pod::template(cache, settings, Component::Stable, scheduling, bucket_secret),
        volume_claim_templates: list([stable.volume_claim_template.clone().map(claim)]),
        persistent_volume_claim_retention_policy: Some(
            StatefulSetPersistentVolumeClaimRetentionPolicy {
                when_deleted: delete(),
                when_scaled: delete(),
            },
        ),
        ..default()
    };
    let stateful_set = StatefulSet { spec: Some(spec), ..default() };
    Manifest::child(cache, Kind::StatefulSet, "stable", stateful_set)
}

pub fn disruption_budget(cache: &Cache, one_may_go: bool) -> Manifest {
    let spec = PodDisruptionBudgetSpec {
        selector: Some(pods_of(cache, Some(Component::Stable))),
        max_unavailable: Some(IntOrString::Int(one_may_go.into())),
        unhealthy_pod_eviction_policy: Some("AlwaysAllow".into()),
        min_available: None,
    };
    let budget = PodDisruptionBudget { spec: Some(spec), ..default() };
    Manifest::child(cache, Kind::PodDisruptionBudget, "stable", budget)
}

fn on_delete() -> Option<String> {
    Some("OnDelete".into())
}

fn apart(cache: &Cache) -> PodAntiAffinity {
    let pod_affinity_term = PodAffinityTerm {
        label_selector: Some(pods_of(cache, Some(Component::Stable))),
        topology_key: "kubernetes.io/hostname".into(),
        ..default()
    };
    let preferred = vec![WeightedPodAffinityTerm { weight: 100, pod_affinity_term }];
    PodAntiAffinity {
        preferred_during_scheduling_ignored_during_execution: Some(preferred),
        ..default()
    }
}

fn claim(ClaimTemplate { mut spec }: ClaimTemplate) -> PersistentVolumeClaim {
    spec.access_modes.get_or_insert_with(|| vec!["ReadWriteOnce".into()]);
    let metadata = ObjectMeta { name: Some("data".into()), ..default() };
    PersistentVolumeClaim { metadata, spec: Some(spec), status: None }
}
