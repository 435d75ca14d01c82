//! Recovery: asks every node in reach how far it got, and founds an epoch on the best replica.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use tokio::time::Instant;
use tpucache_core::catalog::Catalog;
use tpucache_core::recovery::{Position, ReplicaState, choose_source, next_epoch};
use tpucache_core::uplink::SILENCE;
use tpucache_core::{Epoch, Error, Member, NodeId, Result, Scope};
use tpucache_proto::v1::{RecoverRequest, RecoverResponse};

use super::epochs::Epochs;
use crate::peers::{Link, Peers, Purpose};
use crate::raft::{decode_catalog, encode_origin};
use crate::seams::clock::{now, within};
use crate::seams::random;
use crate::seams::threads::blocking;

const ASKED_AT_ONCE: usize = 256;
const ANSWER_WITHIN: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Recovery {
    pub(crate) epochs: Arc<Epochs>,
    pub(crate) peers: Arc<Peers>,
}

impl Recovery {
    pub async fn recover(&self, request: RecoverRequest) -> Result<RecoverResponse> {
        // A caller that hangs up must not leave the node between two epochs.
        let recovery = self.epochs.tasks.spawn_to_the_end(self.clone().run(request));
        recovery.await.map_err(|_| Error::unavailable("the node is stopping"))?
    }

    /// Answers another node's recovery with this node's state and contacts.
    pub(crate) async fn describe(&self, mut link: Link) -> anyhow::Result<()> {
        Ok(link.writer.send(&(self.own_state(), self.peers.profile.known(|_| true))).await?)
    }

    pub(crate) async fn export(&self, mut link: Link) -> anyhow::Result<()> {
        let (catalog, me) = (self.epochs.whole_log().await, self.peers.profile.me.id);
        let snapshot = blocking(move || encode_origin(me, &catalog)).await?;
        Ok(link.send_large(snapshot.snapshot).await?)
    }

    async fn run(self, request: RecoverRequest) -> Result<RecoverResponse> {
        let (profile, given) = (&self.peers.profile, request.epoch.map(Epoch::from));
        if let Some(expected) = request.node_id.map(NodeId).filter(|&it| it != profile.me.id) {
            let why = format!("this is node {}, and not {expected}", profile.me.id);
            return Err(Error::FailedPrecondition(why));
        } else if given.is_some() && given == profile.epoch() {
            return Ok(RecoverResponse { epoch: request.epoch, ..RecoverResponse::default() });
        }
        let started = Instant::now();
        let (source, silent_nodes) = loop {
            let (replicas, silent) = self.ask_all().await;
            match choose_source(&replicas) {
                Ok(source) => break (source, silent),
                // A leader that has only just been lost still looks alive.
                Err(_) if started.elapsed() <= SILENCE => tokio::time::sleep(SILENCE / 4).await,
                Err(refusal) => return Err(refusal),
            }
        };
        let failed =
            |error: anyhow::Error| Error::unavailable(format!("recovery failed: {error:#}"));
        // A cluster that is founded from nothing can never be the senior of one that exists.
        let (mut catalog, lineage) = match source.position {
            Some(_) => (
                self.read(&source.member).await.map_err(|it| failed(it.into()))?,
                source.seniority.lineage,
            ),
            None => (Catalog::founded(), random::number()),
        };
        let mut response = RecoverResponse {
            source: source.member.name,
            entries: catalog.entries().count() as u64,
            fingerprints: catalog.fingerprints().count(Scope::All) as u64,
            last_change_unix_ms: catalog.changed().0,
            silent_nodes,
            epoch: None,
        };
        let epoch = next_epoch(source.position, profile.epoch(), given, random::number())?;
        if !request.dry_run {
            catalog.recover(epoch, now(), source.seniority.age);
            self.epochs.found(catalog, epoch, lineage, None).await.map_err(failed)?;
            response.epoch = Some(epoch.into());
            self.epochs.uplink.wait_for_leader(SILENCE).await;
        }
        Ok(response)
    }

    /// The state of every node that answers, this one's last, and the names of the others.
    async fn ask_all(&self) -> (Vec<ReplicaState>, Vec<String>) {
        self.peers.greet_seeds().await;
        let (profile, me) = (&self.peers.profile, self.peers.profile.me.id);
        let mut known =
            BTreeMap::from_iter(profile.known(|_| true).into_iter().map(|it| (it.id, it)));
        let mut replicas = BTreeMap::from([(me, self.own_state())]);
        let mut asked = Vec::new();
        // A mirror knows only its neighbours, so their contacts are followed too.
        loop {
            let fresh = known.values().filter(|member| member.id != me && !asked.contains(*member));
            let fresh = Vec::from_iter(fresh.cloned());
            if fresh.is_empty() {
                break;
            }
            asked.extend(fresh.clone());
            let mut answers =
                stream::iter(fresh).map(|it| self.ask(it)).buffer_unordered(ASKED_AT_ONCE);
            while let Some(answer) = answers.next().await {
                let Ok((state, contacts)) = answer else { continue };
                replicas.insert(state.member.id, state);
                for member in contacts {
                    if known.get(&member.id).is_none_or(|old| old.start < member.start) {
                        known.insert(member.id, member);
                    }
                }
            }
        }
        known.retain(|id, _| !replicas.contains_key(id));
        let mut replicas = Vec::from_iter(replicas.into_values());
        replicas.sort_by_key(|replica| replica.member.id == me);
        (replicas, known.into_values().map(|member| member.name).collect())
    }

    async fn ask(&self, member: Member) -> io::Result<(ReplicaState, Vec<Member>)> {
        let mut link = self.peers.dial(&member, Purpose::DescribeReplica).await?;
        within(ANSWER_WITHIN, link.reader.receive()).await
    }

    fn own_state(&self) -> ReplicaState {
        let Epochs { raft, profile, uplink, .. } = &*self.epochs;
        let consensus = raft.latest();
        let position = consensus.as_ref().and_then(|consensus| {
            let last = consensus.log.last()?;
            Some(Position { epoch: consensus.epoch, term: last.leader_id.term, index: last.index })
        });
        let voters = consensus.iter().flat_map(|it| it.membership().get_joint_config().clone());
        ReplicaState {
            member: profile.me.clone(),
            leader: uplink.leader(),
            position,
            voters: voters.map(Vec::from_iter).collect(),
            seniority: profile.seniority(),
        }
    }

    async fn read(&self, source: &Member) -> io::Result<Catalog> {
        if source.id == self.peers.profile.me.id {
            return Ok(self.epochs.whole_log().await);
        }
        let bytes = self.peers.dial(source, Purpose::ExportReplica).await?.receive_large().await?;
        blocking(move || decode_catalog(&bytes)).await
    }
}
