//! What a user asks for.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{
    Affinity, PersistentVolumeClaimSpec, ResourceRequirements, Toleration,
};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Status;
use super::crd::{self, rule};

/// What the cache should be. Every field is optional.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "tpucache.dev", version = "v1alpha1", kind = "TpuCompilationCache")]
#[kube(namespaced, shortname = "tcc", status = "Status")]
#[kube(doc = "A compilation cache for XLA, with a node on each TPU host.")]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    /// The nodes beside the workers: one on each matching host. With no `nodeSelector` and no
    /// required node affinity, that is every GKE TPU host.
    pub hosts: Hosts,
    /// Nodes on ordinary machines. They keep the votes and the second copies while slices come
    /// and go. They prefer separate machines, unless they are given a `podAntiAffinity`.
    pub stable_nodes: StableNodes,
    /// Who may use the cache. The default lets the cache's own namespace write, and a list replaces
    /// it. A namespace that several rules match gets the most that any of them gives.
    #[schemars(length(max = 64))]
    pub workers: Vec<Workers>,
    /// An unpinned entry that goes unused for this long is forgotten. `0` keeps entries for ever.
    #[schemars(schema_with = "crd::duration")]
    pub time_to_live: Quantity,
    /// A bucket behind the cache, in which entries outlive every node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object_store: Option<ObjectStore>,
    /// Serves TensorFlow's lookups on port 7703. That port has neither TLS nor tokens: only the
    /// NetworkPolicy keeps it to the workers' namespaces.
    pub tensorflow_port: bool,
    /// With `json`, each line that a node logs is a JSON object.
    pub log_format: LogFormat,
    /// While you investigate: the operator replaces no node and begins no new epoch. The nodes serve
    /// on, and tokens and certificates are still renewed.
    pub paused: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Hosts {
    /// The space for programs on each host, such as `20Gi` or `500MB`.
    #[schemars(schema_with = "crd::size")]
    pub capacity: Quantity,
    /// How much of a host's disk its node leaves free, as a size or a percentage. The kubelet evicts
    /// pods at 10 or 15%. It also holds for stable nodes without a volume of their own.
    #[schemars(schema_with = "crd::size_or_percentage")]
    pub keep_free: Quantity,
    /// `HostPath` keeps programs through a restart, and gives workers a Unix socket. Use
    /// `EmptyDir` where hostPath volumes are forbidden, as on Autopilot.
    pub storage: Storage,
    /// Hosts with the same value of this label vanish together, so a second copy goes elsewhere.
    #[schemars(length(min = 1, max = 317))]
    pub failure_domain_label: String,
    /// Besides their `tolerations`, the nodes tolerate `google.com/tpu` and every `NoSchedule` taint.
    /// With `false` they have only those that you give, as Autopilot may require.
    pub default_tolerations: bool,
    #[serde(flatten)]
    pub scheduling: Scheduling,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Storage {
    HostPath,
    EmptyDir,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(transform = rule(
    "has(self.volumeClaimTemplate) == has(oldSelf.volumeClaimTemplate)",
    "volumeClaimTemplate cannot be added or removed: make a new cache",
))]
pub struct StableNodes {
    /// How many there are. With `0`, the hosts vote, and programs last only while a host does.
    #[schemars(range(min = 0, max = 99))]
    pub replicas: i32,
    /// The space for programs on each. By default four fifths of the claim, or else the hosts'
    /// capacity.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "crd::size")]
    pub capacity: Option<Quantity>,
    /// Gives each a volume, which is deleted with it. Without this, they use the hosts' kind of
    /// storage. It cannot be changed later.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub volume_claim_template: Option<ClaimTemplate>,
    #[serde(flatten)]
    pub scheduling: Scheduling,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(transform = rule("self == oldSelf", "cannot be changed: make a new cache"))]
pub struct ClaimTemplate {
    /// As in a PersistentVolumeClaim. `accessModes` is `ReadWriteOnce` by default.
    #[schemars(transform = crd::borrowed, transform = rule(
        "has(self.resources) && has(self.resources.requests) && 'storage' in self.resources.requests",
        "needs resources.requests.storage",
    ))]
    pub spec: PersistentVolumeClaimSpec,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Scheduling {
    /// As in a pod.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub node_selector: BTreeMap<String, String>,
    /// As in a pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = crd::borrowed)]
    pub affinity: Option<Affinity>,
    /// As in a pod.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(transform = crd::borrowed, transform = crd::tolerations)]
    pub tolerations: Vec<Toleration>,
    /// As in a container. By default a node requests 100m of CPU and 128Mi of memory.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = crd::borrowed, transform = rule(
        "!(has(self.limits) && 'google.com/tpu' in self.limits) && !(has(self.requests) && 'google.com/tpu' in self.requests)",
        "must not ask for google.com/tpu: the worker needs all of its host's chips",
    ))]
    pub resources: Option<ResourceRequirements>,
    /// As in a pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority_class_name: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(transform = rule("!(has(self.team) && self.teamPerNamespace)", "give team or teamPerNamespace, not both"))]
pub struct Workers {
    /// A label selector for the namespaces. Without it, the cache's own namespace; `{}` is all.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = crd::borrowed, transform = crd::selector)]
    pub namespace_selector: Option<LabelSelector>,
    /// What their token allows. Whoever can write can run code in every worker that reads. A change,
    /// or taking a namespace out, holds within two minutes.
    pub access: Access,
    /// Their team, whose entries, jobs and groups no other sees. Without it, they are of `default`.
    /// Of several rules for one namespace, the first that gives a team decides.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = crd::team_name)]
    pub team: Option<String>,
    /// Makes each namespace a team of its own name. Where that is `default` or some rule's `team`,
    /// the team is `namespace.NAME`.
    pub team_per_namespace: bool,
    /// The teams whose entries they get where their own has none. That trusts those with their code.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8), inner(length(max = 128)))]
    pub reads: Vec<String>,
    /// The team's part of all nodes' capacity, once the cache is full. By default, an equal one.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "crd::size")]
    pub share: Option<Quantity>,
    /// Gives the cache to every pod there that asks for TPUs, with no label. Beyond the cache's own
    /// namespace, that takes a cache in the operator's namespace or in a trusted one.
    pub all_pods: bool,
    /// Copies the Python package into the workers' pods. That hides a `PYTHONPATH` that is set by
    /// the image, though not one in the pod's `env`.
    pub inject_package: bool,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub enum Access {
    Read,
    #[default]
    Write,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ObjectStore {
    /// `gs://BUCKET/PREFIX` or `s3://BUCKET/PREFIX`.
    #[schemars(length(max = 1024), transform = rule(
        "self.matches('^(gs|s3)://[a-z0-9][a-z0-9._-]*(/.*)?$')",
        "must be gs://BUCKET/PREFIX or s3://BUCKET/PREFIX",
    ))]
    pub url: String,
    /// A Secret whose keys become the nodes' environment, such as `GOOGLE_SERVICE_ACCOUNT_KEY`, or
    /// `AWS_ACCESS_KEY_ID`, `AWS_SECRET_ACCESS_KEY` and `AWS_ENDPOINT`. A change is rolled out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret_ref: Option<SecretRef>,
    /// The service account that the nodes run as, for workload identity. Its Kubernetes token is
    /// not mounted.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = crd::object_name)]
    pub service_account_name: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SecretRef {
    /// Its name, in the cache's namespace.
    #[schemars(transform = crd::object_name)]
    pub name: String,
}

impl Default for Spec {
    fn default() -> Spec {
        Spec {
            hosts: Hosts::default(),
            stable_nodes: StableNodes::default(),
            workers: vec![Workers::default()],
            time_to_live: Quantity("30d".into()),
            object_store: None,
            tensorflow_port: false,
            log_format: LogFormat::Text,
            paused: false,
        }
    }
}

impl Default for Hosts {
    fn default() -> Hosts {
        Hosts {
            capacity: Quantity("20Gi".into()),
            keep_free: Quantity("20%".into()),
            storage: Storage::HostPath,
            failure_domain_label: "cloud.google.com/gke-nodepool".into(),
            default_tolerations: true,
            scheduling: Scheduling::default(),
        }
    }
}

impl Default for StableNodes {
    fn default() -> StableNodes {
        let scheduling = Scheduling::default();
        StableNodes { replicas: 3, capacity: None, volume_claim_template: None, scheduling }
    }
}
