//! What the webhook adds to a worker's pod. The pod stays JSON, so that no field is lost which
//! these types do not know.

use bytesize::ByteSize;
use k8s_openapi::api::core::v1::{Container, SecretVolumeSource};
use kube::ResourceExt;
use serde::Serialize;
use serde_json::{Value, json};

use super::container::{self, mount, read_only, variable};
use super::{code_version, default, pod};
use crate::cache::{Cache, Grant};
use crate::kubernetes::Object;
use crate::layout::{DECLINED_ANNOTATION, label, path, port};
use crate::observe::items;
use crate::settings::Settings;

const SECRET: &str = "tpucache-secret";
const SOCKET: &str = "tpucache-socket";
const PACKAGE: &str = "tpucache-package";
/// Without it, the autoscaler would keep a machine for the sake of these volumes.
const EVICTABLE_VOLUMES: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes";
/// The labels by which controllers name a job, the widest first.
const JOB_LABELS: [&str; 3] = [
    "jobset.sigs.k8s.io/jobset-name",
    "leaderworkerset.sigs.k8s.io/name",
    "batch.kubernetes.io/job-name",
];

#[derive(Clone, Copy)]
pub struct Injection<'a> {
    pub cache: &'a Cache,
    pub grant: Grant,
    /// Whether the pod gets its host's socket, which takes a host path.
    pub socket: bool,
    pub settings: &'a Settings,
    /// The IP address of the cache's Service with this suffix.
    pub cluster_ip: &'a (dyn Fn(&str) -> Option<std::net::IpAddr> + Sync),
}

impl Injection<'_> {
    /// Adds the cache to a pod. The pod's own settings are kept, so a second call changes nothing.
    /// Returns warnings for whoever is creating it.
    pub fn apply(&self, pod: &mut Object) -> Vec<String> {
        let declined = code_version::apply(pod);
        if !declined.is_empty() {
            pod.annotations_mut().insert(DECLINED_ANNOTATION.into(), declined.join("; "));
        }
        self.connect(pod);
        declined.into_iter().map(|why| format!("tpucache: {why}")).collect()
    }

    fn connect(&self, pod: &mut Object) {
        let Injection { cache, grant, socket, settings, .. } = *self;
        let injected = format!("{}.{}", cache.name, cache.namespace);
        pod.annotations_mut().insert("tpucache.dev/injected".into(), injected);
        pod.labels_mut().insert(label::WORKER_OF.into(), cache.uid.clone());
        let job = job_name(pod);
        let spec = &mut pod.data["spec"];
        if spec["hostNetwork"] == true && spec["dnsPolicy"] == "ClusterFirst" {
            spec["dnsPolicy"] = json!("ClusterFirstWithHostNet");
        }
        let variables = [
            variable("TPUCACHE_ADDR", self.addresses(spec, socket)),
            variable("TPUCACHE_CA_FILE", format!("{}/ca.crt", path::SECRET_MOUNT)),
            variable("TPUCACHE_TOKEN_FILE", format!("{}/token", path::SECRET_MOUNT)),
            variable("TPUCACHE_JOB", job),
        ];

        // Optional, because a worker must start whatever has become of its cache.
        let secret_name = Some(cache.worker_secret());
        let secret = SecretVolumeSource { secret_name, optional: Some(true), ..default() };
        let mut volumes = vec![(pod::secret(SECRET, secret), path::SECRET_MOUNT)];
        if socket {
            volumes.push((pod::socket_on_host(cache, SOCKET), path::SOCKET_MOUNT));
        }
        if grant.inject_package {
            volumes.push((pod::empty_dir(PACKAGE), path::PACKAGE_MOUNT));
            add_copier(spec, settings);
        }
        for (volume, _) in &volumes {
            add(&mut spec["volumes"], "name", volume);
        }
        for list in ["initContainers", "containers"] {
            let containers = spec.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten();
            for container in containers.filter(|container| container["name"] != PACKAGE) {
                for variable in &variables {
                    add(&mut container["env"], "name", variable);
                }
                for (volume, path) in &volumes {
                    add(&mut container["volumeMounts"], "mountPath", read_only(&volume.name, path));
                }
                if grant.inject_package {
                    extend_python_path(&mut container["env"]);
                }
            }
        }
        for (local, _) in volumes.iter().filter(|(volume, _)| volume.secret.is_none()) {
            let listed = pod.annotations_mut().entry(EVICTABLE_VOLUMES.into()).or_default();
            if listed.split(',').all(|name| name != local.name) {
                *listed = format!("{listed},{}", local.name).trim_start_matches(',').into();
            }
        }
    }

    /// The host's own node, and then the stable ones, in case the worker starts before it.
    fn addresses(&self, spec: &Value, socket: bool) -> String {
        let has_cluster_dns = spec["dnsPolicy"] != "Default" && spec["dnsPolicy"] != "None";
        let service = |suffix| match (self.cluster_ip)(suffix).filter(|_| !has_cluster_dns) {
            Some(ip) => std::net::SocketAddr::new(ip, port::WORKERS).to_string(),
            None => self.cache.service_address(suffix, port::WORKERS),
        };
        let own = if socket { format!("unix://{}", path::SOCKET) } else { service("local") };
        format!("{own},{}", service("stable"))
    }
}

/// Appends an item, unless the list has one with the same `key`.
fn add(list: &mut Value, key: &str, item: impl Serialize) {
    let item = json!(item);
    if items(list).iter().all(|other| other[key] != item[key]) {
        *list = items(list).iter().cloned().chain([item]).collect();
    }
}

fn add_copier(spec: &mut Value, settings: &Settings) {
    let others = items(&spec["initContainers"]).to_vec();
    if others.iter().all(|container| container["name"] != PACKAGE) {
        let arguments = ["copy-package", path::PACKAGE_IN_IMAGE, path::PACKAGE_MOUNT];
        let mut copier = json!(Container {
            volume_mounts: Some(vec![mount(PACKAGE, path::PACKAGE_MOUNT)]),
            ..container::running(settings, PACKAGE, &arguments)
        });
        copier["resources"] = borrowed_resources(items(&spec["containers"]));
        spec["initContainers"] = [copier].into_iter().chain(others).collect();
    }
}

/// Those of the container that may have the most memory. An init container that has them leaves the
/// pod's class of service and its totals as they are, and suits any LimitRange that the pod suits.
fn borrowed_resources(containers: &[Value]) -> Value {
    let memory = |resources: &&Value| {
        let limit = resources["limits"]["memory"].as_str().and_then(|it| it.parse().ok());
        limit.unwrap_or(ByteSize(u64::MAX))
    };
    let lender = containers.iter().rev().map(|it| &it["resources"]).max_by_key(memory);
    let part = |name: &'static str| {
        let amounts = lender?[name].as_object()?.clone().into_iter();
        let plain =
            amounts.filter(|(kind, _)| matches!(&**kind, "cpu" | "memory" | "ephemeral-storage"));
        Some((name, Value::from_iter(plain)))
    };
    ["requests", "limits"].into_iter().filter_map(part).collect()
}

fn extend_python_path(env: &mut Value) {
    let mut variables = items(env).to_vec();
    let before = |theirs: &str| format!("{}:{theirs}", path::PACKAGE_MOUNT);
    match variables.iter_mut().rfind(|variable| variable["name"] == "PYTHONPATH") {
        None => variables.push(json!(variable("PYTHONPATH", path::PACKAGE_MOUNT))),
        // If a variable is defined twice, the later definition counts, and it can refer to the
        // earlier.
        Some(theirs) if theirs.get("valueFrom").is_some() => {
            variables.push(json!(variable("PYTHONPATH", before("$(PYTHONPATH)"))));
        }
        Some(theirs) => match theirs["value"].as_str().unwrap_or_default() {
            "" => theirs["value"] = json!(path::PACKAGE_MOUNT),
            value if value.starts_with(path::PACKAGE_MOUNT) => {}
            value => theirs["value"] = json!(before(value)),
        },
    }
    *env = variables.into();
}

/// A name that the pods of one job share, and keep when they are replaced.
fn job_name(pod: &Object) -> String {
    let labelled = JOB_LABELS.iter().find_map(|label| pod.labels().get(*label)).cloned();
    let owner = pod.owner_references().first().map(|owner| {
        let revision = pod.labels().get("pod-template-hash").map(|hash| format!("-{hash}"));
        owner.name.trim_end_matches(&revision.unwrap_or_default()).to_string()
    });
    labelled.or(owner).unwrap_or_else(|| pod.name_any().trim_end_matches('-').into())
}
