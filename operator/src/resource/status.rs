//! What the operator reports.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::crd;

/// What the cache is. Without a leader, the figures are the last that were known.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    /// The generation of the spec that this describes.
    pub observed_generation: Option<i64>,
    /// `Ready`, `Quorum` and `Degraded`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(transform = crd::borrowed)]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// The node that leads. A node is named after its host, or its pod if it is a stable one.
    pub leader: Option<String>,
    /// The nodes that vote.
    pub voters: Option<Vec<String>>,
    /// The present life of the cluster's log. Each recovery raises the number before the dash.
    pub epoch: Option<String>,
    /// The peer protocol that the cluster has committed to. It refuses nodes of an older one.
    pub protocol: Option<i64>,
    /// During an upgrade's trial: when the cluster will commit to the newer protocol, to within a
    /// minute. Until then, the upgrade can be rolled back.
    pub commits_upgrade_at: Option<Time>,
    /// Nodes that serve workers.
    pub ready_nodes: Option<i64>,
    /// Stable nodes, and matching hosts that are up.
    pub desired_nodes: Option<i64>,
    /// Entries in the catalog.
    pub entries: Option<i64>,
    /// The size of all programs in the catalog, each counted once.
    pub bytes: Option<i64>,
    /// The share of lookups that hit, since the present nodes started, such as `87%`.
    pub hit_rate: Option<String>,
    /// Machines besides the matching hosts that hold data, which a deletion cleans too.
    pub other_machines: Option<Vec<String>>,
}

/// Why a condition has its status.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reason {
    Ready,
    ScaledToZero,
    Starting,
    RollingOut,
    Paused,
    LeaderElected,
    Founding,
    Recovering,
    VotersUnreachable,
    NoNodes,
    AsExpected,
    InvalidSpec,
    OutOfScope,
    SecretMissing,
    ServiceAccountMissing,
    HostPathForbidden,
    ApplyFailed,
    Unschedulable,
    PodFailing,
    PodsMissing,
    HostsTainted,
    RolloutStalled,
    HostsDown,
    ObjectStoreFailing,
    VotersShareMachine,
    NoQuorum,
}

/// A reason, with what happened and what to do in words.
#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    pub reason: Reason,
    pub message: String,
}

impl Reason {
    pub fn because(self, message: impl Into<String>) -> Finding {
        Finding { reason: self, message: message.into() }
    }
}

impl Status {
    pub fn condition(&self, name: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.type_ == name)
    }

    /// Whether the cache is getting ready by itself, and so is worth another look soon.
    pub fn is_on_the_move(&self) -> bool {
        self.condition("Ready").is_some_and(|ready| match ready.reason.as_str() {
            "Starting" | "RollingOut" => true,
            reason => reason == "NoQuorum" && !self.is("Degraded") && !self.is_paused(),
        })
    }

    fn is_paused(&self) -> bool {
        self.condition("Quorum").is_some_and(|quorum| quorum.reason == "Paused")
    }

    pub fn is(&self, name: &str) -> bool {
        self.condition(name).is_some_and(|condition| condition.status == "True")
    }
}
