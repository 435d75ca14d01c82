//! The pods that the operator's workloads run, and the one that cleans a host.

use k8s_openapi::api::core::v1::{
    ConfigMapVolumeSource, HostPathVolumeSource, LocalObjectReference, Pod, PodSecurityContext,
    PodSpec, PodTemplateSpec, SecretVolumeSource, Toleration, Volume,
};
use kube::api::ObjectMeta;

use super::{Manifest, container, default, labels, list};
use crate::cache::Cache;
use crate::kubernetes::Kind;
use crate::layout::{Component, USER, path};
use crate::observe::Disk;
use crate::resource::Scheduling;
use crate::settings::Settings;

/// A preempted pod gets no more than these 15 s, and a node needs 10 s to hand over.
const GRACE_SECONDS: i64 = 15;

/// The pod of a node. `bucket_secret` is a digest, so that a change to that Secret is rolled out.
pub(super) fn template(
    cache: &Cache,
    settings: &Settings,
    component: Component,
    scheduling: Scheduling,
    bucket_secret: Option<&str>,
) -> PodTemplateSpec {
    let on_host = cache.disk(component) == Disk::HostPath;
    let store = cache.spec.object_store.as_ref();
    let annotation = |digest: &str| [("tpucache.dev/object-store-secret".into(), digest.into())];
    let metadata = ObjectMeta {
        labels: Some(labels(cache, Some(component))),
        annotations: bucket_secret.map(|digest| annotation(digest).into()),
        ..default()
    };
    let spec = PodSpec {
        init_containers: list([
            on_host.then(|| container::prepare_host(cache, settings, component))
        ]),
        containers: vec![container::node(cache, settings, component, &scheduling)],
        node_selector: Some(scheduling.node_selector).filter(|it| !it.is_empty()),
        affinity: scheduling.affinity,
        tolerations: Some(scheduling.tolerations).filter(|it| !it.is_empty()),
        priority_class_name: scheduling.priority_class_name,
        service_account_name: store.and_then(|store| store.service_account_name.clone()),
        termination_grace_period_seconds: Some(GRACE_SECONDS),
        security_context: Some(PodSecurityContext {
            fs_group: Some(USER.into()),
            fs_group_change_policy: Some("OnRootMismatch".into()),
            ..default()
        }),
        volumes: volumes(cache, component),
        ..without_credentials(settings)
    };
    PodTemplateSpec { metadata: Some(metadata), spec: Some(spec) }
}

/// The pod that deletes a cache's files on one host. It has no owner, because a foreground deletion
/// of the cache would stop it before its work is done.
pub fn cleaner(cache: &Cache, settings: &Settings, namespace: &str, host: &str) -> Manifest {
    let spec = PodSpec {
        node_name: Some(host.into()),
        tolerations: Some(vec![Toleration { operator: Some("Exists".into()), ..default() }]),
        restart_policy: Some("OnFailure".into()),
        containers: vec![container::cleaner(cache, settings)],
        volumes: Some(vec![host_path("data", path::ON_HOST.into())]),
        ..without_credentials(settings)
    };
    let digest = blake3::hash(format!("{} {host}", cache.uid).as_bytes()).to_hex();
    let place = Kind::Pod.at(namespace, &format!("{}-{}", cache.child("cleaner"), &digest[..12]));
    let labels = Some(labels(cache, Some(Component::Cleaner)));
    let metadata = ObjectMeta { labels, ..default() };
    Manifest::new(place, Pod { metadata, spec: Some(spec), status: None })
}

pub(super) fn socket_on_host(cache: &Cache, name: &str) -> Volume {
    host_path(name, format!("{}/{}", cache.folder_on_host(), path::SOCKET_FOLDER))
}

pub(super) fn empty_dir(name: &str) -> Volume {
    Volume { name: name.into(), empty_dir: Some(default()), ..default() }
}

pub(super) fn secret(name: &str, source: SecretVolumeSource) -> Volume {
    Volume { name: name.into(), secret: Some(source), ..default() }
}

fn host_path(name: &str, path: String) -> Volume {
    let source = HostPathVolumeSource { path, type_: Some("DirectoryOrCreate".into()) };
    Volume { name: name.into(), host_path: Some(source), ..default() }
}

fn without_credentials(settings: &Settings) -> PodSpec {
    let reference =
        |name: &String| (!name.is_empty()).then(|| LocalObjectReference { name: name.clone() });
    PodSpec {
        automount_service_account_token: Some(false),
        enable_service_links: Some(false),
        image_pull_secrets: list(settings.image_pull_secrets.iter().map(reference)),
        ..default()
    }
}

fn volumes(cache: &Cache, component: Component) -> Option<Vec<Volume>> {
    let (disk, host) = (cache.disk(component), component == Component::Host);
    let data = match disk {
        Disk::HostPath => Some(host_path("data", cache.folder_on_host())),
        Disk::EmptyDir => Some(empty_dir("data")),
        Disk::Claim => None,
    };
    let shares_socket = host && disk == Disk::HostPath;
    let secret_name = Some(cache.child("nodes"));
    let domains =
        ConfigMapVolumeSource { name: cache.child("domains"), optional: Some(true), ..default() };
    list([
        data,
        Some(if shares_socket { socket_on_host(cache, "socket") } else { empty_dir("socket") }),
        Some(secret(
            "secret",
            SecretVolumeSource { secret_name, default_mode: Some(0o440), ..default() },
        )),
        host.then(|| Volume { name: "domains".into(), config_map: Some(domains), ..default() }),
    ])
}
