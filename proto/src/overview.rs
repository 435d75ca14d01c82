//! Figures that are derived from a node's status: its leader, its quorum and its lookups.

use tpucache_core::uplink::Lookups;

use crate::v1::{NodeStatus, Role, StatusResponse, Totals};

impl StatusResponse {
    /// The leader, if one is in reach.
    pub fn leader(&self) -> Option<&NodeStatus> {
        self.nodes.iter().find(|node| node.role() == Role::Leader)
    }

    /// The cluster's, since it was founded. An older node has only the sum over those that are up.
    pub fn lookups(&self) -> Lookups {
        let of_totals = |Totals { hits, misses, saved_seconds }| Lookups {
            hits,
            misses,
            saved_ms: (saved_seconds * 1000.0).round() as u64,
        };
        self.totals.map_or_else(|| NodeStatus::lookups(&self.nodes), of_totals)
    }

    /// What is wrong with the quorum, if anything, and what to do about it.
    pub fn quorum_trouble(&self) -> Option<(String, String)> {
        let voters = self.nodes.iter().filter(|node| node.votes()).count();
        let (missing, names) = (self.missing_voters.len(), self.missing_voters.join(", "));
        let (are, them) = if missing == 1 { ("is", "it") } else { ("are", "them") };
        if self.leader().is_some() {
            let risk = match voters.saturating_sub(missing + voters / 2 + 1) {
                0 => "If one more stops, the cluster takes no writes.",
                _ => "The cluster still has a voter to spare.",
            };
            let what = format!("{missing} of {voters} voters {are} down: {names}.");
            return (missing > 0).then(|| (what, format!("{risk} Restart {them}, or add a node.")));
        }
        let remedy = match missing {
            0 => "An election may be under way, or the voters cannot reach each other.".into(),
            _ => format!(
                "{missing} of {voters} voters {are} missing: {names}. Restart {them} first, which \
                 loses nothing. Only if most voters are gone for good, run `tpucache recover`. That \
                 can lose the latest puts, pins and removals, and the programs that only missing \
                 nodes hold."
            ),
        };
        let what = "No leader is in reach.".into();
        self.cluster
            .is_some()
            .then(|| (what, format!("This node serves only what it holds. {remedy}")))
    }
}

impl NodeStatus {
    pub fn votes(&self) -> bool {
        self.role() != Role::Mirror
    }

    /// The sum of these nodes' lookups, each counted since that node started.
    pub fn lookups<'a>(nodes: impl IntoIterator<Item = &'a NodeStatus>) -> Lookups {
        let mut sum = Lookups::default();
        for node in nodes {
            let saved_ms = (node.saved_seconds * 1000.0).round() as u64;
            sum += Lookups { hits: node.hits, misses: node.misses, saved_ms };
        }
        sum
    }
}

impl From<Lookups> for Totals {
    fn from(lookups: Lookups) -> Totals {
        Totals {
            hits: lookups.hits,
            misses: lookups.misses,
            saved_seconds: lookups.saved_seconds(),
        }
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
