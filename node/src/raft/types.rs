//! openraft's types, as they are for this log.

use std::time::Duration;

use openraft::EmptyNode;
use openraft::type_config::alias;
use tpucache_core::NodeId;
use tpucache_core::catalog::Change;

openraft::declare_raft_types!(pub Types: D = Change, R = (), NodeId = NodeId, Node = EmptyNode);

pub type LogEntry = alias::EntryOf<Types>;
pub type LogId = alias::LogIdOf<Types>;
pub type Vote = alias::VoteOf<Types>;
pub type Membership = alias::StoredMembershipOf<Types>;
pub type SnapshotMeta = alias::SnapshotMetaOf<Types>;
pub type Snapshot = alias::SnapshotOf<Types, bytes::Bytes>;

/// A voter that has heard from the leader votes for nobody else for this long. It then waits for
/// up to as long again before it stands, so a dead leader is replaced within about 1.4 s.
pub const LEASE: Duration = Duration::from_millis(700);
