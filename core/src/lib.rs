//! Every decision that tpucache makes, as plain state machines.
//!
//! Nothing here does I/O, reads a clock or draws a random number: callers pass those in, and
//! carry out what comes back.

pub mod access;
pub mod catalog;
pub mod chunks;
pub mod contacts;
mod entry;
mod error;
pub mod eviction;
pub mod flush;
pub mod greeting;
pub mod history;
mod ids;
pub mod interest;
pub mod jobs;
mod key;
pub mod leader;
pub mod limits;
mod lookups;
pub mod meeting;
mod member;
pub mod node;
pub mod notes;
pub mod pace;
pub mod protocol;
mod ranks;
pub mod recovery;
pub mod sharing;
mod tally;
mod team;
pub mod text;
mod time;
pub mod uplink;
pub mod why;
pub mod window;

pub use entry::{Blob, Entry, Locator, Program, ProgramRef, Programs, Target};
pub use error::{Error, Result};
pub use ids::{AskId, BlobId, BlobIds, ClusterId, Digest, Epoch, NodeId, RequestId, Uid};
pub use key::Key;
pub use member::Member;
pub use notes::{Notes, PackedNotes};
pub use protocol::{OLDEST_PROTOCOL, PROTOCOL};
pub use team::{BadTeamName, InTeam, Scope, Team};
pub use time::Time;
