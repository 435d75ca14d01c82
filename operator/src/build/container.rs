//! The containers that run the project's image, and their parts.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{
    Capabilities, Container, ContainerPort, EnvFromSource, EnvVar, EnvVarSource, HTTPGetAction,
    Lifecycle, LifecycleHandler, ObjectFieldSelector, Probe, ResourceRequirements, SeccompProfile,
    SecretEnvSource, SecurityContext, SleepAction, VolumeMount,
};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::{default, list};
use crate::cache::Cache;
use crate::decide::tokens::TEAMS_KEY;
use crate::layout::{Component, USER, path, port};
use crate::observe::Disk;
use crate::resource::{LogFormat, Scheduling};
use crate::settings::Settings;

/// A node serves on while the hosts take it out of their routes to the Services.
const UNROUTE_SECONDS: i64 = 3;

/// Runs a subcommand of the operator's program, within the `restricted` Pod Security Standard.
pub(super) fn running(settings: &Settings, name: &str, arguments: &[&str]) -> Container {
    Container {
        name: name.into(),
        image: Some(settings.image.clone()),
        image_pull_policy: Some(settings.image_pull_policy.clone()),
        command: Some(words(&[&[path::OPERATOR_PROGRAM], arguments].concat())),
        // A namespace with a quota refuses a container that leaves any of these out.
        resources: Some(ResourceRequirements {
            requests: Some(amounts("10m", "32Mi")),
            limits: Some(amounts("1", "128Mi")),
            ..default()
        }),
        termination_message_policy: Some("FallbackToLogsOnError".into()),
        security_context: Some(SecurityContext {
            run_as_non_root: Some(true),
            run_as_user: Some(USER.into()),
            run_as_group: Some(USER.into()),
            read_only_root_filesystem: Some(true),
            allow_privilege_escalation: Some(false),
            capabilities: Some(Capabilities { drop: Some(words(&["ALL"])), add: None }),
            seccomp_profile: Some(SeccompProfile { type_: "RuntimeDefault".into(), ..default() }),
            ..default()
        }),
        ..default()
    }
}

pub(super) fn cleaner(cache: &Cache, settings: &Settings) -> Container {
    let folder = format!("{}/{}", path::DATA_MOUNT, cache.folder());
    as_root_on_data(running(settings, "clean", &["clean-host", &folder]), &[])
}

pub(super) fn prepare_host(cache: &Cache, settings: &Settings, component: Component) -> Container {
    let arguments = ["prepare-host", path::DATA_MOUNT, &cache.uid, data_folder(component)];
    let container = as_root_on_data(running(settings, "prepare-host", &arguments), &["CHOWN"]);
    Container { env: Some(vec![field("POD", "metadata.name")]), ..container }
}

pub(super) fn node(
    cache: &Cache,
    settings: &Settings,
    component: Component,
    how: &Scheduling,
) -> Container {
    let modest = || ResourceRequirements { requests: Some(amounts("100m", "128Mi")), ..default() };
    let from_secret = |name: &str| EnvFromSource {
        secret_ref: Some(SecretEnvSource { name: name.into(), optional: None }),
        ..default()
    };
    let named = |name: &str, port: u16| ContainerPort {
        name: Some(name.into()),
        container_port: port.into(),
        ..default()
    };
    let sleep = Some(SleepAction { seconds: UNROUTE_SECONDS });
    let pre_stop = Some(LifecycleHandler { sleep, ..default() });
    Container {
        resources: Some(how.resources.clone().unwrap_or_else(modest)),
        env: environment(cache, component),
        env_from: list([cache.bucket_secret().map(from_secret)]),
        ports: list([
            Some(named("workers", port::WORKERS)),
            Some(named("peers", port::PEERS)),
            Some(named("http", port::HTTP)),
            cache.spec.tensorflow_port.then(|| named("tensorflow", port::TENSORFLOW)),
        ]),
        startup_probe: Some(probe("/readyz", 1, 600)),
        readiness_probe: Some(probe("/readyz", 2, 5)),
        liveness_probe: Some(probe("/healthz", 10, 6)),
        lifecycle: Some(Lifecycle { pre_stop, ..default() }),
        volume_mounts: list([
            Some(mount("data", path::DATA_MOUNT)),
            Some(mount("socket", path::SOCKET_MOUNT)),
            Some(read_only("secret", path::SECRET_MOUNT)),
            (component == Component::Host).then(|| read_only("domains", path::DOMAINS_MOUNT)),
        ]),
        ..running(settings, "node", &["start-node"])
    }
}

pub(super) fn variable(name: &str, value: impl ToString) -> EnvVar {
    EnvVar { name: name.into(), value: Some(value.to_string()), value_from: None }
}

pub(super) fn mount(name: &str, path: &str) -> VolumeMount {
    VolumeMount { name: name.into(), mount_path: path.into(), ..default() }
}

pub(super) fn read_only(name: &str, path: &str) -> VolumeMount {
    VolumeMount { read_only: Some(true), ..mount(name, path) }
}

fn as_root_on_data(mut container: Container, capabilities: &[&str]) -> Container {
    let context = container.security_context.get_or_insert_default();
    (context.run_as_non_root, context.run_as_user) = (Some(false), Some(0));
    let added = words(&[capabilities, &["DAC_OVERRIDE"]].concat());
    context.capabilities.get_or_insert_default().add = Some(added);
    Container { volume_mounts: Some(vec![mount("data", path::DATA_MOUNT)]), ..container }
}

/// The name of a node's data directory. Stable nodes may share a machine, so each uses its pod's
/// name.
fn data_folder(component: Component) -> &'static str {
    if component == Component::Stable { "$(POD)" } else { "host" }
}

fn environment(cache: &Cache, component: Component) -> Option<Vec<EnvVar>> {
    let stable = component == Component::Stable;
    let data = format!("{}/{}/{}", path::DATA_MOUNT, cache.uid, data_folder(component));
    // DNS may go on denying the headless name for a while after the first pods have started.
    let join = ["peers", "stable"].map(|service| cache.service_address(service, port::PEERS));
    let capacity = if stable { cache.stable_capacity } else { cache.host_capacity };
    let shares_disk = cache.disk(component) != Disk::Claim;
    // Kubernetes would take `$(...)` in the user's text for a variable.
    let bucket = cache.spec.object_store.as_ref().map(|store| store.url.replace('$', "$$"));
    let always = [
        field("POD", "metadata.name"),
        field("POD_IP", "status.podIP"),
        field("HOST", "spec.nodeName"),
        variable("TPUCACHE_NAME", if stable { "$(POD)" } else { "$(HOST)" }),
        variable("TPUCACHE_CLUSTER_ID", &cache.uid),
        variable("TPUCACHE_JOIN", join.join(",")),
        variable("TPUCACHE_STABLE", stable),
        variable("TPUCACHE_DATA_DIR", &data),
        variable("TPUCACHE_CAPACITY", capacity),
        variable("TPUCACHE_TIME_TO_LIVE", &cache.spec.time_to_live.0),
        variable("TPUCACHE_SOCKET", path::SOCKET),
        variable("TPUCACHE_TLS_DIR", path::SECRET_MOUNT),
        variable("TPUCACHE_TOKEN_FILE", format!("{}/tokens", path::SECRET_MOUNT)),
        variable("TPUCACHE_READ_TOKEN_FILE", format!("{}/read-tokens", path::SECRET_MOUNT)),
        variable("TPUCACHE_TEAMS_FILE", format!("{}/{TEAMS_KEY}", path::SECRET_MOUNT)),
        // For `kubectl exec POD -- tpucache ...`, which has no other place for temporary files.
        variable("TMPDIR", &data),
        variable("TPUCACHE_ADDR", format!("unix://{}", path::SOCKET)),
    ];
    list(always.map(Some).into_iter().chain([
        shares_disk.then(|| variable("TPUCACHE_KEEP_FREE", &cache.spec.hosts.keep_free.0)),
        bucket.map(|url| variable("TPUCACHE_OBJECT_STORE", url)),
        cache.spec.tensorflow_port.then(|| variable("TENSORFLOW_PORT", true)),
        (cache.spec.log_format == LogFormat::Json).then(|| variable("TPUCACHE_LOG_FORMAT", "json")),
    ]))
}

fn field(name: &str, path: &str) -> EnvVar {
    let field = ObjectFieldSelector { api_version: Some("v1".into()), field_path: path.into() };
    let value_from = Some(EnvVarSource { field_ref: Some(field), ..default() });
    EnvVar { name: name.into(), value: None, value_from }
}

fn probe(path: &str, period_seconds: i32, failures: i32) -> Probe {
    let port = IntOrString::String("http".into());
    Probe {
        http_get: Some(HTTPGetAction { path: Some(path.into()), port, ..default() }),
        period_seconds: Some(period_seconds),
        timeout_seconds: Some(5),
        failure_threshold: Some(failures),
        ..default()
    }
}

fn amounts(cpu: &str, memory: &str) -> BTreeMap<String, Quantity> {
    [("cpu", cpu), ("memory", memory)].map(|(name, it)| (name.into(), Quantity(it.into()))).into()
}

fn words(words: &[&str]) -> Vec<String> {
    words.iter().map(|&word| word.into()).collect()
}
