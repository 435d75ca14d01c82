//! What every reader of a node's status works out from it.

use tpucache_core::uplink::Lookups;

use crate::v1::{NodeStatus, Role, StatusResponse};

impl StatusResponse {
    /// If one is in reach.
    pub fn leader(&self) -> Option<&NodeStatus> {
        self.nodes.iter().find(|node| node.role() == Role::Leader)
    }
}

impl NodeStatus {
    pub fn votes(&self) -> bool {
        self.role() != Role::Mirror
    }

    /// On all of these nodes, each since it started.
    pub fn lookups<'a>(nodes: impl IntoIterator<Item = &'a NodeStatus>) -> Lookups {
        let mut sum = Lookups::default();
        for node in nodes {
            let saved_ms = (node.saved_seconds * 1000.0).round() as u64;
            sum += Lookups { hits: node.hits, misses: node.misses, saved_ms };
        }
        sum
    }
}

impl Role {
    pub fn name(self) -> &'static str {
        match self {
            Role::Leader => "leader",
            Role::Voter => "voter",
            Role::Mirror => "mirror",
        }
    }
}
