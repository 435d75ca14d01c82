//! Raft for one epoch, and which of those runs now.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use openraft::async_runtime::WatchReceiver;
use openraft::{EntryPayload, LogIdOptionExt, LogIndexOptionExt, SnapshotPolicy};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tpucache_core::catalog::{BlobChanges, Catalog};
use tpucache_core::{Epoch, NodeId};

use super::format::{self, AppendResponse, Call, InstallResponse, TransferResponse};
use super::log::Log;
use super::machine::{Machine, Observer};
use super::network::{Network, Peer};
use super::types::{LEASE, Membership, Snapshot, Types};
use crate::health::Health;
use crate::peers::{Link, Peers};
use crate::replica::Replica;
use crate::seams::disk::Disk;
use crate::seams::threads::blocking;
use crate::tasks::until;

/// A leader sends a heartbeat with each tick of its tenure, so openraft's own need only be rare.
/// This is nearly the most that it allows.
const HEARTBEAT_EVERY: Duration = Duration::from_millis(390);

/// What Raft works with, in any epoch.
pub struct RaftParts {
    pub disk: Disk,
    pub health: Health,
    pub peers: Arc<Peers>,
    pub replica: Arc<Replica>,
    pub observer: Arc<dyn Observer>,
}

pub struct Consensus {
    pub epoch: Epoch,
    pub raft: openraft::Raft<Types, Machine>,
    pub log: Log,
    pub over: CancellationToken,
    network: Network,
}

impl Consensus {
    /// Returns once the replica holds all that this node knew to be committed.
    pub async fn start(
        parts: &RaftParts,
        epoch: Epoch,
        folder: PathBuf,
        over: CancellationToken,
    ) -> Result<Consensus> {
        let network = Network {
            peers: parts.peers.clone(),
            health: parts.health.clone(),
            epoch,
            metrics: Arc::default(),
        };
        let failed = format!("cannot open the catalog in {}", folder.display());
        let (disk, replica, observer) =
            (parts.disk.clone(), parts.replica.clone(), parts.observer.clone());
        let open = move || {
            let log = Log::open(&disk, &folder, replica.clone())?;
            Machine::open(&disk, &folder, &log, replica, observer).map(|machine| (log, machine))
        };
        let (log, machine) = blocking(open).await.context(failed.clone())?;
        let (me, config) = (parts.peers.profile.me.id, Arc::new(config()?));
        let raft = openraft::Raft::new(me, config, network.clone(), log.clone(), machine);
        let raft = raft.await.context(failed)?;
        network.metrics.get_or_init(|| raft.metrics());
        Ok(Consensus { epoch, raft, log, over, network })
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

    /// The index of the last entry that the snapshot covers.
    pub fn compacted(&self) -> Option<u64> {
        self.raft.data_metrics().borrow_watched().snapshot.index()
    }

    pub fn peer(&self, target: NodeId) -> Peer {
        self.network.peer(target)
    }

    /// Answers another node's calls until it hangs up.
    pub async fn serve(&self, mut link: Link) -> Result<()> {
        let raft = &self.raft;
        loop {
            match link.reader.receive().await? {
                Call::Append(request) => {
                    let request = request.into();
                    let span = format::span_of(&request);
                    let result = raft.append_entries(request).await?;
                    link.writer.send(&AppendResponse::of(result, span)).await?;
                }
                Call::Vote(request) => link.writer.send(&self.vote(request, false).await?).await?,
                Call::PreVote(request) => {
                    link.writer.send(&self.vote(request, true).await?).await?
                }
                Call::TransferLeader(request) => {
                    let response = raft.handle_transfer_leader(request.into()).await?;
                    link.writer.send::<TransferResponse>(&response.map_err(Into::into)).await?;
                }
                Call::Install(vote, meta) => {
                    let snapshot =
                        Snapshot { meta: meta.into(), snapshot: link.receive_large().await? };
                    let vote = raft.install_full_snapshot(vote.into(), snapshot).await?.vote;
                    link.writer.send(&InstallResponse { vote: vote.into() }).await?;
                }
                Call::Applied => {
                    let applied = raft.data_metrics().borrow_watched().last_applied;
                    link.writer.send(&applied.map(format::LogId::from)).await?;
                }
            }
        }
    }

    async fn vote(
        &self,
        request: format::VoteRequest,
        is_pre_vote: bool,
    ) -> Result<format::VoteResponse> {
        let request = request.received_under(self.raft.server_metrics().borrow_watched().vote);
        Ok(if is_pre_vote {
            self.raft.pre_vote(request).await?
        } else {
            self.raft.vote(request).await?
        }
        .into())
    }
}

fn config() -> Result<openraft::Config> {
    let millis = |span: Duration| span.as_millis() as u64;
    let config = openraft::Config {
        heartbeat_interval: millis(HEARTBEAT_EVERY),
        election_timeout_min: millis(LEASE) * 4 / 7,
        election_timeout_max: millis(LEASE),
        enable_pre_vote: Some(true),
        // A leader that can send but not hear must fall silent, or nobody would replace it.
        quorum_loss_probe_interval: Some(millis(LEASE) * 3),
        // A restarted leader has lost its live state, and may have been superseded meanwhile.
        enable_leader_restore: Some(false),
        broadcast_submitted_on_append: Some(true),
        backoff: Some("50ms 100ms ...300ms".into()),
        install_snapshot_timeout: 300_000,
        // This only offers: the machine declines until a snapshot is worth its cost.
        snapshot_policy: SnapshotPolicy::LogsSinceLast(32),
        max_in_snapshot_log_to_keep: 128,
        ..openraft::Config::default()
    };
    Ok(config.validate()?)
}

#[derive(Default)]
pub struct CurrentRaft {
    /// Absent before the node has joined, between two epochs, and while its log cannot be written.
    running: watch::Sender<Option<Arc<Consensus>>>,
    /// The one that runs, or else the last that did.
    latest: Mutex<Option<Arc<Consensus>>>,
}

impl CurrentRaft {
    pub fn set(&self, consensus: Consensus) {
        let consensus = Arc::new(consensus);
        *self.latest.lock() = Some(consensus.clone());
        self.running.send_replace(Some(consensus));
    }

    pub async fn stop(&self) {
        if let Some(consensus) = self.running.send_replace(None) {
            consensus.stop().await;
        }
    }

    /// Lets go of Raft without waiting for it to stop.
    pub fn abandon(&self) {
        self.running.send_replace(None);
        self.latest.lock().take();
    }

    /// Waits until a Raft runs that is not about to be stopped.
    pub async fn next(&self) -> Arc<Consensus> {
        until(&self.running, |running| running.clone().filter(|it| !it.over.is_cancelled())).await
    }

    pub fn changes(&self) -> watch::Receiver<Option<Arc<Consensus>>> {
        self.running.subscribe()
    }

    pub fn in_epoch(&self, epoch: Epoch) -> Result<Arc<Consensus>> {
        let running = self.running.borrow().clone();
        running.filter(|it| it.epoch == epoch).with_context(|| format!("not in epoch {epoch}"))
    }

    /// What the node knows of its log and the voters, whether or not Raft runs.
    pub fn latest(&self) -> Option<Arc<Consensus>> {
        self.latest.lock().clone()
    }

    /// The replica with the rest of the log applied. A lost leader may have acknowledged those
    /// changes, and if it had not, their outcome was open. Blocks.
    pub fn whole_log(&self, replica: &Replica) -> Catalog {
        let (mut catalog, applied) = {
            let catalog = replica.read();
            (catalog.clone(), replica.applied())
        };
        for entry in self.latest().iter().flat_map(|it| it.log.entries(applied.next_index()..)) {
            if let EntryPayload::Normal(change) = entry.payload {
                catalog.apply(&change, &mut BlobChanges::default());
            }
        }
        catalog
    }
}
