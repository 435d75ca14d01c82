//! What the operator reports.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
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
    LeaderElected,
    Founding,
    Recovering,
    VotersUnreachable,
    NoNodes,
    AsExpected,
    InvalidSpec,
    SecretMissing,
    ServiceAccountMissing,
    HostPathForbidden,
    ApplyFailed,
    Unschedulable,
    PodFailing,
    PodsMissing,
    RolloutStalled,
    HostsDown,
    ObjectStoreFailing,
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

    pub fn is(&self, name: &str) -> bool {
        self.condition(name).is_some_and(|condition| condition.status == "True")
    }
}
