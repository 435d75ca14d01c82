//! The cluster as the leader describes it to people and to the operator.

use super::roster::NodeState;
use super::state::Leader;
use super::step::Step;
use crate::uplink::{NodeReport, Overview};
use crate::{BlobId, Scope};

impl Leader {
    pub(super) fn overview(&self, scope: Scope, step: &Step) -> Overview {
        let problem = self.bucket_lookups.outage().or(self.bucket_problem.as_deref());
        let of_a_node = self.roster.staying().find_map(|state| {
            Some(format!("on {:?}: {}", state.member.name, state.bucket_trouble.as_ref()?))
        });
        Overview {
            leader: Some(self.me),
            nodes: self.roster.nodes().map(|state| self.report(state, step)).collect(),
            groups: self.meetings.longest_waiting(scope, &self.roster, step.now),
            lookups: self.recorder.lookups(scope),
            bucket_problem: problem.map(Into::into).or(of_a_node),
        }
    }

    fn report(&self, state: &NodeState, step: &Step) -> NodeReport {
        let (node, catalog) = (state.member.id, step.catalog);
        let is_safe = |blob_id: BlobId| {
            let mut holders = self.holdings.holders(blob_id).iter();
            holders.any(|&other| other != node && self.roster.is_staying(other))
                || catalog.blobs().blob(blob_id).is_some_and(|blob| self.in_bucket(blob, step))
        };
        NodeReport {
            contact: self.roster.contact(state),
            blobs: self.holdings.of(node).len(),
            last_copies: self.holdings.of(node).iter().filter(|&id| !is_safe(id)).count() as u64,
            caught_up: state.is_staying() || state.is_leaving(),
            leaving: state.is_leaving(),
            lookups: state.lookups,
            room: state.room,
            clock_ahead_ms: state.clock_ahead_ms,
            slow_disk: state.slow_disk,
        }
    }
}
