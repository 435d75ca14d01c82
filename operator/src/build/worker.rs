//! What the webhook adds to a worker's pod.

use kube::ResourceExt;
use serde_json::{Value, json};

use super::{pod, variable};
use crate::cache::{Cache, Grant};
use crate::kubernetes::Object;
use crate::layout::{Component, path, port};
use crate::observe::{Disk, Namespace, items};
use crate::settings::Settings;

const SECRET: &str = "tpucache-secret";
const SOCKET: &str = "tpucache-socket";
const PACKAGE: &str = "tpucache-package";
/// The labels by which controllers name a job, the widest first.
const JOB_LABELS: [&str; 3] = [
    "jobset.sigs.k8s.io/jobset-name",
    "leaderworkerset.sigs.k8s.io/name",
    "batch.kubernetes.io/job-name",
];

pub struct Injection<'a> {
    pub cache: &'a Cache,
    pub grant: Grant,
    pub namespace: &'a Namespace,
    pub settings: &'a Settings,
    /// The IP address of the cache's Service with this suffix.
    pub cluster_ip: &'a dyn Fn(&str) -> Option<std::net::IpAddr>,
}

impl Injection<'_> {
    /// Whatever the pod has of its own is kept, so doing this twice changes nothing more.
    pub fn apply(&self, pod: &mut Object) {
        let Injection { cache, grant, namespace, settings, .. } = self;
        let injected = format!("{}.{}", cache.name, cache.namespace);
        pod.annotations_mut().insert("tpucache.dev/injected".into(), injected);
        let job = job_name(pod);
        let spec = &mut pod.data["spec"];
        if spec["hostNetwork"] == true && spec["dnsPolicy"] == "ClusterFirst" {
            spec["dnsPolicy"] = json!("ClusterFirstWithHostNet");
        }
        let socket = cache.disk(Component::Host) == Disk::HostPath && namespace.allows_host_path();
        let variables = [
            variable("TPUCACHE_ADDR", self.addresses(spec, socket)),
            variable("TPUCACHE_CA_FILE", format!("{}/ca.crt", path::SECRET_MOUNT)),
            variable("TPUCACHE_TOKEN_FILE", format!("{}/token", path::SECRET_MOUNT)),
            variable("TPUCACHE_JOB", job),
        ];

        // Optional, because a worker must start whatever has become of its cache.
        let secret = json!({"secretName": cache.worker_secret(), "optional": true});
        let mut volumes = vec![(json!({"name": SECRET, "secret": secret}), path::SECRET_MOUNT)];
        if socket {
            volumes.push((pod::socket_on_host(cache, SOCKET), path::SOCKET_MOUNT));
        }
        if grant.inject_package {
            volumes.push((json!({"name": PACKAGE, "emptyDir": {}}), path::PACKAGE_MOUNT));
            add_copier(&mut spec["initContainers"], settings);
        }
        for (volume, _) in &volumes {
            add(&mut spec["volumes"], "name", volume.clone());
        }
        for list in ["initContainers", "containers"] {
            let containers = spec.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten();
            for container in containers.filter(|container| container["name"] != PACKAGE) {
                for variable in &variables {
                    add(&mut container["env"], "name", variable.clone());
                }
                for (volume, path) in &volumes {
                    let mount =
                        json!({"name": volume["name"], "mountPath": path, "readOnly": true});
                    add(&mut container["volumeMounts"], "mountPath", mount);
                }
                if grant.inject_package {
                    extend_python_path(&mut container["env"]);
                }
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
fn add(list: &mut Value, key: &str, item: Value) {
    if items(list).iter().all(|other| other[key] != item[key]) {
        *list = items(list).iter().cloned().chain([item]).collect();
    }
}

fn add_copier(init_containers: &mut Value, settings: &Settings) {
    if items(init_containers).iter().all(|container| container["name"] != PACKAGE) {
        let arguments = ["copy-package", path::PACKAGE_IN_IMAGE, path::PACKAGE_MOUNT];
        let mut copier = pod::container(settings, PACKAGE, &arguments);
        copier["volumeMounts"] = json!([{"name": PACKAGE, "mountPath": path::PACKAGE_MOUNT}]);
        *init_containers = [copier].into_iter().chain(items(init_containers).to_vec()).collect();
    }
}

fn extend_python_path(env: &mut Value) {
    let mut variables = items(env).to_vec();
    let before = |theirs: &str| format!("{}:{theirs}", path::PACKAGE_MOUNT);
    match variables.iter_mut().rfind(|variable| variable["name"] == "PYTHONPATH") {
        None => variables.push(variable("PYTHONPATH", path::PACKAGE_MOUNT)),
        // Of two definitions the later counts, and it can refer to the earlier.
        Some(theirs) if theirs.get("valueFrom").is_some() => {
            variables.push(variable("PYTHONPATH", before("$(PYTHONPATH)")));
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
