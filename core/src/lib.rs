//! Every decision that tpucache makes, as plain state machines.
//!
//! Nothing here does I/O, reads a clock or draws a random number: callers pass those in, and
//! carry out what comes back.

pub mod catalog;
pub mod chunks;
pub mod contacts;
mod entry;
mod error;
pub mod eviction;
pub mod greeting;
pub mod history;
mod ids;
mod key;
pub mod leader;
pub mod limits;
mod lookups;
pub mod meeting;
mod member;
pub mod notes;
pub mod recovery;
mod tally;
mod time;
pub mod uplink;
pub mod why;

pub use entry::{Blob, Entry, Locator, Program, ProgramRef, Programs, Target};
pub use error::{Error, Result};
pub use ids::{ClusterId, Digest, Epoch, NodeId, RequestId, Slot, Slots, Ticket, Uid};
pub use key::Key;
pub use member::{Member, OLDEST_PROTOCOL, PROTOCOL};
pub use notes::{Notes, PackedNotes};
pub use time::Time;
