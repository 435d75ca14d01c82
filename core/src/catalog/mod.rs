//! The replicated state machine: every node applies the same changes and gets the same catalog.

mod answers;
mod blobs;
mod change;
mod entries;
mod fingerprints;
mod image;
mod rounds;

use std::sync::Arc;

pub use blobs::{BlobTable, Turnover};
pub use change::{Change, Command, Outcome};
pub use entries::Entries;
pub use fingerprints::Fingerprints;
pub use image::Image;
pub use rounds::{Round, Rounds};

use self::answers::Answers;
use crate::{Entry, Locator, RequestId, Time, Uid, limits};

#[derive(Clone, Debug, PartialEq)]
pub struct Catalog {
    entries: Entries,
    blobs: BlobTable,
    fingerprints: Fingerprints,
    rounds: Rounds,
    answers: Answers,
    protocol: u32,
    changed: Time,
}

impl Default for Catalog {
    fn default() -> Catalog {
        Image::default().into()
    }
}

impl Catalog {
    pub fn entries(&self) -> &Entries {
        &self.entries
    }

    pub fn blobs(&self) -> &BlobTable {
        &self.blobs
    }

    pub fn fingerprints(&self) -> &Fingerprints {
        &self.fingerprints
    }

    pub fn rounds(&self) -> &Rounds {
        &self.rounds
    }

    /// The protocol version that every node is committed to speak.
    pub fn protocol(&self) -> u32 {
        self.protocol
    }

    /// When the last change was made.
    pub fn changed(&self) -> Time {
        self.changed
    }

    /// What a recent request was answered.
    pub fn answer(&self, id: RequestId) -> Option<Outcome> {
        self.answers.get(id)
    }

    /// Roughly the bytes that entries and fingerprints take.
    pub fn weight(&self) -> u64 {
        self.entries.weight() + self.fingerprints.weight()
    }

    /// Applies a change, unless its request has been answered before. The blobs that it adds to
    /// the table and drops from it are appended to `turnover`.
    pub fn apply(&mut self, change: &Change, turnover: &mut Turnover) -> Outcome {
        if let Some(outcome) = change.ticket.and_then(|ticket| self.answer(ticket.id)) {
            return outcome;
        }
        self.changed = change.at;
        let outcome = self.execute(&change.command, change.at, turnover);
        if let Some(ticket) = change.ticket {
            self.answers.remember(ticket.id, outcome, change.at);
        }
        while self.weight() > limits::CATALOG_BYTES
            && let Some(oldest) = self.entries.oldest()
        {
            self.remove(oldest, turnover);
        }
        outcome
    }

    /// Prepares a replica to be the start of a new epoch.
    pub fn recover(&mut self, now: Time) {
        self.rounds.forget_all(now);
    }

    fn execute(&mut self, command: &Command, at: Time, turnover: &mut Turnover) -> Outcome {
        let full = self.fingerprints.weight() >= limits::CATALOG_BYTES;
        match command {
            Command::Put { .. } | Command::RegisterKey { .. } | Command::RegisterValue { .. }
                if full =>
            {
                return Outcome::Full;
            }
            Command::Put { entry, replaces } => return self.put(entry, replaces, turnover),
            Command::Remove(key) => {
                let found = self.entries.find(&Locator::Key(key.clone())).map(|entry| entry.uid);
                return self.remove_all(found, turnover);
            }
            Command::RemovePrefix(prefix) => {
                let found: Vec<_> =
                    self.entries.with_prefix(prefix).map(|entry| entry.uid).collect();
                return self.remove_all(found, turnover);
            }
            Command::RegisterValue { intermediate, value } => {
                return Outcome::Registered(self.fingerprints.register_value(*intermediate, value));
            }
            Command::RegisterKey { key, intermediate } => {
                self.fingerprints.register_key(*key, *intermediate);
            }
            Command::Close(round) => self.rounds.close(round.clone(), at),
            Command::End { round, verdict } => self.rounds.end(*round, verdict.clone(), at),
            Command::Upgrade(protocol) => self.protocol = self.protocol.max(*protocol),
        }
        Outcome::Done
    }

    fn put(&mut self, entry: &Arc<Entry>, replaces: &[Uid], turnover: &mut Turnover) -> Outcome {
        let rivals: Vec<Uid> = self.entries.rivals(&entry.key).map(|rival| rival.uid).collect();
        if let Some(&winner) = rivals.iter().find(|rival| !replaces.contains(rival)) {
            return Outcome::Taken(winner);
        }
        // References are added first, so that a blob in both entries keeps its slot.
        entry.blobs().for_each(|blob| self.blobs.add_reference(blob, turnover));
        self.remove_all(rivals, turnover);
        self.entries.insert(entry.clone());
        Outcome::Created(entry.uid)
    }

    fn remove_all(
        &mut self,
        uids: impl IntoIterator<Item = Uid>,
        turnover: &mut Turnover,
    ) -> Outcome {
        Outcome::Removed(uids.into_iter().filter(|&uid| self.remove(uid, turnover)).count() as u64)
    }

    fn remove(&mut self, uid: Uid, turnover: &mut Turnover) -> bool {
        let Some(entry) = self.entries.remove(uid) else { return false };
        entry.blobs().for_each(|blob| self.blobs.drop_reference(blob.digest, turnover));
        true
    }
}
