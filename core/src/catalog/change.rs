//! The commands of the Raft log, and what they come to.
//!
//! These are stored by the names of their variants and fields: add to them, never rename.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::backlog::{Chore, Serial};
use super::blocks::Block;
use super::entries::{self, Listing};
use super::fingerprints::FingerprintRow;
use super::rounds::Round;
use super::statistics::Bulletin;
use crate::jobs::Run;
use crate::meeting::Verdict;
use crate::protocol::PROTOCOL;
use crate::sharing::Shares;
use crate::{AskId, Digest, Entry, Error, InTeam, Key, RequestId, Result, Time, Uid, limits};

/// `age`, `trial`, `by` and `bulletin` are notes beside the command. No outcome depends on them, so
/// a replica that is too old to read them stays in step, and they need no protocol version.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    /// Who asked. The leader's own commands need no answer, and are safe to repeat.
    #[serde(rename = "ticket")]
    pub ask_id: Option<AskId>,
    /// The leader's clock, which is the only one that the catalog knows.
    pub at: Time,
    pub command: Command,
    /// In a leader's first change: the cluster's age, which sets the catalog by this leader's clock.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub age: Option<Time>,
    /// Whether the trial of a newer protocol begins here, or is called off.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trial: Option<bool>,
    /// The newest protocol that the leader speaks, or zero if it is too old to say.
    #[serde(default)]
    pub by: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bulletin: Option<Arc<Bulletin>>,
}

impl Change {
    pub fn new(ask_id: Option<AskId>, at: Time, command: Command) -> Change {
        Change { ask_id, at, command, age: None, trial: None, by: PROTOCOL, bulletin: None }
    }

    /// Roughly the bytes that this takes in the log.
    pub fn weight(&self) -> u64 {
        self.command.weight() + self.bulletin.as_deref().map_or(0, Bulletin::weight)
    }

    /// The protocol version that the cluster must be committed to before this enters the log.
    ///
    /// Each pattern names all of its fields, so a new one does not compile until it has a version.
    pub fn protocol(&self) -> u32 {
        let Change { ask_id: _, at: _, command, age: _, trial: _, by: _, bulletin: _ } = self;
        match command {
            Command::Put { entry, replaces: _ } => {
                let Entry { uid: _, key, programs: _, notes: _, created: _, host: _ } = &**entry;
                key.protocol()
            }
            Command::Remove(key) | Command::Pin { key, pinned: _ } => key.protocol(),
            Command::Bucket(command) => command.protocol(),
            Command::RemovePrefix(prefix) => prefix.team.protocol(),
            Command::RegisterKey { key: _, intermediate }
            | Command::RegisterValue { intermediate, value: _ } => intermediate.team.protocol(),
            Command::Block(_) | Command::Unblock(_) | Command::Share(_) => 3,
            Command::Touch(_)
            | Command::Count(_)
            | Command::Expire(_)
            | Command::Abandon(_)
            | Command::Close(Round { arrivals: _, runner: _, verdict: _ })
            | Command::End { round: _, verdict: _ }
            | Command::Upgrade(_) => 2,
        }
    }

    /// What a leader commits before anything else.
    pub fn opening(at: Time, age: Time) -> Change {
        Change { age: Some(age), ..Change::new(None, at, Command::HEARTBEAT) }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Command {
    /// Takes effect only if every entry under the key's names is listed in `replaces`.
    Put {
        entry: Arc<Entry>,
        replaces: Vec<Uid>,
    },
    Remove(Key),
    RemovePrefix(InTeam<String>),
    /// Removes each of the team's entries that has these bytes, and refuses them from now on.
    Block(Arc<Block>),
    Unblock(Vec<InTeam<Digest>>),
    /// The teams have these shares from now on.
    Share(Shares),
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
        intermediate: InTeam<u64>,
    },
    RegisterValue {
        intermediate: InTeam<u64>,
        value: Bytes,
    },
    Close(Round),
    End {
        round: RequestId,
        verdict: Verdict,
    },
    /// Commits the cluster to this protocol version. Older nodes are refused from now on.
    Upgrade(u32),
}

impl Command {
    /// Records only that a leader was running at the time of its change.
    pub const HEARTBEAT: Command = Command::Touch(Vec::new());

    fn weight(&self) -> u64 {
        let payload = match self {
            Command::Put { entry, .. } => return entries::weight(entry),
            Command::Bucket(command) => command.weight() as usize,
            Command::Remove(key) | Command::Pin { key, .. } => key.size() as usize,
            Command::Touch(uids) | Command::Abandon(uids) => size_of_val(&uids[..]),
            Command::Count(hits) => size_of_val(&hits[..]),
            Command::Expire(entries) => size_of_val(&entries[..]),
            Command::RemovePrefix(prefix) => prefix.name.len(),
            Command::Block(block) => block.weight() as usize,
            Command::Unblock(ids) => size_of_val(&ids[..]),
            Command::Share(shares) => 80 * shares.teams().len(),
            Command::RegisterValue { value, .. } => value.len(),
            Command::Close(round) => size_of_val(&round.arrivals[..]) + round.verdict_weight(),
            Command::End { verdict, .. } => verdict.weight(),
            Command::RegisterKey { .. } | Command::Upgrade(_) => 0,
        };
        200 + payload as u64
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum BucketCommand {
    /// The cluster uses this bucket from now on, and knows nothing of what is in it.
    Attach(Option<String>),
    /// Entries that were read from the bucket. Only those that a worker has `wanted` may push
    /// others out of a full catalog.
    Restore {
        listings: Vec<Listing>,
        wanted: bool,
    },
    Load(Vec<FingerprintRow>),
    /// These chores have been done.
    Followed(Vec<(Chore, Serial)>),
    /// The bucket's copy of this blob is missing or damaged.
    Lost(Digest),
    /// The bucket's listing lacks these objects, though they were written.
    Missing {
        blobs: Vec<Digest>,
        records: Vec<Key>,
    },
    /// The bucket lacks the fingerprint rows of these chores, though they were written.
    MissingRows(Vec<Chore>),
    /// Records are read only as workers ask for them, until something needs them all.
    PutOffScan,
    /// Something needs all the records.
    Scan,
    /// Blocks that were read from the bucket.
    Blocks(Vec<Arc<Block>>),
    /// A job's latest runs, as they were read from the bucket.
    Job(InTeam<String>, Vec<Arc<Run>>),
}

impl BucketCommand {
    fn protocol(&self) -> u32 {
        let needed = match self {
            BucketCommand::Attach(_) | BucketCommand::Lost(_) => None,
            BucketCommand::Load(rows) => rows.iter().map(|row| row.team().protocol()).max(),
            BucketCommand::Restore { listings, .. } => {
                listings.iter().map(|listing| listing.entry.key.protocol()).max()
            }
            BucketCommand::Followed(chores) => chores.iter().map(|(it, _)| it.protocol()).max(),
            BucketCommand::Missing { records, .. } => {
                records.iter().map(Key::protocol).chain([3]).max()
            }
            BucketCommand::MissingRows(_)
            | BucketCommand::PutOffScan
            | BucketCommand::Scan
            | BucketCommand::Blocks(_)
            | BucketCommand::Job(..) => Some(3),
        };
        needed.unwrap_or(2)
    }

    fn weight(&self) -> u64 {
        let of_chore = |(chore, _): &(Chore, Serial)| match chore {
            Chore::Record(name) | Chore::Repair(name) | Chore::Use(name) => 64 + name.size(),
            _ => 64,
        };
        match self {
            BucketCommand::Attach(_) | BucketCommand::Lost(_) => 0,
            BucketCommand::PutOffScan | BucketCommand::Scan => 0,
            BucketCommand::Blocks(blocks) => blocks.iter().map(|block| block.weight()).sum(),
            BucketCommand::Job(_, runs) => runs.iter().map(|run| run.weight()).sum(),
            BucketCommand::Restore { listings, .. } => {
                listings.iter().map(|listing| entries::weight(&listing.entry)).sum()
            }
            BucketCommand::Missing { blobs, records } => {
                size_of_val(&blobs[..]) as u64 + records.iter().map(Key::size).sum::<u64>()
            }
            BucketCommand::MissingRows(chores) => 64 * chores.len() as u64,
            BucketCommand::Load(rows) => rows.iter().map(FingerprintRow::weight).sum(),
            BucketCommand::Followed(chores) => chores.iter().map(of_chore).sum(),
        }
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a change of about {} bytes", self.weight())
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
    /// The team has all that it may pin, or keep in the catalog for good.
    OverShare,
    /// The team refuses these bytes.
    Blocked,
    /// The bucket has too many removals to follow.
    Backlogged,
    /// The bucket's fingerprints have not been read yet. This is no answer: ask again.
    Loading,
}

impl Outcome {
    /// The outcomes that mean a refusal become errors.
    pub fn unless_refused(self) -> Result<Outcome> {
        Err(Error::ResourceExhausted(match self {
            Outcome::Full => format!(
                "fingerprints and pinned entries fill the catalog to its limit of {} bytes",
                limits::CATALOG_BYTES
            ),
            Outcome::OverShare => {
                "the team's pins, fingerprints or blocks are at the limit of its share: see \
                 `tpucache status`"
                    .into()
            }
            Outcome::Blocked => {
                let why = "these bytes are blocked: see `tpucache block --list`";
                return Err(Error::FailedPrecondition(why.into()));
            }
            Outcome::Backlogged => {
                "the object store is at its limit of removals to catch up on: see `tpucache status`"
                    .into()
            }
            outcome => return Ok(outcome),
        }))
    }
}
