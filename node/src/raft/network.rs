//! Raft's calls between nodes, one at a time on a link of their own.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::BytesMut;
use futures::future::BoxFuture;
use openraft::async_runtime::WatchReceiver;
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::RPCOption;
use openraft::raft::{AppendEntriesRequest, AppendEntriesResponse, SnapshotResponse};
use openraft::raft::{TransferLeaderRequest, TransferLeaderResponse, VoteRequest, VoteResponse};
use openraft::{EmptyNode, RaftNetworkFactory, RaftNetworkV2};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sync_wrapper::SyncWrapper;
use tpucache_core::{Epoch, NodeId};

use super::{Consensus, LogId, Snapshot, SnapshotMeta, Types, Vote};
use crate::encoding::decode;
use crate::node::Node;
use crate::peer::{self, Link, Purpose, within};

/// openraft drops a heartbeat or a vote much sooner. Entries get time for a slow disk.
const ANSWER_WITHIN: Duration = Duration::from_secs(3);
const INSTALL_WITHIN: Duration = Duration::from_secs(60);

#[derive(Serialize, Deserialize)]
enum Call {
    Append(AppendEntriesRequest<Types>),
    Vote(VoteRequest<Types>),
    PreVote(VoteRequest<Types>),
    TransferLeader(TransferLeaderRequest<Types>),
    /// The snapshot's bytes follow.
    Install(Vote, SnapshotMeta),
    Applied,
}

pub(super) struct Network {
    pub node: Arc<Node>,
    pub epoch: Epoch,
}

impl RaftNetworkFactory<Types> for Network {
    type Network = Peer;

    async fn new_client(&mut self, target: NodeId, _: &EmptyNode) -> Peer {
        Peer::new(self.node.clone(), self.epoch, target)
    }
}

/// Another node's Raft. Its address is looked up at each dial, since the log holds none.
pub struct Peer {
    node: Arc<Node>,
    epoch: Epoch,
    target: NodeId,
    /// Taken for a call and put back after it.
    link: Option<Link>,
    /// A call outlives a caller that gives up, and the next caller sees it to its end. Otherwise
    /// one late heartbeat on a full link would cost a new dial, which would be late too.
    under_way: Option<SyncWrapper<Exchange>>,
}

type Exchange = BoxFuture<'static, io::Result<(Link, BytesMut)>>;

impl Peer {
    pub fn new(node: Arc<Node>, epoch: Epoch, target: NodeId) -> Peer {
        Peer { node, epoch, target, link: None, under_way: None }
    }

    pub async fn applied(&mut self) -> io::Result<Option<LogId>> {
        self.call(Call::Applied).await
    }

    pub async fn append(
        &mut self,
        request: AppendEntriesRequest<Types>,
    ) -> io::Result<AppendEntriesResponse<Types>> {
        self.call(Call::Append(request)).await
    }

    pub async fn install(
        &mut self,
        vote: Vote,
        snapshot: Snapshot,
    ) -> io::Result<SnapshotResponse<Types>> {
        drop(self.answer().await);
        let mut link = self.take_link().await?;
        link.writer.send(&Call::Install(vote, snapshot.meta)).await?;
        link.send_large(snapshot.snapshot).await?;
        within(INSTALL_WITHIN, link.reader.receive()).await.inspect(|_| self.link = Some(link))
    }

    async fn call<T: DeserializeOwned>(&mut self, call: Call) -> io::Result<T> {
        drop(self.answer().await);
        let link = self.take_link();
        self.under_way = Some(SyncWrapper::new(Box::pin(async move {
            let mut link = link.await?;
            link.writer.send(&call).await?;
            within(ANSWER_WITHIN, link.reader.receive_encoded()).await.map(|answer| (link, answer))
        })));
        decode(&self.answer().await?)
    }

    /// Ends the call that is under way, if there is one. Safe to cancel.
    async fn answer(&mut self) -> io::Result<BytesMut> {
        let Some(exchange) = &mut self.under_way else { return Ok(BytesMut::new()) };
        let ended = exchange.get_mut().await;
        self.under_way = None;
        let (link, answer) = ended?;
        self.link = Some(link);
        Ok(answer)
    }

    fn take_link(&mut self) -> impl Future<Output = io::Result<Link>> + use<> {
        let (link, node, epoch, target) =
            (self.link.take(), self.node.clone(), self.epoch, self.target);
        async move {
            if let Some(link) = link {
                return Ok(link);
            }
            let member = node.contacts.borrow().get(target).map(|contact| contact.member.clone());
            let unknown = || io::Error::other(format!("no address is known for node {target}"));
            Box::pin(peer::dial(&node, &member.ok_or_else(unknown)?, Purpose::Raft(epoch))).await
        }
    }
}

fn unreachable(error: io::Error) -> RPCError<Types> {
    RPCError::Unreachable(Unreachable::new(&error))
}

impl RaftNetworkV2<Types> for Peer {
    type SnapshotData = bytes::Bytes;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Result<AppendEntriesResponse<Types>, RPCError<Types>> {
        self.append(request).await.map_err(unreachable)
    }

    async fn vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.call(Call::Vote(request)).await.map_err(unreachable)
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.call(Call::PreVote(request)).await.map_err(unreachable)
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Result<TransferLeaderResponse<Types>, RPCError<Types>> {
        self.call(Call::TransferLeader(request)).await.map_err(unreachable)
    }

    async fn full_snapshot(
        &mut self,
        vote: Vote,
        snapshot: Snapshot,
        cancelled: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        tokio::select! {
            closed = cancelled => Err(closed.into()),
            answer = self.install(vote, snapshot) => Ok(answer.map_err(unreachable)?),
        }
    }
}

/// Answers another node's calls until it hangs up.
pub async fn serve(consensus: &Consensus, mut link: Link) -> anyhow::Result<()> {
    let raft = &consensus.raft;
    loop {
        match link.reader.receive().await? {
            Call::Append(request) => link.writer.send(&raft.append_entries(request).await?).await?,
            Call::Vote(request) => link.writer.send(&raft.vote(request).await?).await?,
            Call::PreVote(request) => link.writer.send(&raft.pre_vote(request).await?).await?,
            Call::TransferLeader(request) => {
                link.writer.send(&raft.handle_transfer_leader(request).await?).await?
            }
            Call::Install(vote, meta) => {
                let snapshot = Snapshot { meta, snapshot: link.receive_large().await? };
                link.writer.send(&raft.install_full_snapshot(vote, snapshot).await?).await?;
            }
            Call::Applied => {
                let applied = raft.data_metrics().borrow_watched().last_applied;
                link.writer.send(&applied).await?;
            }
        }
    }
}
