//! Founds and enters epochs: makes their files, commits the identity, and starts Raft on them.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use tokio::sync::{Mutex, MutexGuard};
use tpucache_core::catalog::Catalog;
use tpucache_core::node::identity::{Identity, Origin};
use tpucache_core::{ClusterId, Epoch, NodeId};

use crate::data_dir::DataDir;
use crate::profile::Profile;
use crate::raft::{
    Consensus, CurrentRaft, RaftParts, Snapshot, Snapshots, create_log, encode_origin,
};
use crate::seams::random;
use crate::seams::threads::blocking;
use crate::tasks::{Ending, Tasks};
use crate::uplink::Uplink;

pub struct Epochs {
    pub raft: Arc<CurrentRaft>,
    pub parts: RaftParts,
    pub profile: Arc<Profile>,
    pub dir: Arc<DataDir>,
    pub uplink: Arc<Uplink>,
    pub tasks: Tasks,
    pub switching: Mutex<()>,
}

/// An epoch to enter.
pub(super) struct Destination {
    pub cluster: ClusterId,
    pub epoch: Epoch,
    pub lineage: u64,
    /// Its catalog. Only a node that has none to lose enters an epoch without.
    pub snapshot: Option<Snapshot>,
}

/// The right to change the node's epoch, which one task has at a time.
pub(super) struct Switch<'a> {
    epochs: &'a Epochs,
    _alone: MutexGuard<'a, ()>,
}

impl Epochs {
    pub(super) async fn switch(&self) -> Switch<'_> {
        Switch { epochs: self, _alone: self.switching.lock().await }
    }

    pub async fn resume(&self, epoch: Epoch) -> Result<()> {
        self.switch().await.start(epoch).await
    }

    /// Starts a lineage with an empty catalog. `named` is for a node that was given no cluster's id.
    pub async fn found_anew(&self, named: Option<ClusterId>) -> Result<()> {
        self.found(
            Catalog::founded(),
            Epoch::after(None, random::number()),
            random::number(),
            named,
        )
        .await
    }

    /// Starts an epoch from this catalog, with this node as its only voter.
    pub async fn found(
        &self,
        catalog: Catalog,
        epoch: Epoch,
        lineage: u64,
        named: Option<ClusterId>,
    ) -> Result<()> {
        let (switch, ours) = (self.switch().await, self.profile.identity());
        let is_next = ours.epoch.is_none_or(|ours| ours.counter < epoch.counter);
        ensure!(is_next, "the node entered a newer epoch meanwhile");
        let unnamed = || ClusterId(format!("{:016x}{:016x}", random::number(), random::number()));
        let cluster = ours.cluster.or(named).unwrap_or_else(unnamed);
        let snapshot = Some(blocking(move || encode_origin(ours.node, &catalog)).await?);
        tracing::info!(%cluster, %epoch, "founding an epoch");
        switch.enter(switch.prepare(Destination { cluster, epoch, lineage, snapshot }).await?).await
    }

    /// See [`CurrentRaft::whole_log`].
    pub(super) async fn whole_log(&self) -> Catalog {
        let (raft, replica) = (self.raft.clone(), self.parts.replica.clone());
        blocking(move || raft.whole_log(&replica)).await
    }
}

impl Switch<'_> {
    /// Makes the files of an epoch, which count for nothing until the returned identity is committed.
    pub async fn prepare(&self, destination: Destination) -> Result<Identity> {
        let (dir, Destination { cluster, epoch, lineage, snapshot }) =
            (self.epochs.dir.clone(), destination);
        blocking(move || {
            dir.disk.remove(&folder_of(&dir, epoch)?)?;
            let folder = folder_of(&dir, epoch)?;
            snapshot.iter().try_for_each(|it| Snapshots::new(&dir.disk, &folder).save(it))?;
            anyhow::Ok(create_log(&dir.disk, &folder)?)
        })
        .await?;
        Ok(Identity {
            cluster: Some(cluster),
            epoch: Some(epoch),
            lineage,
            ..self.epochs.profile.identity()
        })
    }

    /// Enters the epoch that has been prepared. The node keeps its id and blobs, and drops its log.
    pub async fn enter(&self, identity: Identity) -> Result<()> {
        let epoch = identity.epoch.context("a prepared identity has an epoch")?;
        let entered = async {
            self.epochs.raft.stop().await;
            self.epochs.uplink.left_epoch();
            self.commit(identity).await?;
            self.start(epoch).await
        };
        // A node that fails between two epochs is in neither, and has to stop.
        let fail = |error: &anyhow::Error| {
            self.epochs.tasks.fail(format!("cannot enter epoch {epoch}: {error:#}"))
        };
        entered.await.inspect_err(fail)
    }

    /// Ends this life of the node. Its next one has another id, and so none of this one's votes.
    pub async fn renew<T>(&self, identity: Identity, id: NodeId, origin: Origin) -> T {
        self.epochs.raft.stop().await;
        self.epochs.tasks.end(match self.commit(Identity { node: id, origin, ..identity }).await {
            Ok(()) => Ending::Restart,
            Err(error) => Ending::Failed(format!("cannot become a new node: {error:#}")),
        });
        // Nothing else may change the identity before the process has ended.
        std::future::pending().await
    }

    /// Starts Raft, and deletes the files of all other epochs.
    pub async fn start(&self, epoch: Epoch) -> Result<()> {
        let Epochs { raft, parts, tasks, dir, .. } = self.epochs;
        let folder = dir.path(&format!("raft/{epoch}"));
        raft.set(
            Consensus::start(parts, epoch, folder.clone(), tasks.stopped.child_token()).await?,
        );
        let dir = dir.clone();
        blocking(move || {
            let others = dir.disk.list(&dir.path("raft")).unwrap_or_default();
            for (other, _) in others.iter().filter(|(other, _)| *other != folder) {
                if let Err(error) = dir.disk.remove(other) {
                    tracing::warn!("cannot delete {}: {error}", other.display());
                }
            }
        })
        .await;
        Ok(())
    }

    async fn commit(&self, identity: Identity) -> Result<()> {
        let profile = self.epochs.profile.clone();
        blocking(move || profile.set_identity(identity)).await
    }
}

fn folder_of(dir: &DataDir, epoch: Epoch) -> Result<PathBuf> {
    dir.folder("raft")?;
    dir.folder(&format!("raft/{epoch}"))
}
