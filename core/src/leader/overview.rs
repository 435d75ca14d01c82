//! The cluster as the leader describes it to people and to the operator.

use super::roster::Seat;
use super::{Leader, Step};
use crate::Slot;
use crate::uplink::{NodeReport, Overview};

impl Leader {
    pub(super) fn overview(&self, step: &Step) -> Overview {
        Overview {
            leader: Some(self.me),
            nodes: self.roster.seats().map(|seat| self.report(seat, step)).collect(),
            groups: self.meetings.longest_waiting(&self.roster, step.now),
            bucket_problem: self
                .recalls
                .outage()
                .or(self.bucket_problem.as_deref())
                .map(Into::into),
        }
    }

    fn report(&self, seat: &Seat, step: &Step) -> NodeReport {
        let (node, catalog) = (seat.member.id, step.catalog);
        let is_safe = |slot: Slot| {
            let mut holders = self.holdings.holders(slot).iter();
            holders.any(|&other| other != node && self.roster.is_staying(other))
                || catalog.blobs().blob(slot).is_some_and(|blob| self.in_bucket(blob, step))
        };
        NodeReport {
            contact: self.roster.contact(seat),
            blobs: self.holdings.of(node).len(),
            last_copies: self.holdings.kept_by(node).iter().filter(|&slot| !is_safe(slot)).count()
                as u64,
            caught_up: seat.is_staying() || seat.is_leaving(),
            leaving: seat.is_leaving(),
            lookups: seat.lookups,
            room: seat.room,
        }
    }
}
