//! The pods that the operator's workloads run, and the one that cleans a host.

use kube::ResourceExt;
use serde_json::{Value, json};

use super::{Manifest, labels, variable};
use crate::cache::Cache;
use crate::kubernetes::Kind;
use crate::layout::{Component, USER, path, port};
use crate::observe::Disk;
use crate::resource::{LogFormat, Scheduling};
use crate::settings::Settings;

/// A preempted pod has no more, and a node needs ten to hand over.
const GRACE_SECONDS: u32 = 15;
/// A node serves on while the hosts take it out of their routes to the Services.
const UNROUTE_SECONDS: u32 = 3;

/// The pod of a node. `bucket_secret` is a digest, so that a change to that Secret is rolled out.
pub(super) fn template(
    cache: &Cache,
    settings: &Settings,
    component: Component,
    scheduling: &Scheduling,
    bucket_secret: Option<&str>,
) -> Value {
    let on_host = cache.disk(component) == Disk::HostPath;
    let account = cache.spec.object_store.as_ref().and_then(|it| it.service_account_name.as_ref());
    json!({
        "metadata": {
            "labels": labels(cache, Some(component)),
            "annotations": bucket_secret.map(|it| json!({"tpucache.dev/object-store-secret": it})),
        },
        "spec": {
            "nodeSelector": Some(&scheduling.node_selector).filter(|it| !it.is_empty()),
            "affinity": scheduling.affinity,
            "tolerations": Some(&scheduling.tolerations).filter(|it| !it.is_empty()),
            "priorityClassName": scheduling.priority_class_name,
            "serviceAccountName": account,
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "imagePullSecrets": pull_secrets(settings),
            "terminationGracePeriodSeconds": GRACE_SECONDS,
            "securityContext": {"fsGroup": USER, "fsGroupChangePolicy": "OnRootMismatch"},
            "initContainers": on_host.then(|| [prepare_host(cache, settings, component)]),
            "containers": [node(cache, settings, component, scheduling)],
            "volumes": volumes(cache, component),
        },
    })
}

/// It has no owner: a deletion in the foreground would stop it before its work is done.
pub fn cleaner(cache: &Cache, settings: &Settings, namespace: &str, host: &str) -> Manifest {
    let folder = format!("{}/{}", path::DATA_MOUNT, cache.folder());
    let mut container = as_root(container(settings, "clean", &["clean-host", &folder]), &[]);
    container["volumeMounts"] = json!([{"name": "data", "mountPath": path::DATA_MOUNT}]);
    let spec = json!({
        "nodeName": host,
        "tolerations": [{"operator": "Exists"}],
        "restartPolicy": "OnFailure",
        "automountServiceAccountToken": false,
        "enableServiceLinks": false,
        "imagePullSecrets": pull_secrets(settings),
        "containers": [container],
        "volumes": [host_path("data", path::ON_HOST)],
    });
    let digest = blake3::hash(format!("{} {host}", cache.uid).as_bytes()).to_hex();
    let place = Kind::Pod.at(namespace, &format!("{}-{}", cache.child("cleaner"), &digest[..12]));
    let mut manifest = Manifest::new(place, json!({"spec": spec}));
    *manifest.object.labels_mut() = labels(cache, Some(Component::Cleaner));
    manifest
}

/// Runs a subcommand of the operator's program, within the `restricted` Pod Security Standard.
pub(super) fn container(settings: &Settings, name: &str, arguments: &[&str]) -> Value {
    json!({
        "name": name,
        "image": settings.image,
        "imagePullPolicy": settings.image_pull_policy,
        "command": ([&[path::OPERATOR_PROGRAM], arguments].concat()),
        // A namespace with a quota refuses a container that leaves any of these out.
        "resources": {
            "requests": {"cpu": "10m", "memory": "32Mi"},
            "limits": {"cpu": "1", "memory": "128Mi"},
        },
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": {
            "runAsNonRoot": true,
            "runAsUser": USER,
            "runAsGroup": USER,
            "readOnlyRootFilesystem": true,
            "allowPrivilegeEscalation": false,
            "capabilities": {"drop": ["ALL"]},
            "seccompProfile": {"type": "RuntimeDefault"},
        },
    })
}

pub(super) fn host_path(name: &str, path: &str) -> Value {
    json!({"name": name, "hostPath": {"path": path, "type": "DirectoryOrCreate"}})
}

pub(super) fn socket_on_host(cache: &Cache, name: &str) -> Value {
    host_path(name, &format!("{}/{}", cache.folder_on_host(), path::SOCKET_FOLDER))
}

fn as_root(mut container: Value, capabilities: &[&str]) -> Value {
    let context = &mut container["securityContext"];
    (context["runAsNonRoot"], context["runAsUser"]) = (json!(false), json!(0));
    context["capabilities"]["add"] = json!([capabilities, &["DAC_OVERRIDE"]].concat());
    container
}

fn prepare_host(cache: &Cache, settings: &Settings, component: Component) -> Value {
    let arguments = ["prepare-host", path::DATA_MOUNT, &cache.uid, data_folder(component)];
    let mut container = as_root(container(settings, "prepare-host", &arguments), &["CHOWN"]);
    container["env"] = json!([field("POD", "metadata.name")]);
    container["volumeMounts"] = json!([{"name": "data", "mountPath": path::DATA_MOUNT}]);
    container
}

/// Several stable nodes may share a machine.
fn data_folder(component: Component) -> &'static str {
    if component == Component::Stable { "$(POD)" } else { "host" }
}

fn node(cache: &Cache, settings: &Settings, component: Component, how: &Scheduling) -> Value {
    let probe = |path, period, failures| {
        json!({
            "httpGet": {"path": path, "port": "http"},
            "periodSeconds": period,
            "timeoutSeconds": 5,
            "failureThreshold": failures,
        })
    };
    let modest = || json!({"requests": {"cpu": "100m", "memory": "128Mi"}});
    let mut node = container(settings, "node", &["start-node"]);
    node["resources"] = how.resources.as_ref().map_or_else(modest, |given| json!(given));
    node["env"] = environment(cache, component);
    node["envFrom"] =
        json!(cache.bucket_secret().map(|name| [json!({"secretRef": {"name": name}})]));
    let named = |name, port| json!({"name": name, "containerPort": port});
    node["ports"] = json!([
        named("workers", port::WORKERS),
        named("peers", port::PEERS),
        named("http", port::HTTP),
        cache.spec.tensorflow_port.then(|| named("tensorflow", port::TENSORFLOW)),
    ]);
    node["startupProbe"] = probe("/readyz", 1, 600);
    node["readinessProbe"] = probe("/readyz", 2, 5);
    node["livenessProbe"] = probe("/healthz", 10, 6);
    node["lifecycle"] = json!({"preStop": {"sleep": {"seconds": UNROUTE_SECONDS}}});
    let read_only = |name, path| json!({"name": name, "mountPath": path, "readOnly": true});
    node["volumeMounts"] = json!([
        {"name": "data", "mountPath": path::DATA_MOUNT},
        {"name": "socket", "mountPath": path::SOCKET_MOUNT},
        read_only("secret", path::SECRET_MOUNT),
        (component == Component::Host).then(|| read_only("domains", path::DOMAINS_MOUNT)),
    ]);
    node
}

fn environment(cache: &Cache, component: Component) -> Value {
    let stable = component == Component::Stable;
    let data = format!("{}/{}/{}", path::DATA_MOUNT, cache.uid, data_folder(component));
    // DNS may go on denying the headless name for a while after the first pods have started.
    let join = ["peers", "stable"].map(|service| cache.service_address(service, port::PEERS));
    let capacity = if stable { cache.stable_capacity } else { cache.host_capacity };
    // Kubernetes would take `$(...)` in the user's text for a variable.
    let bucket = cache.spec.object_store.as_ref().map(|store| store.url.replace('$', "$$"));
    json!([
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
        variable("TPUCACHE_TOKEN_FILE", format!("{}/token", path::SECRET_MOUNT)),
        variable("TPUCACHE_READ_TOKEN_FILE", format!("{}/read-token", path::SECRET_MOUNT)),
        // For `kubectl exec POD -- tpucache ...`, which has no other place for temporary files.
        variable("TMPDIR", &data),
        variable("TPUCACHE_ADDR", format!("unix://{}", path::SOCKET)),
        bucket.map(|url| variable("TPUCACHE_OBJECT_STORE", url)),
        cache.spec.tensorflow_port.then(|| variable("TENSORFLOW_PORT", true)),
        (cache.spec.log_format == LogFormat::Json).then(|| variable("TPUCACHE_LOG_FORMAT", "json")),
    ])
}

fn volumes(cache: &Cache, component: Component) -> Value {
    let empty = |name| json!({"name": name, "emptyDir": {}});
    let (disk, host) = (cache.disk(component), component == Component::Host);
    let data = match disk {
        Disk::HostPath => host_path("data", &cache.folder_on_host()),
        Disk::EmptyDir => empty("data"),
        Disk::Claim => Value::Null,
    };
    let domains = json!({"name": cache.child("domains"), "optional": true});
    let shares_socket = host && disk == Disk::HostPath;
    json!([
        data,
        if shares_socket { socket_on_host(cache, "socket") } else { empty("socket") },
        {"name": "secret", "secret": {"secretName": cache.child("nodes"), "defaultMode": 0o440}},
        host.then(|| json!({"name": "domains", "configMap": domains})),
    ])
}

fn field(name: &str, path: &str) -> Value {
    json!({"name": name, "valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": path}}})
}

fn pull_secrets(settings: &Settings) -> Option<Vec<Value>> {
    let names = settings.image_pull_secrets.iter().filter(|name| !name.is_empty());
    Some(names.map(|name| json!({"name": name})).collect::<Vec<_>>()).filter(|it| !it.is_empty())
}
