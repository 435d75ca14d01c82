//! The node that is best for one more copy of a blob.

use std::cmp::Reverse;

use super::holdings::Holdings;
use super::roles::RoleTable;
use super::roster::{NodeState, Roster};
use super::step::Step;
use crate::eviction::Role;
use crate::tally::Tally;
use crate::{Blob, BlobId, NodeId};

/// Why a blob needs a copy, the most urgent reason first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Urgency {
    /// A put waits for it.
    Awaited,
    /// The blob's last holder is stopping.
    Rescue,
    /// The blob's last holder needs the room.
    Displaced,
    /// The blob has just been put.
    Fresh,
    /// The blob has too few copies for another reason.
    Repair,
}

/// Who is up, what each holds, and what that is to the cluster.
pub(super) struct Layout<'a> {
    pub roster: &'a Roster,
    pub holdings: &'a Holdings,
    pub roles: &'a mut RoleTable,
}

pub(super) struct Placement<'a> {
    pub blob_id: BlobId,
    pub blob: Blob,
    pub urgency: Urgency,
    /// Nodes that have refused the copy, or failed to make it.
    pub avoid: &'a [NodeId],
    /// The copies that each node is making.
    pub load: &'a Tally<NodeId>,
}

impl Placement<'_> {
    /// The node, and the role that its copy would have.
    ///
    /// A displaced blob goes where room is cheapest. Any other goes to another failure domain
    /// first, then to a stable node, then to the least busy and the cheapest.
    pub fn best(&self, layout: &Layout, step: &Step) -> Option<(NodeId, Role)> {
        let Placement { blob_id, blob, urgency, avoid, load } = *self;
        let cover = layout.holdings.cover(blob_id, layout.roster);
        let candidates = (layout.roster.staying())
            .filter(|node| node.member.capacity >= blob.size && !avoid.contains(&node.member.id))
            // A slow disk is better than none for a blob whose last holder is stopping.
            .filter(|node| !node.slow_disk || urgency == Urgency::Rescue)
            .filter(|node| !layout.holdings.of(node.member.id).contains(blob_id));
        // Prices may be a second old, so where a refusal would cost much, the node is asked anyway.
        let insists = matches!(urgency, Urgency::Awaited | Urgency::Displaced);
        let team = step.appraiser().charged_for(blob);
        let offer = |node: &NodeState| {
            let role = match cover.role_on(&node.member, false) {
                Role::Spare => return None,
                _ if urgency == Urgency::Awaited => Role::Promised,
                role => layout.roles.with_promise(blob_id, role),
            };
            let price = node.prices.for_team(team, blob.size.saturating_sub(node.room));
            let worth = || step.appraiser().appraise(blob, role).worth;
            let fits = node.room >= blob.size
                || price.is_some_and(|price| worth().beats(price, urgency == Urgency::Repair));
            let safety = (urgency != Urgency::Displaced).then(|| {
                (cover.is_all_beside(&node.member), !node.member.stable, load.get(node.member.id))
            });
            let rank = (!fits, node.slow_disk, safety, price.is_none(), price, Reverse(node.room));
            (fits || insists).then_some((rank, node.member.id, role))
        };
        candidates.filter_map(offer).min().map(|(_, node, role)| (node, role))
    }
}
