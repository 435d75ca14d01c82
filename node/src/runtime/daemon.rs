//! A node on a real machine: its locked directory, its secrets and its listeners.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::BoxFuture;
use parking_lot::Mutex;
use tpucache_core::sharing::Wishes;

use super::clearing;
use super::node::Node;
use super::wiring::Machine;
use crate::calls::InProcess;
use crate::config::Config;
use crate::data_dir::DataDir;
use crate::listeners::{Listeners, Served, SocketFile};
use crate::seams::clock::beat;
use crate::seams::disk::Disk;
use crate::seams::local_disk::LocalDisk;
use crate::seams::tcp::Tcp;
use crate::seams::threads::blocking;
use crate::secrets::Secrets;
use crate::tasks::Ending;

const REREAD_SECRETS_EVERY: Duration = Duration::from_secs(1);
/// One is enough, since whoever asks the bucket tries again.
const BUCKET_RETRIES: usize = 1;

/// A running node. Dropping it is like a crash; [`Daemon::stop`] hands over first.
pub struct Daemon {
    node: Node,
    _socket: SocketFile,
}

impl Daemon {
    /// Returns once the node serves workers. The error may be an [`Ending`].
    pub fn start(config: Config) -> BoxFuture<'static, Result<Daemon>> {
        // Boxed, or all that it spawns would be compiled again in the caller's crate.
        Box::pin(Daemon::start_up(config))
    }

    async fn start_up(config: Config) -> Result<Daemon> {
        config.check()?;
        let secrets = Arc::new(Secrets::load(config.secret_files())?);
        let bucket = config.object_store.as_ref().map(|url| url.store(BUCKET_RETRIES));
        let bucket = bucket.transpose().context("--object-store")?;
        let files = Arc::new(LocalDisk::locking(&config.data_dir)?);
        let disk = Disk::new(files.clone());
        // A directory that is not the node's must be refused before anything in it is touched.
        DataDir::open(&config.data_dir, disk.clone())?;
        files.restrict(!config.is_private() && config.socket.starts_with(&config.data_dir));
        let listeners = Listeners::bind(&config).await?;
        let tcp = Arc::new(Tcp {
            secrets: secrets.clone(),
            is_private: config.has_private_peers(),
            has_ports: config.ports.is_some(),
        });
        let machine = Machine {
            disk,
            network: tcp.clone(),
            bucket,
            address: listeners.peer_address(&config)?,
        };
        let node = Node::open(config.clone(), machine).await?;
        node.divide_among(secrets.keyring().wishes());
        let (calls, peers, parts) = (node.calls().clone(), node.peer_server().clone(), &node.parts);
        let (health, tasks, is_private) =
            (parts.health.clone(), parts.tasks.clone(), config.is_private());
        let served = Served { calls, health, tasks, secrets: secrets.clone(), is_private };
        let socket = listeners.serve(&Arc::new(served), tcp, peers)?;
        if config.insecure && !config.has_tokens() {
            tracing::warn!("--insecure is set, so everybody who can reach this node is trusted");
        }
        if config.has_tokens() || config.tls_dir.is_some() {
            parts.tasks.spawn(reread(secrets, parts.leadership.wishes.clone()));
        }
        if config.ports.is_some() {
            let (dir, profile) = (parts.dir.clone(), parts.profile.clone());
            parts.tasks.spawn(clearing::keep_watch(
                dir,
                config.socket.clone(),
                profile,
                parts.tasks.clone(),
            ));
        }
        node.start().await?;
        let me = &parts.profile.me;
        tracing::info!(name = me.name, id = %me.id, socket = %config.socket.display(), "ready");
        Ok(Daemon { node, _socket: socket })
    }

    pub fn lookup(&self) -> InProcess {
        InProcess(self.node.calls().reads.clone())
    }

    /// Returns only if the node cannot go on.
    pub async fn ending(&self) -> Ending {
        self.node.ending().await
    }

    /// Lets the bucket catch up, hands over the node's leadership, vote and last copies as far as
    /// time allows, and stops.
    pub async fn stop(self) {
        self.node.stop().await;
    }
}

async fn reread(secrets: Arc<Secrets>, wishes: Arc<Mutex<Wishes>>) {
    let (mut complaint, mut rereads) = (None, beat(REREAD_SECRETS_EVERY));
    loop {
        rereads.tick().await;
        let reader = secrets.clone();
        let error = blocking(move || reader.read()).await.err().map(|error| format!("{error:#}"));
        *wishes.lock() = secrets.keyring().wishes();
        if let Some(error) = error.as_ref().filter(|_| error != complaint) {
            tracing::warn!("keeping the secrets that were read before: {error}");
        }
        complaint = error;
    }
}
