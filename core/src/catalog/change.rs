//! The commands of the Raft log, and what they come to.
//!
//! These are stored by the names of their variants and fields: add to them, never rename.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{BucketCommand, Round};
use crate::meeting::Verdict;
use crate::{Entry, Key, RequestId, Ticket, Time, Uid};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    /// Who asked. The leader's own commands need no answer, and are safe to repeat.
    pub ticket: Option<Ticket>,
    /// The leader's clock, which is the only one that the catalog knows.
    pub at: Time,
    pub command: Command,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Command {
    /// Takes effect only if every entry under the key's names is listed in `replaces`.
    Put {
        entry: Arc<Entry>,
        replaces: Vec<Uid>,
    },
    Remove(Key),
    RemovePrefix(String),
    Pin {
        key: Key,
        pinned: bool,
    },
    /// These entries have been used.
    Touch(Vec<Uid>),
    /// These entries have had so many hits in all.
    Count(Vec<(Uid, u64)>),
    /// Removes each entry, from the bucket too, unless it has been pinned or used since that time.
    Expire(Vec<(Time, Uid)>),
    /// Forgets entries that have a blob which nobody holds, unless they have been pinned.
    Abandon(Vec<Uid>),
    Bucket(BucketCommand),
    RegisterKey {
        key: u64,
        intermediate: u64,
    },
    RegisterValue {
        intermediate: u64,
        value: Bytes,
    },
    Close(Round),
    End {
        round: RequestId,
        verdict: Verdict,
    },
    /// Every node speaks this protocol version, and older ones are refused from now on.
    Upgrade(u32),
}

impl Command {
    /// The protocol version that the cluster must be committed to before this enters the log.
    pub fn protocol(&self) -> u32 {
        match self {
            Command::Put { .. }
            | Command::Remove(_)
            | Command::RemovePrefix(_)
            | Command::Pin { .. }
            | Command::Touch(_)
            | Command::Expire(_)
            | Command::Abandon(_)
            | Command::Bucket(_)
            | Command::RegisterKey { .. }
            | Command::RegisterValue { .. }
            | Command::Close(_)
            | Command::End { .. }
            | Command::Upgrade(_) => 1,
            Command::Count(_) => 2,
        }
    }

    /// Roughly the bytes that this takes in the log.
    pub fn weight(&self) -> u64 {
        let payload = match self {
            Command::Put { entry, .. } => return super::entries::weight(entry),
            Command::Bucket(command) => command.weight() as usize,
            Command::Remove(key) | Command::Pin { key, .. } => key.size() as usize,
            Command::Touch(uids) | Command::Abandon(uids) => size_of_val(&uids[..]),
            Command::Count(hits) => size_of_val(&hits[..]),
            Command::Expire(entries) => size_of_val(&entries[..]),
            Command::RemovePrefix(prefix) => prefix.len(),
            Command::RegisterValue { value, .. } => value.len(),
            Command::Close(round) => size_of_val(&round.arrivals[..]) + round.verdict_weight(),
            Command::End { verdict, .. } => verdict.weight(),
            Command::RegisterKey { .. } | Command::Upgrade(_) => 0,
        };
        200 + payload as u64
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a change of about {} bytes", self.command.weight())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    Done,
    Created(Uid),
    /// The key belongs to this entry, which stays.
    Taken(Uid),
    Removed(u64),
    Registered(bool),
    /// Whether there was an entry to pin or to unpin.
    Pinned(bool),
    /// Fingerprints and pinned entries, which are never forgotten, fill the catalog.
    Full,
    /// The bucket has too many removals to follow.
    Backlogged,
    /// The bucket's fingerprints have not been read yet. This is no answer: ask again.
    Loading,
}
