//! Starts a node, and stops it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use futures::future::BoxFuture;
use tokio::sync::watch;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tpucache_core::uplink::Ask;
use tpucache_core::{Member, PROTOCOL};

use crate::bucket::Bucket;
use crate::calls::InProcess;
use crate::cluster::{self, Cluster};
use crate::config::Config;
use crate::data_dir::DataDir;
use crate::identity::Identity;
use crate::node::{Node, blocking, new_request_id, until};
use crate::secrets::{self, Secrets};
use crate::serve::{Listeners, SocketFile};
use crate::store::Store;
use crate::uplink::{self, Patience};
use crate::{cases, damage, keeper, leader, log_outage, peer};

/// A starting node waits this long to hear what it missed, and then serves what it had.
const CATCH_UP_WITHIN: Duration = Duration::from_secs(2);
const GREET_WITHIN: Duration = Duration::from_millis(500);
/// A preempted pod has 15 s.
const STOP_WITHIN: Duration = Duration::from_secs(9);
/// The bucket's share of that.
const FLUSH_WITHIN: Duration = Duration::from_secs(4);
/// Time for an election, should this node's own departure cause one.
const LEADERLESS_WHILE_STOPPING: Duration = Duration::from_millis(1500);

/// A running node. Dropping it is like a crash; [`Daemon::stop`] hands over first.
pub struct Daemon {
    node: Arc<Node>,
    _socket: SocketFile,
}

impl Daemon {
    /// Returns once the node serves workers.
    pub fn start(config: Config) -> BoxFuture<'static, Result<Daemon>> {
        // Boxed, or all that it spawns would be compiled again in the caller's crate.
        Box::pin(Daemon::start_up(config))
    }

    async fn start_up(config: Config) -> Result<Daemon> {
        config.check()?;
        let secrets = Secrets::load(&config)?;
        let bucket =
            config.object_store.clone().map(Bucket::open).transpose().context("--object-store")?;
        let dir = DataDir::open(&config.data_dir)?;
        let listeners = Listeners::bind(&config).await?;
        let address = match (
            listeners.peer_address()?,
            config.ports.as_ref().and_then(|ports| ports.advertise.clone()),
        ) {
            (_, Some(advertised)) => advertised,
            (Some(bound), None) if bound.ip().is_unspecified() => {
                format!("{}:{}", host_name(), bound.port())
            }
            (bound, None) => bound.map(|bound| bound.to_string()).unwrap_or_default(),
        };
        let node =
            Arc::new(blocking(move || assemble(config, dir, secrets, bucket, address)).await?);
        let daemon = Daemon { _socket: listeners.serve(&node)?, node };
        let node = &daemon.node;
        if !node.config.has_tokens() {
            tracing::warn!(
                "no tokens are set, so every user who can reach this node is trusted (see --token-file)"
            );
        }

        let catch_up_by = Instant::now() + CATCH_UP_WITHIN;
        if node.cluster.belonging().is_some() {
            drop(timeout(GREET_WITHIN, leader::greet_contacts(node)).await);
        }
        cluster::resume(node).await?;
        node.spawn(cluster::follow_epochs(node.clone()));
        node.spawn(log_outage::outlast(node.clone()));
        node.spawn(uplink::keep_linked(node.clone()));
        node.spawn(keeper::keep(node.clone()));
        node.spawn(peer::save_contacts(node.clone()));
        node.spawn(secrets::rotate(node.clone()));
        node.tasks.spawn(cases::save(node.clone()));
        if node.uplink.wait_for_leader(catch_up_by.saturating_duration_since(Instant::now())).await
        {
            // A round trip, after which the leader has taken in the replay and counts on this node.
            drop(timeout_at(catch_up_by, node.query(Ask::Sync, Patience::Normal)).await);
            let loaded = node.replica.wait_for(|catalog| catalog.backlog().is_loaded());
            drop(timeout_at(catch_up_by, loaded).await);
        }
        let keeper = node.clone();
        blocking(move || keeper.tidy()).await;
        node.ready.send_replace(true);
        tracing::info!(name = node.me.name, id = %node.me.id, socket = %node.config.socket.display(), "ready");
        Ok(daemon)
    }

    pub fn lookup(&self) -> InProcess {
        InProcess(self.node.clone())
    }

    /// Returns only if the node cannot go on.
    pub async fn failure(&self) -> anyhow::Error {
        anyhow!(until(&self.node.failure, Option::clone).await)
    }

    /// Lets the bucket catch up, hands over the node's leadership, vote and last copies as far as
    /// time allows, and stops.
    pub async fn stop(self) {
        let (node, stop_by) = (&self.node, Instant::now() + STOP_WITHIN);
        node.ready.send_replace(false);
        // The whole cluster may be stopping, and the bucket is then all that is left.
        if node.uplink.leader().is_some() {
            let flushed = node.replica.wait_for(|catalog| catalog.backlog().count() == 0);
            if timeout(FLUSH_WITHIN, flushed).await.is_err() {
                tracing::warn!("stopping before the object store has caught up");
            }
        }
        let alone = node.contacts.borrow().iter().all(|contact| contact.member.id == node.me.id);
        if !alone
            && let Ok(mut leave) = node.uplink.ask(
                new_request_id(),
                Ask::Leave,
                Patience::UpTo(LEADERLESS_WHILE_STOPPING),
            )
        {
            match timeout_at(stop_by, leave.next()).await {
                Ok(Ok(_)) => tracing::info!("handed over"),
                Ok(Err(error)) => tracing::warn!("stopping without a hand-over: {error}"),
                Err(_) => tracing::warn!("stopping before the hand-over is complete"),
            }
        }
        node.stopped.cancel();
        node.tasks.close();
        let wind_down = async {
            if let Some(consensus) = node.cluster.consensus.send_replace(None) {
                consensus.stop().await;
            }
            node.tasks.wait().await;
        };
        drop(timeout(Duration::from_millis(500), wind_down).await);
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.node.stopped.cancel();
        self.node.cluster.consensus.send_replace(None);
    }
}

/// Blocks.
fn assemble(
    config: Config,
    dir: DataDir,
    secrets: Secrets,
    bucket: Option<Bucket>,
    address: String,
) -> Result<Node> {
    // The store comes first, since what a crash left in it may be what fills the disk.
    let store = Store::open(dir.folder("blobs")?, dir.folder("tmp")?, config.capacity)
        .context("cannot open the blob store")?;
    let contacts = peer::load_contacts(&dir);
    let known =
        damage::sound_identity(&dir, |id| damage::has_peers(&config, &contacts, id, &address))?;
    let identity = Identity::start(&dir, known, config.cluster_id.as_ref())?;
    Ok(Node {
        me: Member {
            id: identity.node,
            start: identity.start,
            name: config.name.clone(),
            address,
            failure_domain: config.failure_domain.clone(),
            stable: config.stable,
            capacity: config.capacity,
            protocol: PROTOCOL,
            has_bucket: bucket.is_some(),
            version: env!("CARGO_PKG_VERSION").into(),
        },
        contacts: watch::Sender::new(contacts),
        cases: cases::OwnCases::load(&dir),
        config,
        dir,
        secrets,
        store: Arc::new(store),
        keeper: Default::default(),
        replica: Arc::default(),
        cluster: Cluster::new(identity),
        uplink: Default::default(),
        downloads: Default::default(),
        bucket,
        usage: Default::default(),
        tenure: watch::Sender::new(None),
        ready: watch::Sender::new(false),
        failure: watch::Sender::new(None),
        stopped: CancellationToken::new(),
        tasks: TaskTracker::new(),
    })
}

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}
