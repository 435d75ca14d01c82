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
pub use crate::lookups::Lookups;
use crate::meeting::{Arrival, Attendance, Stage, Verdict};
use crate::why::{About, Cases};
use crate::{Blob, Digest, Error, Key, Locator, Member, NodeId, RequestId, Slots, Time, Uid};

/// How often a node pings its leader.
pub const PING_EVERY: Duration = Duration::from_secs(1);
/// Either end gives up on an uplink that has been silent for this long.
pub const SILENCE: Duration = Duration::from_secs(3);
pub const PACE_EVERY: Duration = Duration::from_millis(200);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Up {
    Holdings {
        gained: Slots,
        lost: Slots,
    },
    /// Asking again under the same id amends the ask.
    Ask(RequestId, Ask),
    /// Whoever asked has gone away.
    Withdraw(RequestId),
    /// A lease is given back.
    Release(RequestId),
    /// The holdings and asks from before this uplink have all been sent.
    Replayed,
    Ping {
        room: u64,
        /// Since the node started.
        lookups: Lookups,
    },
    /// Workers have had so many more hits on these entries.
    Hits(Vec<(Uid, u64)>),
    /// The same in protocol 1.
    Used(Vec<Uid>),
    Cases(Cases),
    /// How the download of this ask is getting on.
    Progress(RequestId, Pace),
    CopyFailed(Digest),
    /// Why the node could not read from the bucket.
    BucketFailed(String),
}

/// A download tells this every [`PACE_EVERY`], and when it has its last chunk.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pace {
    /// How many it has.
    pub chunks: u64,
    /// On the wire, since the last report. Of all the node's downloads, since they share its link.
    pub bytes_per_second: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Ask {
    Change(Command),
    /// How far must a replica have come to reflect every finished write?
    Sync,
    /// Is there such an entry, with all of its blobs within reach?
    Resolve(Locator),
    /// The same, but with no look into the bucket, which must never delay a put.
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
    Arrive(Arrival),
    Attendance(String),
    Overview,
    Compiles,
    Cases(About),
    /// The counts that are ahead of the catalog's: of one entry, or of all.
    Hits(Option<Uid>),
    /// This node is stopping. Answers once it has nothing more to hand over.
    Leave,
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
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Down {
    /// Opens the uplink and answers pings.
    Pong,
    Answer(RequestId, Answer),
    /// Fetch this blob as a second copy. A repair may take only free space.
    Copy {
        blob: Blob,
        repair: bool,
    },
    /// The blobs that another node keeps. Any other may be a last copy.
    Spare(Slots),
    Contacts(Vec<Contact>),
    /// The lookups on all nodes since this node was last told.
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
    /// Another worker has the lease. Final for a claim that does not wait.
    HeldBy {
        worker: String,
        waiting: bool,
    },
    LetGo,
    Source(Member),
    /// No node can give the blob, but the bucket can.
    Bucket,
    Durable(bool),
    /// The arrival is still in no round.
    Waiting,
    Run(Vec<Bytes>),
    Met(Verdict),
    Attendance(Attendance),
    Overview(Overview),
    Compiles(Vec<Compile>),
    Cases(Cases),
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
}

impl Up {
    /// The message as a leader that speaks `protocol` can take it, if it can.
    pub fn in_protocol(self, protocol: u32) -> Option<Up> {
        match self {
            _ if protocol >= 2 => Some(self),
            Up::Hits(hits) => Some(Up::Used(hits.into_iter().map(|(uid, _)| uid).collect())),
            Up::Progress(..)
            | Up::Cases(_)
            | Up::Ask(_, Ask::Compiles | Ask::Cases(_) | Ask::Hits(_)) => None,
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
                | Answer::HeldBy { waiting: true, .. }
                | Answer::Source(_)
                | Answer::Bucket
                | Answer::Waiting
                | Answer::Run(_)
        )
    }
}

impl Ask {
    /// Records an answer that is not final, so that the next leader can go on from there.
    pub fn note(&mut self, answer: &Answer) {
        match (self, answer) {
            (Ask::Claim(claim), Answer::Granted) => claim.granted = true,
            (Ask::Source { reading, .. }, Answer::Source(source)) => *reading = Some(source.id),
            (Ask::Arrive(arrival), Answer::Waiting) => arrival.out_of_touch = None,
            (Ask::Arrive(arrival), Answer::Run(_)) => arrival.advance(Stage::Running),
            _ => {}
        }
    }

    /// The ask as it is sent again, `silent_for` after it was made or last answered.
    pub fn replayed(&self, silent_for: Duration) -> Ask {
        let mut ask = self.clone();
        if let Ask::Arrive(arrival) = &mut ask {
            let before = arrival.out_of_touch.unwrap_or_default();
            arrival.out_of_touch = Some(before.saturating_add(silent_for));
        }
        ask
    }
}
