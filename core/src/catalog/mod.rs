//! The replicated state machine: every node applies the same changes and gets the same catalog.

mod answers;
mod backlog;
mod blobs;
mod bucket;
mod change;
mod entries;
mod execute;
mod fates;
mod fingerprints;
mod image;
mod rounds;
mod tasks;

use std::collections::HashMap;

pub use backlog::{Backlog, Chore, Serial};
pub use blobs::{BlobTable, Turnover};
pub use bucket::BucketCommand;
pub use change::{Change, Command, Outcome};
pub use entries::{Entries, Listing};
pub use fates::{Fate, Fates};
pub use fingerprints::{FingerprintRow, Fingerprints};
pub use image::Image;
pub use rounds::{Round, Rounds};
pub use tasks::Task;

use self::answers::Answers;
use self::execute::Departure;
use crate::{RequestId, Time, Uid, limits};

#[derive(Clone, Debug, PartialEq)]
pub struct Catalog {
    entries: Entries,
    /// Of the entries that have had any.
    hits: HashMap<Uid, u64>,
    fates: Fates,
    blobs: BlobTable,
    fingerprints: Fingerprints,
    backlog: Backlog,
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

    /// An entry's hits on all nodes, up to half a minute ago.
    pub fn hits(&self, uid: Uid) -> u64 {
        self.hits.get(&uid).copied().unwrap_or_default()
    }

    pub fn fates(&self) -> &Fates {
        &self.fates
    }

    pub fn blobs(&self) -> &BlobTable {
        &self.blobs
    }

    pub fn fingerprints(&self) -> &Fingerprints {
        &self.fingerprints
    }

    pub fn backlog(&self) -> &Backlog {
        &self.backlog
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
        if let Some(ticket) = change.ticket.filter(|_| outcome != Outcome::Loading) {
            self.answers.remember(ticket.id, outcome, change.at);
        }
        while self.weight() > limits::CATALOG_BYTES {
            let Some((_, least_used)) = self.entries.by_use().next() else { break };
            self.remove(least_used, Departure::Forgotten, Fate::CrowdedOut, turnover);
        }
        outcome
    }

    /// Prepares a replica to be the start of a new epoch. The bucket may know more than it does.
    pub fn recover(&mut self, now: Time) {
        self.backlog.set([Chore::Load, Chore::Survey(None)]);
        self.rounds.forget_all(now);
    }
}
