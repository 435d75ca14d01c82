//! The names of things: nodes, clusters, epochs, requests, entries and blobs.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Error, Result, Team};

/// Made with a data directory, so a wiped host is a new node.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct NodeId(pub u64);

impl From<u64> for NodeId {
    fn from(id: u64) -> NodeId {
        NodeId(id)
    }
}

impl fmt::Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClusterId(pub String);

impl fmt::Display for ClusterId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.escape_debug().fmt(f)
    }
}

/// One life of a cluster's Raft log. The random id orders two rival recoveries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Epoch {
    pub counter: u64,
    pub id: u64,
}

impl Epoch {
    pub fn after(previous: Option<Epoch>, random: u64) -> Epoch {
        Epoch { counter: previous.map_or(1, |epoch| epoch.counter + 1), id: random }
    }
}

impl fmt::Display for Epoch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{:016x}", self.counter, self.id)
    }
}

/// Random, and kept by every retry of a request, so that it acts once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RequestId(#[serde(with = "serde_bytes")] pub [u8; 16]);

/// Names an ask to the leader: its request, and the node that waits for the answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct AskId {
    pub node: NodeId,
    pub id: RequestId,
}

/// An entry's identity: 63 random bits, never zero. One uid always means the same bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Uid(pub u64);

impl Uid {
    pub fn from_random(random: u64) -> Uid {
        Uid((random >> 1).max(1))
    }
}

impl fmt::Display for Uid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The BLAKE3 hash of a blob.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Digest(#[serde(with = "serde_bytes")] pub [u8; 32]);

impl Digest {
    pub fn of(bytes: &[u8]) -> Digest {
        blake3::hash(bytes).into()
    }

    /// A hash that no other team's bytes can have. For the default team it is the plain one.
    pub fn in_team(team: Team, bytes: &[u8]) -> Digest {
        match team.is_default() {
            true => Digest::of(bytes),
            false => blake3::keyed_hash(&Digest::of(team.name().as_bytes()).0, bytes).into(),
        }
    }
}

impl From<blake3::Hash> for Digest {
    fn from(hash: blake3::Hash) -> Digest {
        Digest(hash.into())
    }
}

impl std::str::FromStr for Digest {
    type Err = Error;

    fn from_str(hex: &str) -> Result<Digest> {
        blake3::Hash::from_hex(hex)
            .map(Digest::from)
            .map_err(|error| Error::invalid(error.to_string()))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        blake3::Hash::from(self.0).fmt(f)
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A blob's number in the catalog's blob table. Numbers count up and are never reused.
pub type BlobId = u64;

/// A set of blobs, as a compressed bitmap over the blob table.
pub type BlobIds = roaring::RoaringTreemap;
