//! What a node says about itself.

use serde::{Deserialize, Serialize};

use crate::NodeId;

/// The newest version of the peer protocol and of the log's commands that this build speaks.
pub const PROTOCOL: u32 = 2;
/// The oldest that it still speaks.
pub const OLDEST_PROTOCOL: u32 = 1;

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
    /// Of tpucache.
    #[serde(default)]
    pub version: String,
}
