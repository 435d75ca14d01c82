//! Takes in the catalog of a cluster that has been left for this one.

use super::backlog::Chore;
use super::blobs::BlobChanges;
use super::change::{Change, Command};
use super::entries::Listing;
use super::fingerprints::FingerprintRow;
use super::removals::RemovalCause;
use super::state::Catalog;
use crate::{Blob, Epoch, Scope};

impl Catalog {
    /// The commands that would give this catalog the other's entries, pins, blocks and
    /// fingerprints. Those of one inner list must be applied in order.
    ///
    /// This catalog's own entries stay, and what has been removed from it is not brought back.
    pub fn commands_to_absorb(
        &self,
        other: &Catalog,
        is_held: impl Fn(Blob) -> bool,
    ) -> Vec<Vec<Command>> {
        let of_entry = |Listing { entry, pinned, .. }: &Listing| {
            let key = &entry.key;
            let is_known = self.entries.rivals(key).next().is_some();
            let was_removed =
                self.removals.of(key).is_some_and(|(_, cause)| cause == RemovalCause::Removed);
            let is_wanted =
                !is_known && !was_removed && !self.is_blocked(entry) && entry.blobs().all(&is_held);
            let put =
                is_wanted.then(|| Command::Put { entry: entry.clone(), replaces: Vec::new() });
            let pin = pinned.then(|| Command::Pin { key: key.clone(), pinned: true });
            put.into_iter().chain(pin).collect()
        };
        let entries = other.entries.iter().map(of_entry);
        let fingerprints = other.fingerprints.rows(Scope::All).map(|row| match row {
            FingerprintRow::Key { key, intermediate }
                if self.fingerprints.key_of(intermediate).is_none_or(|ours| ours.name == key) =>
            {
                let value = other.fingerprints.lookup(intermediate.team.own(key)).cloned();
                let pair = value.map(|value| Command::RegisterValue { intermediate, value });
                [Command::RegisterKey { key, intermediate }].into_iter().chain(pair).collect()
            }
            _ => Vec::new(),
        });
        let blocks =
            other.blocks.within(Scope::All).filter(|it| self.blocks.get(it.id()).is_none());
        let all = blocks.map(|block| vec![Command::Block(block.clone())]).chain(entries);
        all.chain(fingerprints).filter(|commands: &Vec<_>| !commands.is_empty()).collect()
    }

    /// What this catalog of `epoch` has gained since `heir` was recovered from it.
    pub fn unseen_by(&self, heir: &Catalog, epoch: Epoch) -> Catalog {
        let mut unseen = Catalog::default();
        let Some(&(_, fork)) = heir.forks.iter().find(|(next, _)| *next > epoch.counter) else {
            return unseen;
        };
        for listing in self.entries.iter().filter(|listing| listing.entry.created > fork) {
            unseen.insert(listing.clone(), &mut BlobChanges::default());
        }
        for block in self.blocks.within(Scope::All).filter(|block| block.at > fork) {
            unseen.blocks.insert(block.clone());
        }
        for row in self.fingerprints.rows(Scope::All) {
            if let FingerprintRow::Key { key, intermediate } = row
                && let key = intermediate.team.own(key)
                && heir.fingerprints.lookup(key).is_none()
            {
                let pair = self.fingerprints.row(&Chore::FingerprintPair(key));
                [row].into_iter().chain(pair).for_each(|row| _ = unseen.fingerprints.insert(row));
            }
        }
        unseen
    }

    pub fn absorb(&mut self, other: &Catalog) {
        for command in self.commands_to_absorb(other, |_| true).into_iter().flatten() {
            self.apply(&Change::new(None, self.changed, command), &mut BlobChanges::default());
        }
    }
}
