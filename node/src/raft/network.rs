//! Raft's calls to other nodes, one at a time on a link of their own.

use std::io;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use openraft::async_runtime::WatchReceiver;
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::RPCOption;
use openraft::raft::{AppendEntriesRequest, AppendResult, SnapshotResponse};
use openraft::raft::{TransferLeaderRequest, TransferLeaderResponse, VoteRequest, VoteResponse};
use openraft::type_config::alias::WatchReceiverOf;
use openraft::{EmptyNode, RaftMetrics, RaftNetworkFactory, RaftNetworkV2};
use serde::de::DeserializeOwned;
use tpucache_core::{Epoch, NodeId};

use super::format::{self, AppendResponse, Call, InstallResponse, TransferResponse};
use super::types::{LogId, Snapshot, Types, Vote};
use crate::encoding::damaged;
use crate::health::Health;
use crate::peers::{Link, Peers, Purpose};
use crate::seams::clock::within;

/// Time for a slow disk, or a full link.
const ANSWER_WITHIN: Duration = Duration::from_secs(3);
const INSTALL_WITHIN: Duration = Duration::from_secs(60);

/// Makes the [`Peer`]s of one epoch.
#[derive(Clone)]
pub(super) struct Network {
    pub peers: Arc<Peers>,
    pub health: Health,
    pub epoch: Epoch,
    /// Set once Raft has started.
    pub metrics: Arc<OnceLock<WatchReceiverOf<Types, RaftMetrics<Types>>>>,
}

impl Network {
    pub fn peer(&self, target: NodeId) -> Peer {
        Peer { network: self.clone(), target, link: None }
    }

    /// How much of the committed log that voter has told this node, as its leader, that it holds.
    fn acknowledged_by(&self, voter: NodeId) -> Option<u64> {
        let metrics = self.metrics.get()?.borrow_watched();
        let matched = metrics.replication.as_ref()?.get(&voter)?.as_ref()?;
        Some(matched.index.min(metrics.last_applied?.index))
    }
}

impl RaftNetworkFactory<Types> for Network {
    type Network = Peer;

    async fn new_client(&mut self, target: NodeId, _: &EmptyNode) -> Peer {
        self.peer(target)
    }
}

/// Another node's Raft. Its address is looked up at each dial, since the log holds none.
pub struct Peer {
    network: Network,
    target: NodeId,
    /// Taken for a call and put back after it, so a call that is dropped takes its link along.
    link: Option<Link>,
}

impl Peer {
    pub async fn applied(&mut self) -> io::Result<Option<LogId>> {
        self.call::<Option<format::LogId>>(Call::Applied).await.map(format::convert)
    }

    pub async fn append(
        &mut self,
        request: AppendEntriesRequest<Types>,
    ) -> io::Result<AppendResult<Types>> {
        let span = format::span_of(&request);
        let response: AppendResponse = self.call(Call::Append(request.into())).await?;
        response.into_result(span).ok_or_else(|| damaged("a conflict before the first entry"))
    }

    /// Returns the other node's vote.
    pub async fn install(&mut self, vote: Vote, snapshot: Snapshot) -> io::Result<Vote> {
        let mut link = self.take_link().await?;
        link.writer.send(&Call::Install(vote.into(), snapshot.meta.into())).await?;
        link.send_large(snapshot.snapshot).await?;
        let InstallResponse { vote } = within(INSTALL_WITHIN, link.reader.receive()).await?;
        self.link = Some(link);
        Ok(vote.into())
    }

    async fn canvass(&mut self, call: Call) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.call::<format::VoteResponse>(call).await.map(Into::into).map_err(unreachable)
    }

    async fn call<T: DeserializeOwned>(&mut self, call: Call) -> io::Result<T> {
        if self.network.health.disk_is_hung() {
            return Err(io::Error::other("this node's disk hangs"));
        }
        let mut link = self.take_link().await?;
        link.writer.send(&call).await?;
        within(ANSWER_WITHIN, link.reader.receive()).await.inspect(|_| self.link = Some(link))
    }

    async fn take_link(&mut self) -> io::Result<Link> {
        if let Some(link) = self.link.take() {
            return Ok(link);
        }
        let (Network { peers, epoch, .. }, target) = (&self.network, self.target);
        let address =
            peers.profile.contacts.borrow().get(target).map(|it| it.member.address.clone());
        let unknown = || io::Error::other(format!("no address is known for node {target}"));
        let (address, acknowledged) =
            (address.ok_or_else(unknown)?, self.network.acknowledged_by(target));
        let dial = peers.dial_address(&address, Some(target), Purpose::Raft(*epoch), acknowledged);
        Ok(Box::pin(dial).await?.0)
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
    ) -> Result<AppendResult<Types>, RPCError<Types>> {
        self.append(request).await.map_err(unreachable)
    }

    async fn vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.canvass(Call::Vote(request.into())).await
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.canvass(Call::PreVote(request.into())).await
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Result<TransferLeaderResponse<Types>, RPCError<Types>> {
        let response = self.call::<TransferResponse>(Call::TransferLeader(request.into())).await;
        Ok(response.map_err(unreachable)?.map_err(Into::into))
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
            vote = self.install(vote, snapshot) => Ok(SnapshotResponse::new(vote.map_err(unreachable)?)),
        }
    }
}
