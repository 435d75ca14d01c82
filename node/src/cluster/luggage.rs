//! The entries that a node brings along when it moves to a cluster that has never seen them.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use tpucache_core::catalog::{Catalog, Command, Outcome};
use tpucache_core::node::link::Patience;
use tpucache_core::{Error, NodeId};

use crate::data_dir::DataDir;
use crate::raft::{decode_catalog, encode_origin};
use crate::replica::Replica;
use crate::seams::threads::blocking;
use crate::store::Store;
use crate::tasks::Tasks;
use crate::uplink::Uplink;

const FILE: &str = "luggage";
const AT_ONCE: usize = 64;
const RETRY: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Luggage {
    pub dir: Arc<DataDir>,
    pub store: Arc<Store>,
    pub replica: Arc<Replica>,
    pub uplink: Arc<Uplink>,
    pub tasks: Tasks,
}

impl Luggage {
    /// What is still packed from an earlier move comes along too. Blocks.
    pub(super) fn pack(&self, mut all: Catalog) -> Result<()> {
        if all.weight() == 0 {
            return Ok(());
        }
        self.read()?.iter().for_each(|earlier| all.absorb(earlier));
        let packed = encode_origin(NodeId::default(), &all)?.snapshot;
        self.dir
            .disk
            .write_atomically(&self.dir.path(FILE), &packed)
            .context("cannot save the entries")
    }

    /// Keeps the blobs of what is packed, and hands it to the next leader. Call this before the
    /// node has one, or it would take the blobs for orphans.
    pub async fn deliver(&self) {
        let (reader, this) = (self.clone(), self.clone());
        let packed =
            blocking(move || reader.read()).await.inspect_err(|it| tracing::warn!("{it:#}"));
        let Ok(Some(packed)) = packed else { return };
        let holds =
            Vec::from_iter(packed.blobs().iter().map(|(_, blob)| self.store.hold(blob.digest)));
        self.tasks.spawn(async move {
            while let Err(error) = this.offer(&packed).await {
                tracing::debug!("cannot hand in the entries yet: {error}");
                tokio::time::sleep(RETRY).await;
            }
            tracing::info!("the cluster has the entries that this node brought along");
            drop(blocking(move || this.dir.disk.remove(&this.dir.path(FILE))).await);
            drop(holds);
        });
    }

    fn read(&self) -> Result<Option<Catalog>> {
        let read =
            || self.dir.disk.read(&self.dir.path(FILE))?.map(|it| decode_catalog(&it)).transpose();
        read().context("cannot read the entries that this node has brought along")
    }

    async fn offer(&self, packed: &Catalog) -> tpucache_core::Result<()> {
        self.uplink.sync(Patience::Normal).await?;
        let is_held = |blob| self.store.holds(blob) == Some(true);
        let offers = self.replica.read().commands_to_absorb(packed, is_held);
        let commit = async |commands: Vec<Command>| {
            for command in commands {
                if self.uplink.commit(command).await? == Outcome::Loading {
                    return Err(Error::unavailable("the cluster is still reading its bucket"));
                }
            }
            Ok(())
        };
        stream::iter(offers).map(commit).buffer_unordered(AT_ONCE).try_collect().await
    }
}
