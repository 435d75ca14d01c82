//! Which cluster and epoch the node is in, and how it enters another.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use tokio::sync::watch;
use tpucache_core::catalog::Catalog;
use tpucache_core::{ClusterId, Epoch};

use crate::identity::{self, Identity};
use crate::node::{Node, blocking, until};
use crate::raft::{Consensus, Snapshots, create_log, encode_origin};
use crate::{damage, leader};

pub struct Cluster {
    identity: Mutex<Identity>,
    /// Absent before the node has joined, between two epochs, and while its log cannot be written.
    pub consensus: watch::Sender<Option<Arc<Consensus>>>,
    /// Raft as it was when its log failed, for as long as that lasts.
    pub stalled: Mutex<Option<Arc<Consensus>>>,
    /// The highest epoch that a peer has spoken of.
    rumour: watch::Sender<Option<(ClusterId, Epoch)>>,
    pub switching: tokio::sync::Mutex<()>,
}

impl Cluster {
    pub fn new(identity: Identity) -> Cluster {
        Cluster {
            identity: Mutex::new(identity),
            consensus: watch::Sender::new(None),
            stalled: Mutex::default(),
            rumour: watch::Sender::new(None),
            switching: tokio::sync::Mutex::new(()),
        }
    }

    /// The cluster that the node is of, or has been told to be of.
    pub fn id(&self) -> Option<ClusterId> {
        self.identity.lock().cluster.clone()
    }

    pub fn belonging(&self) -> Option<(ClusterId, Epoch)> {
        let identity = self.identity.lock();
        identity.cluster.clone().zip(identity.epoch)
    }

    pub fn current(&self) -> Option<Arc<Consensus>> {
        self.consensus.borrow().clone()
    }

    /// What the node knows of its log and the voters, whether or not Raft runs.
    pub fn last_known(&self) -> Option<Arc<Consensus>> {
        self.current().or_else(|| self.stalled.lock().clone())
    }

    pub fn in_epoch(&self, epoch: Epoch) -> Result<Arc<Consensus>> {
        self.current()
            .filter(|consensus| consensus.epoch == epoch)
            .with_context(|| format!("not in epoch {epoch}"))
    }

    pub fn heard_of(&self, cluster: &ClusterId, epoch: Epoch) {
        self.rumour.send_if_modified(|rumour| {
            let news =
                rumour.as_ref().is_none_or(|(heard, highest)| heard == cluster && *highest < epoch);
            news.then(|| *rumour = Some((cluster.clone(), epoch))).is_some()
        });
    }

    /// Whether a peer is in a later epoch, which this node is about to enter.
    pub fn is_superseded(&self) -> bool {
        self.newer(&self.rumour.borrow()).is_some()
    }

    fn newer(&self, rumour: &Option<(ClusterId, Epoch)>) -> Option<(ClusterId, Epoch)> {
        let ours = self.belonging();
        rumour.clone().filter(|(cluster, epoch)| {
            ours.is_none_or(|ours| ours.0 == *cluster && ours.1 < *epoch)
        })
    }
}

/// Opens the epoch that the node was in. One with no data founds a cluster, unless it knows of one.
pub async fn resume(node: &Arc<Node>) -> Result<()> {
    match node.cluster.belonging() {
        Some((_, epoch)) => start(node, epoch).await,
        None if damage::has_peers(
            &node.config,
            &node.contacts.borrow(),
            Some(node.me.id),
            &node.me.address,
        ) =>
        {
            Ok(())
        }
        None => found(node, Catalog::default(), Epoch::after(None, rand::random())).await,
    }
}

/// Starts an epoch from this catalog, with this node as its only voter.
pub async fn found(node: &Arc<Node>, catalog: Catalog, epoch: Epoch) -> Result<()> {
    let _alone = node.cluster.switching.lock().await;
    let ours = node.cluster.belonging().map(|(_, ours)| ours);
    ensure!(ours < Some(epoch), "the node entered a newer epoch meanwhile");
    let random = || ClusterId(format!("{:032x}", rand::random::<u128>()));
    let cluster = node.cluster.id().unwrap_or_else(random);
    let founder = node.clone();
    blocking(move || {
        let origin = encode_origin(founder.me.id, &catalog)?;
        anyhow::Ok(Snapshots::new(&epoch_folder(&founder, epoch)?).save(&origin)?)
    })
    .await?;
    tracing::info!(%cluster, %epoch, "founding an epoch");
    enter(node, cluster, epoch).await
}

/// Enters every newer epoch that the node hears of. It keeps its blobs and drops its Raft state.
pub async fn follow_epochs(node: Arc<Node>) {
    loop {
        until(&node.cluster.rumour, |rumour| node.cluster.newer(rumour)).await;
        let _alone = node.cluster.switching.lock().await;
        let newer = node.cluster.newer(&node.cluster.rumour.borrow());
        if let Some((cluster, epoch)) = newer {
            tracing::info!(%cluster, %epoch, "joining an epoch");
            if enter(&node, cluster, epoch).await.is_err() {
                return;
            }
        }
    }
}

/// A node that fails between two epochs is in neither, and has to stop.
async fn enter(node: &Arc<Node>, cluster: ClusterId, epoch: Epoch) -> Result<()> {
    let switch = async {
        if let Some(old) = node.cluster.consensus.send_replace(None) {
            old.stop().await;
        }
        let identity = Identity {
            cluster: Some(cluster),
            epoch: Some(epoch),
            ..node.cluster.identity.lock().clone()
        };
        let writer = node.clone();
        blocking(move || {
            create_log(&epoch_folder(&writer, epoch)?)?;
            writer
                .dir
                .write(identity::FILE, &identity)
                .map(|()| *writer.cluster.identity.lock() = identity)
        })
        .await?;
        start(node, epoch).await
    };
    switch.await.inspect_err(|error| node.fail(format!("cannot enter epoch {epoch}: {error:#}")))
}

pub async fn start(node: &Arc<Node>, epoch: Epoch) -> Result<()> {
    let folder = epoch_folder(node, epoch)?;
    let consensus = Arc::new(Consensus::start(node, epoch, &folder).await?);
    for other in
        fs::read_dir(node.dir.folder("raft")?)?.flatten().filter(|other| other.path() != folder)
    {
        if let Err(error) = fs::remove_dir_all(other.path()) {
            tracing::warn!("cannot delete {}: {error}", other.path().display());
        }
    }
    node.cluster.consensus.send_replace(Some(consensus.clone()));
    node.spawn(leader::lead_when_elected(node.clone(), consensus));
    Ok(())
}

fn epoch_folder(node: &Node, epoch: Epoch) -> Result<PathBuf> {
    node.dir.folder("raft")?;
    node.dir.folder(&format!("raft/{epoch}"))
}
