//! What a node and the leader say to each other.
//!
//! All that a node wants of the leader is an [`Ask`], which stands until its final answer or its
//! withdrawal. A node tells a new leader its holdings and every ask that stands, and that is all
//! the live state there is.

use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::catalog::{Command, Outcome};
use crate::contacts::Contact;
use crate::entry::is_default;
use crate::eviction::{Prices, Role, Roles};
use crate::jobs::Report;
pub use crate::lookups::{Lookups, TeamLookups};
use crate::meeting::{Arrival, Attendance, Stage, Verdict};
use crate::why::{About, MissReports};
use crate::{
    Blob, BlobIds, Digest, Error, Key, Locator, Member, NodeId, RequestId, Scope, Time, Uid,
};

/// How often a node pings its leader.
pub const PING_EVERY: Duration = Duration::from_secs(1);
/// Either end gives up on an uplink that has been silent for this long.
pub const SILENCE: Duration = Duration::from_secs(3);
/// The holder of a watched lease gives a sign of work whenever it has used this much CPU time.
pub const WORKING_EVERY_CPU: Duration = Duration::from_secs(3);
/// A holder that gives no sign for this long has under a third of a core, and a waiter races it.
pub const STALLED_AFTER: Duration = Duration::from_secs(9);
pub const PACE_EVERY: Duration = Duration::from_millis(200);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Up {
    Holdings {
        gained: BlobIds,
        lost: BlobIds,
    },
    /// Asking again under the same id amends the ask.
    Ask(RequestId, Ask),
    /// Whoever asked has gone away.
    Withdraw(RequestId),
    /// A lease is given back.
    Release(RequestId),
    /// A lease's holder gets too little CPU time to be worth waiting for.
    Stalled(RequestId),
    /// The holdings and asks from before this uplink have all been sent.
    Replayed,
    Ping {
        room: u64,
        /// The node's counts since it started.
        lookups: Lookups,
    },
    /// Sent with each ping.
    Health(Health),
    /// From a node that is filling up: with each ping, and after each change.
    Prices {
        room: u64,
        prices: Prices,
    },
    /// Workers have had so many more hits on these entries.
    Hits(Vec<(Uid, u64)>),
    /// Workers have had so many more hits and misses in all.
    Lookups(TeamLookups),
    Run(Box<Report>),
    #[serde(rename = "Cases")]
    Misses(MissReports),
    /// How the download of this ask is getting on.
    Progress(RequestId, Pace),
    CopyFailed(Digest),
    /// Why the node could not read from the bucket.
    BucketFailed(String),
    /// The node can read from the bucket again.
    BucketReadable,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Health {
    /// The node's wall clock.
    pub clock: Time,
    /// Whether its disk is too slow to be given second copies.
    pub slow_disk: bool,
}

/// A download tells this every [`PACE_EVERY`], and when it has its last chunk.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pace {
    /// The chunks that the download has so far.
    pub chunks: u64,
    /// The speed on the wire since the last report, summed over all of the node's downloads, since
    /// they share its link.
    pub bytes_per_second: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Ask {
    Change(Command),
    /// How far must a replica have come to reflect every finished write?
    Sync,
    /// Is there such an entry, with all of its blobs within reach?
    Resolve(Locator),
    /// Like `Resolve`, but with no look into the bucket, which must never delay a put.
    Taken(Key),
    Claim(Claim),
    /// Where can this blob be fetched? Stands while the download lasts, and is answered anew if
    /// the download should move.
    Source {
        digest: Digest,
        avoid: Vec<NodeId>,
        reading: Option<NodeId>,
    },
    /// Answers once the entry has its second copy, or cannot get one.
    Durable(Uid),
    /// May this node evict these? Answers once those that are last copies have moved, or cannot.
    /// Unless the node insists, it may be told to [reconsider](Answer::Reconsider).
    Evict {
        blobs: BlobIds,
        insist: bool,
    },
    Arrive(Arrival),
    Attendance(String),
    Overview,
    Compiles,
    #[serde(rename = "Cases")]
    Misses(About),
    /// The hit counts that are ahead of the catalog's: of one entry, or of all.
    Hits(Option<Uid>),
    /// Answers once the catalog has every run that has been reported.
    Runs,
    /// This node is stopping. Answers once it has nothing more to hand over.
    Leave,
    /// Ends the trial of a protocol that every node speaks.
    CommitUpgrade,
    /// A question about groups, compiles or misses. By itself, it is about the default team's.
    Within(Scope, Box<Ask>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    pub key: Key,
    pub worker: String,
    #[serde(default)]
    pub job: String,
    pub wait: bool,
    /// Whether an earlier leader granted the lease.
    pub granted: bool,
    /// Whether the holder is to be told that others wait, by [`Answer::Awaited`].
    #[serde(default)]
    pub watched: bool,
    /// Set when it is sent again: how long the worker has had the lease.
    #[serde(default, skip_serializing_if = "Duration::is_zero")]
    pub held_for: Duration,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Down {
    /// Opens the uplink and answers pings.
    Pong,
    /// Goes with each pong: how long the cluster has been led.
    Age(Time),
    Answer(RequestId, Answer),
    /// Fetch this blob, if it is worth more in this role than what it would displace.
    Copy {
        blob: Blob,
        repair: bool,
        #[serde(default)]
        role: Role,
    },
    Roles(Roles),
    /// What a leader of protocol 2 sends in place of roles.
    Spare(BlobIds),
    Contacts(Vec<Contact>),
    /// From a leader of protocol 2, and of no use.
    Counted(Lookups),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Answer {
    Done,
    Refused(Error),
    Changed(Outcome),
    Found(Uid),
    Missing,
    Granted,
    /// Granted, and another worker waits for the value.
    Awaited,
    /// Another worker has the lease. Final for a claim that does not wait.
    HeldBy {
        worker: String,
        waiting: bool,
    },
    /// The lease ended with no entry, and does not pass to this waiter.
    LetGo,
    Source(Member),
    /// No node can give the blob, but the bucket can.
    Bucket,
    Durable(bool),
    /// The roles of the node's copies have changed since it chose what to evict.
    Reconsider,
    /// The arrival is still in no round.
    Waiting,
    Run(Vec<Bytes>),
    Met(Verdict),
    Attendance(Attendance),
    Overview(Overview),
    Compiles(Vec<Compile>),
    #[serde(rename = "Cases")]
    Misses(MissReports),
    Hits(Vec<(Uid, u64)>),
}

/// A lease that is held.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Compile {
    pub key: Key,
    pub holder: String,
    pub job: String,
    pub since: Time,
    pub waiters: u32,
}

/// The cluster as its leader sees it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Overview {
    pub leader: Option<NodeId>,
    pub nodes: Vec<NodeReport>,
    pub groups: Vec<Attendance>,
    /// The teams' hits and misses, of which the catalog lacks the last few.
    #[serde(default, skip_serializing_if = "is_default")]
    pub lookups: TeamLookups,
    /// Why the bucket cannot be read, or else written.
    pub bucket_problem: Option<String>,
}

/// How things stand with one node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NodeReport {
    pub contact: Contact,
    pub blobs: u64,
    /// Blobs that would be lost with it.
    pub last_copies: u64,
    pub caught_up: bool,
    pub leaving: bool,
    pub lookups: Lookups,
    #[serde(default)]
    pub room: u64,
    /// How far its clock is ahead of the leader's.
    #[serde(default)]
    pub clock_ahead_ms: Option<i64>,
    #[serde(default)]
    pub slow_disk: bool,
}

impl Up {
    /// The message as a leader that speaks `protocol` can take it, if it can.
    pub fn in_protocol(self, protocol: u32) -> Option<Up> {
        match self {
            Up::Stalled(id) if protocol < 3 => Some(Up::Withdraw(id)),
            Up::Health(_) | Up::Prices { .. } | Up::BucketReadable if protocol < 3 => None,
            Up::Lookups(_) | Up::Run(_) if protocol < 3 => None,
            Up::Ask(_, Ask::CommitUpgrade | Ask::Evict { .. } | Ask::Runs) if protocol < 3 => None,
            // Such a leader has only the default team, which is thus all of them.
            Up::Ask(id, Ask::Within(Scope::All, ask)) if protocol < 3 => Some(Up::Ask(id, *ask)),
            _ => Some(self),
        }
    }
}

impl Answer {
    /// Whether this ends its ask.
    pub fn is_final(&self) -> bool {
        !matches!(
            self,
            Answer::Granted
                | Answer::Awaited
                | Answer::HeldBy { waiting: true, .. }
                | Answer::Source(_)
                | Answer::Bucket
                | Answer::Waiting
                | Answer::Run(_)
        )
    }
}

impl Ask {
    pub fn within(self, scope: Scope) -> Ask {
        if scope == Scope::DEFAULT { self } else { Ask::Within(scope, self.into()) }
    }

    /// Records an answer that is not final, so that the next leader can go on from there.
    pub fn note(&mut self, answer: &Answer) {
        match (self, answer) {
            (Ask::Claim(claim), Answer::Granted | Answer::Awaited) => claim.granted = true,
            (Ask::Source { reading, .. }, Answer::Source(source)) => *reading = Some(source.id),
            (Ask::Arrive(arrival), Answer::Waiting) => arrival.out_of_touch = None,
            (Ask::Arrive(arrival), Answer::Run(_)) => arrival.advance(Stage::Running),
            _ => {}
        }
    }

    /// The ask as it is sent again, `silent_for` after it was made or last answered. Its `age`
    /// counts from when it was made or, for a lease, granted.
    pub fn replayed(&self, silent_for: Duration, age: Duration) -> Ask {
        let mut ask = self.clone();
        match &mut ask {
            Ask::Arrive(arrival) => {
                let before = arrival.out_of_touch.unwrap_or_default();
                arrival.out_of_touch = Some(before.saturating_add(silent_for));
                arrival.waited = age;
            }
            Ask::Claim(claim) if claim.granted => claim.held_for = age,
            _ => {}
        }
        ask
    }
}
