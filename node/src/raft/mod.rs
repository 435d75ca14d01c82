//! The catalog's log on openraft. Every node runs Raft, but only the voters are its members.

mod consensus;
pub mod format;
mod inspect;
mod log;
mod log_file;
mod machine;
mod network;
mod snapshot;
#[cfg(test)]
mod tests;
mod types;

pub use self::consensus::{Consensus, CurrentRaft, RaftParts};
pub use self::inspect::{INSPECTING_THREAD, inspect};
pub use self::log_file::create as create_log;
pub use self::machine::Observer;
pub use self::network::Peer;
pub use self::snapshot::{Snapshots, decode_catalog, encode_origin, read_snapshot};
pub use self::types::{LEASE, LogId, Snapshot, Vote};
#[cfg(test)]
pub use self::types::{LogEntry, SnapshotMeta};
