//! Who a node is, from one start to the next.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use tpucache_core::{ClusterId, Epoch, NodeId};

use crate::data_dir::DataDir;
use crate::node::now;

pub const FILE: &str = "identity.json";

#[derive(Clone, Serialize, Deserialize)]
pub struct Identity {
    pub node: NodeId,
    /// Greater at each start.
    pub start: u64,
    /// Once this is set, the node joins no other.
    pub cluster: Option<ClusterId>,
    /// Writing this is the moment at which a node enters an epoch.
    pub epoch: Option<Epoch>,
}

impl Identity {
    /// Makes the node's id if it has none, and records this start.
    pub fn start(
        dir: &DataDir,
        known: Option<Identity>,
        cluster: Option<&ClusterId>,
    ) -> Result<Identity> {
        let new =
            || Identity { node: NodeId(rand::random()), start: 0, cluster: None, epoch: None };
        let mut identity = known.unwrap_or_else(new);
        if let Some(wanted) = cluster {
            let ours = identity.cluster.get_or_insert_with(|| wanted.clone());
            ensure!(
                ours == wanted,
                "the data directory is of the cluster {ours}, and --cluster-id is {wanted}: \
                 empty it, or give another"
            );
        }
        // With the clock in it, a start need not be written for the next one to be greater.
        identity.start = now().0.max(identity.start + 1);
        match dir.write(FILE, &identity) {
            Err(error) if identity.epoch.is_some() => tracing::warn!("{error:#}"),
            written => written?,
        }
        Ok(identity)
    }
}
