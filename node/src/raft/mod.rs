//! The catalog's log on openraft. Every node runs Raft, but only the voters are its members.

mod inspect;
mod log;
mod log_disk;
mod machine;
mod network;
mod snapshot;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use openraft::async_runtime::WatchReceiver;
use openraft::type_config::alias;
use openraft::{EmptyNode, SnapshotPolicy};
use tokio_util::sync::CancellationToken;
use tpucache_core::catalog::Change;
use tpucache_core::{Epoch, NodeId};

pub use self::inspect::{INSPECTING_THREAD, inspect};
pub use self::log::Log;
pub use self::log_disk::create as create_log;
use self::machine::Machine;
pub use self::machine::Observer;
pub use self::network::{Peer, serve};
pub use self::snapshot::{Snapshots, decode_catalog, encode_origin};
use crate::node::{Node, blocking};

openraft::declare_raft_types!(pub Types: D = Change, R = (), NodeId = NodeId, Node = EmptyNode);

pub type Raft = openraft::Raft<Types, Machine>;
pub type LogEntry = alias::EntryOf<Types>;
pub type LogId = alias::LogIdOf<Types>;
pub type Vote = alias::VoteOf<Types>;
pub type Membership = alias::StoredMembershipOf<Types>;
pub type SnapshotMeta = alias::SnapshotMetaOf<Types>;
pub type Snapshot = alias::SnapshotOf<Types, bytes::Bytes>;

/// A leader sends a heartbeat with each tick of its tenure, so openraft's interval only says how
/// long the answer may take. This is nearly the most that it allows.
const HEARTBEAT_ANSWER_WITHIN: Duration = Duration::from_millis(390);
/// A voter that has heard from the leader votes for nobody else for this long. It then waits for
/// up to as long again before it stands, so a dead leader is replaced within about 1.4 s.
pub const LEASE: Duration = Duration::from_millis(700);

/// Raft for one epoch.
pub struct Consensus {
    pub epoch: Epoch,
    pub raft: Raft,
    pub log: Log,
    pub over: CancellationToken,
}

impl Consensus {
    /// Returns once the replica holds all that this node knew to be committed.
    pub async fn start(node: &Arc<Node>, epoch: Epoch, folder: &Path) -> Result<Consensus> {
        let (replica, observer, path) = (node.replica.clone(), node.clone(), folder.to_owned());
        let open = move || {
            let log = Log::open(&path)?;
            Machine::open(&path, &log, replica, observer).map(|machine| (log, machine))
        };
        let failed = || format!("cannot open the catalog in {}", folder.display());
        let (log, machine) = blocking(open).await.with_context(failed)?;
        let network = network::Network { node: node.clone(), epoch };
        let raft = Raft::new(node.me.id, Arc::new(config()?), network, log.clone(), machine)
            .await
            .with_context(failed)?;
        Ok(Consensus { epoch, raft, log, over: node.stopped.child_token() })
    }

    pub async fn stop(&self) {
        self.over.cancel();
        if let Err(error) = self.raft.shutdown().await {
            tracing::warn!("Raft did not stop cleanly: {error}");
        }
        self.log.close().await;
    }

    /// Returns why Raft has stopped by itself, as it does when its disk fails.
    pub async fn failure(&self) -> String {
        let mut server = self.raft.server_metrics();
        while server.changed().await.is_ok() {}
        let state = self.raft.metrics().borrow_watched().running_state.clone();
        let fatal = || state.err().map(|fatal| fatal.to_string());
        self.log.failure.get().cloned().or_else(fatal).unwrap_or_else(|| "it has stopped".into())
    }

    /// The latest membership in the log, committed or not.
    pub fn membership(&self) -> Arc<Membership> {
        self.raft.server_metrics().borrow_watched().membership_config.clone()
    }

    pub fn voters(&self) -> BTreeSet<NodeId> {
        self.membership().voter_ids().collect()
    }
}

fn config() -> Result<openraft::Config> {
    let millis = |span: Duration| span.as_millis() as u64;
    let config = openraft::Config {
        heartbeat_interval: millis(HEARTBEAT_ANSWER_WITHIN),
        election_timeout_min: millis(LEASE) * 4 / 7,
        election_timeout_max: millis(LEASE),
        enable_pre_vote: Some(true),
        // A leader that can send but not hear must fall silent, or nobody would replace it.
        quorum_loss_probe_interval: Some(millis(LEASE) * 3),
        // A restarted leader has lost its live state, and may have been superseded meanwhile.
        enable_leader_restore: Some(false),
        broadcast_submitted_on_append: Some(true),
        backoff: "50ms 100ms ...300ms".into(),
        install_snapshot_timeout: 300_000,
        // This only offers: the machine declines until a snapshot is worth its cost.
        snapshot_policy: SnapshotPolicy::LogsSinceLast(32),
        max_in_snapshot_log_to_keep: 128,
        ..openraft::Config::default()
    };
    Ok(config.validate()?)
}
