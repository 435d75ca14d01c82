//! Hands each link that a peer opens to the part that it is for.

use std::io;
use std::sync::Arc;

use anyhow::{Result, bail};
use futures::future::BoxFuture;
use tokio::sync::watch;
use tpucache_core::node::epochs::Clue;
use tpucache_core::{Epoch, NodeId};
use tpucache_proto::Io;

use crate::cluster::{Moves, Recovery};
use crate::health::Health;
use crate::leader::Uplinks;
use crate::peers::{Call, Peers, Purpose, Reach};
use crate::raft::CurrentRaft;
use crate::replica::Replica;
use crate::transfers::Transfers;

pub struct PeerServer {
    pub(crate) peers: Arc<Peers>,
    pub(crate) reach: Reach,
    pub(crate) raft: Arc<CurrentRaft>,
    pub(crate) replica: Arc<Replica>,
    pub(crate) health: Health,
    pub(crate) announced: watch::Sender<Option<NodeId>>,
    pub(crate) uplinks: Uplinks,
    pub(crate) transfers: Arc<Transfers>,
    pub(crate) recovery: Recovery,
    pub(crate) moves: Moves,
}

impl PeerServer {
    /// Serves a connection to its end. `greeted` is called once the caller is known to be a peer.
    pub fn serve<'a>(
        &'a self,
        connection: BoxFuture<'a, io::Result<Box<dyn Io>>>,
        greeted: &'a mut (dyn FnMut() + Send),
    ) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            self.answer(self.peers.accept(connection).await.inspect(|_| greeted())?).await
        })
    }

    async fn answer(&self, call: Call) -> Result<()> {
        match call.purpose {
            Purpose::Greet => Ok(()),
            Purpose::Announce(epoch) => self
                .raft
                .in_epoch(epoch)
                .map(|_| _ = self.announced.send_replace(Some(call.caller.id))),
            Purpose::Raft(epoch) => self.answer_raft(epoch, call).await,
            Purpose::Uplink(epoch) => {
                self.raft.in_epoch(epoch)?;
                self.uplinks.answer(epoch, call.caller, call.link).await
            }
            Purpose::Fetch { blob, from_chunk, paced } => {
                self.transfers.serve(blob, from_chunk, paced, call.link).await
            }
            Purpose::Upload(blob) => Ok(self.transfers.upload_for_leader(blob, call.link).await?),
            Purpose::Prefetch => Ok(self.transfers.prefetch_for_peer(call.link).await?),
            Purpose::DescribeReplica => self.recovery.describe(call.link).await,
            Purpose::ExportReplica => self.recovery.export(call.link).await,
            Purpose::Snapshot => self.moves.send_snapshot(call.link).await,
        }
    }

    async fn answer_raft(
        &self,
        epoch: Epoch,
        Call { link, caller, acknowledged, .. }: Call,
    ) -> Result<()> {
        let consensus = self.raft.in_epoch(epoch)?;
        let held = consensus.log.last().map(|last| last.index).max(self.replica.applied());
        if let Some(clue) = Clue::of_log(held, acknowledged, &caller) {
            self.peers.note(clue);
            bail!("this node is an older copy");
        }
        self.reach.check(&caller).await?;
        tokio::select! {
            biased;
            error = self.health.disk_hangs() => Err(error.into()),
            served = consensus.serve(link) => served,
            error = self.reach.lost(&caller) => Err(error),
        }
    }
}
