//! Which node that is up holds which blob.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::LazyLock;

use super::roster::Roster;
use crate::eviction::Role;
use crate::{BlobId, BlobIds, Member, NodeId};

#[derive(Default)]
pub(super) struct Holdings {
    holders: HashMap<BlobId, Vec<NodeId>>,
    by_node: BTreeMap<NodeId, BlobIds>,
    /// Copies that are kept only until another node has taken them.
    parting: BTreeSet<(NodeId, BlobId)>,
}

/// How well the lasting copies of one blob protect it.
#[derive(Default)]
pub(super) struct Cover<'a> {
    pub copies: usize,
    on_stable_nodes: usize,
    by_domain: BTreeMap<&'a str, usize>,
}

impl Holdings {
    pub fn holders(&self, blob_id: BlobId) -> &[NodeId] {
        self.holders.get(&blob_id).map_or(&[], Vec::as_slice)
    }

    pub fn of(&self, node: NodeId) -> &BlobIds {
        static NONE: LazyLock<BlobIds> = LazyLock::new(BlobIds::new);
        self.by_node.get(&node).unwrap_or(&NONE)
    }

    /// The holders of a blob that are not about to stop, or to evict it.
    pub fn lasting<'a>(
        &self,
        blob_id: BlobId,
        roster: &'a Roster,
    ) -> impl Iterator<Item = &'a Member> {
        let holders = self.holders(blob_id).iter();
        holders.filter_map(move |&node| self.if_lasting(node, blob_id, roster))
    }

    pub fn if_lasting<'a>(
        &self,
        holder: NodeId,
        blob_id: BlobId,
        roster: &'a Roster,
    ) -> Option<&'a Member> {
        let state = roster.get(holder).filter(|state| !state.is_leaving())?;
        (!self.parting.contains(&(holder, blob_id))).then_some(&state.member)
    }

    pub fn cover<'a>(&self, blob_id: BlobId, roster: &'a Roster) -> Cover<'a> {
        let mut cover = Cover::default();
        for holder in self.lasting(blob_id, roster) {
            cover.copies += 1;
            cover.on_stable_nodes += usize::from(holder.stable);
            *cover.by_domain.entry(&holder.failure_domain).or_default() += 1;
        }
        cover
    }

    pub fn gain(&mut self, node: NodeId, blob_id: BlobId) {
        if self.by_node.entry(node).or_default().insert(blob_id) {
            self.holders.entry(blob_id).or_default().push(node);
        }
    }

    pub fn set_parting(&mut self, node: NodeId, blob_id: BlobId, is_parting: bool) {
        match is_parting {
            true => self.parting.insert((node, blob_id)),
            false => self.parting.remove(&(node, blob_id)),
        };
    }

    pub fn lose(&mut self, node: NodeId, blob_id: BlobId) {
        if !self.by_node.get_mut(&node).is_some_and(|held| held.remove(blob_id)) {
            return;
        }
        self.parting.remove(&(node, blob_id));
        if self.of(node).is_empty() {
            self.by_node.remove(&node);
        }
        let holders = self.holders.entry(blob_id).or_default();
        holders.retain(|&holder| holder != node);
        if holders.is_empty() {
            self.holders.remove(&blob_id);
        }
    }
}

impl Cover<'_> {
    /// Whether all the copies are in this node's failure domain.
    pub fn is_all_beside(&self, member: &Member) -> bool {
        self.by_domain.keys().eq([&&*member.failure_domain])
    }

    /// The role of a copy on this node. `is_counted` says whether that is among the lasting ones.
    pub fn role_on(&self, member: &Member, is_counted: bool) -> Role {
        let own = usize::from(is_counted);
        let beside = self.by_domain.get(&*member.failure_domain).copied().unwrap_or_default();
        let could_vanish_together = match self.copies - own {
            0 => return Role::Last,
            1 => true,
            _ => beside == own && self.by_domain.len() - own == 1,
        };
        let other_is_stable = self.on_stable_nodes > own * usize::from(member.stable);
        match (could_vanish_together, other_is_stable) {
            (true, false) => Role::Anchor,
            (true, true) => Role::Backup,
            (false, false) if member.stable => Role::Backup,
            (false, _) => Role::Spare,
        }
    }
}
