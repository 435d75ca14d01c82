//! What a node says about itself.

use serde::{Deserialize, Serialize};

use crate::{Error, NodeId};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    pub id: NodeId,
    /// Grows with each start, so that of two addresses for it the newer one is known.
    pub start: u64,
    pub name: String,
    pub address: String,
    pub failure_domain: String,
    pub stable: bool,
    pub capacity: u64,
    pub protocol: u32,
    /// Whether it has been given an object store.
    #[serde(default)]
    pub has_bucket: bool,
    /// The release of tpucache that the node runs.
    #[serde(default)]
    pub version: String,
}

impl Member {
    /// Why the cluster cannot commit to a protocol that this node does not speak.
    pub fn not_upgraded(&self) -> Error {
        let Member { name, protocol, .. } = self;
        let why = format!("{name:?} still speaks protocol {protocol}: upgrade every node first");
        Error::FailedPrecondition(why)
    }
}
