//! The limits that callers can meet, each with the words of its error.

use crate::{Error, Notes, Result};

/// The most that one call may ask for of something.
#[derive(Clone, Copy, Debug)]
pub struct Limit {
    pub most: u64,
    what: &'static str,
    unit: &'static str,
}

pub const KEY: Limit = Limit::bytes("a key", 4096);
pub const PROGRAM: Limit = Limit::bytes("a program", 8 << 30);
pub const CORES: Limit = Limit { most: 16_384, what: "an entry's target", unit: "programs" };
const NOTES: Limit = Limit::bytes("the text of an entry's notes", 64 << 10);
pub const FINGERPRINT_VALUE: Limit = Limit::bytes("a fingerprint value", 1 << 10);
pub const GROUP_NAME: Limit = Limit::bytes("a rendezvous name", 4096);
pub const GROUP_SIZE: Limit = Limit { most: 65_536, what: "a rendezvous", unit: "ranks" };
pub const GROUP_VALUE: Limit = Limit::bytes("a rendezvous value", 64 << 10);
pub const GROUP_VALUES: Limit = Limit::bytes("the sum of a rendezvous's values", 64 << 20);
pub const GROUP_RESULT: Limit = Limit::bytes("a rendezvous result", 1 << 20);
pub const LABEL: Limit = Limit::bytes("a node's name or failure domain", 255);
pub const REASON: Limit = Limit::bytes("a block's reason", 1000);
pub const TEAMS: Limit = Limit { most: 4096, what: "a teams file", unit: "teams" };
pub const READS: Limit = Limit { most: 8, what: "`reads`", unit: "teams" };
pub const CLUSTER_ID: Limit = Limit::bytes("a cluster id", 255);

/// Bytes in the catalog. Past this, the least recently used entries are forgotten. Replicas must
/// agree on it: change it only with a new protocol version, through `protocol::Rules`.
pub const CATALOG_BYTES: u64 = 256 << 20;
/// Blocks of one team. Replicas must agree on it too.
pub const BLOCKS: usize = 10_000;
/// Nodes in a cluster.
pub const NODES: usize = 8192;
/// How many compiles, groups or inactive workers an overview lists.
pub const LISTED: usize = 100;
/// Bytes in one message: room for all the values of a rendezvous.
pub const MESSAGE_BYTES: usize = 80 << 20;

impl Limit {
    const fn bytes(what: &'static str, most: u64) -> Limit {
        Limit { most, what, unit: "bytes" }
    }

    pub fn check(self, amount: u64) -> Result<()> {
        let Limit { most, what, unit } = self;
        if amount > most {
            return Err(Error::invalid(format!(
                "{what} is over its limit of {most} {unit}: it has {amount}"
            )));
        }
        Ok(())
    }

    pub fn check_nonempty(self, amount: u64) -> Result<()> {
        let Limit { most, what, unit } = self;
        if amount == 0 {
            return Err(Error::invalid(format!(
                "{what} cannot be empty: it takes 1 to {most} {unit}"
            )));
        }
        self.check(amount)
    }
}

/// Each note counts for a few bytes more, which bounds their number too.
pub fn check_notes(notes: &Notes) -> Result<()> {
    NOTES.check(notes.iter().map(|(name, note)| (name.len() + note.len() + 8) as u64).sum())
}

/// Cuts text that is only read by people down to a size that is safe to keep and to log.
pub fn abridge(text: &str) -> String {
    abridge_to(2000, text)
}

/// A job's name as misses are filed under it.
pub fn job_name(job: &str) -> String {
    abridge_to(255, job)
}

pub(crate) fn abridge_to(characters: usize, text: &str) -> String {
    text.chars().take(characters).collect()
}
