//! Calls to a cache's nodes, and what their answers add up to.

use std::collections::BTreeMap;
use std::future::ready;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::{StreamExt, stream};
use rand::seq::IteratorRandom;
use tokio::time::{sleep, timeout};
use tpucache_client::v1::{NodeStatus, ObjectStoreStatus, RecoverResponse, StatusResponse};
use tpucache_client::{Client, Options};
use tpucache_core::uplink::Lookups;
use tpucache_core::{Epoch, NodeId};

use super::{Fleet, Member, Pod, Starter};
use crate::layout::{UNSTATED_PROTOCOL, port};

/// How many nodes are asked at first. Any node that has a leader describes the whole cluster, so
/// the others are asked only if none of these has a leader.
const ASKED_FIRST: usize = 2;
const ASKED_AT_ONCE: usize = 32;
const ANSWER_WITHIN: Duration = Duration::from_secs(2);
const RECOVER_WITHIN: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, Default)]
pub struct Census {
    /// Each node's answer, by the name that the node gives itself, since pod addresses are reused.
    pub answers: BTreeMap<String, Answer>,
    /// Present if a node is in touch with a leader.
    pub overview: Option<Overview>,
}

/// What one node knows by itself.
#[derive(Clone, Debug)]
pub struct Answer {
    pub id: NodeId,
    pub epoch: Option<Epoch>,
    pub applied: u64,
    pub voters: Vec<NodeStatus>,
}

/// The cluster as its leader sees it.
#[derive(Clone, Debug)]
pub struct Overview {
    pub leader: String,
    pub epoch: Epoch,
    pub applied: u64,
    pub nodes: Vec<NodeStatus>,
    pub lookups: Lookups,
    pub entries: u64,
    pub bytes: u64,
    pub bucket: Option<ObjectStoreStatus>,
    /// The peer protocol that the cluster has committed to.
    pub protocol: u32,
    /// The time that is left of an upgrade's trial.
    pub commits_upgrade_in: Option<Duration>,
}

impl Census {
    pub fn count(&mut self, status: StatusResponse) {
        let leader = status.leader().map(|leader| leader.name.clone());
        let lookups = status.lookups();
        let StatusResponse { id, nodes, applied, entries, .. } = status;
        let Some(me) = nodes.iter().find(|node| node.id == id) else { return };
        let epoch = status.epoch.map(Epoch::from);
        let voters = nodes.iter().filter(|node| node.votes()).cloned().collect();
        let answer = Answer { id: NodeId(id), epoch, applied, voters };
        self.answers.insert(me.name.clone(), answer);

        if let Some((leader, epoch)) = leader.zip(epoch)
            && self.overview.as_ref().is_none_or(|old| (old.epoch, old.applied) < (epoch, applied))
        {
            self.overview = Some(Overview {
                leader,
                epoch,
                applied,
                nodes,
                lookups,
                entries,
                bytes: status.catalog_bytes,
                bucket: status.object_store,
                protocol: status.protocol.max(UNSTATED_PROTOCOL),
                commits_upgrade_in: status.commits_upgrade_in_ms.map(Duration::from_millis),
            });
        }
    }
}

impl Overview {
    pub fn voters(&self) -> impl Iterator<Item = &NodeStatus> + Clone {
        self.nodes.iter().filter(|node| node.votes())
    }

    /// The share of lookups that hit, in per cent. It is absent until there has been a lookup.
    pub fn hit_rate(&self) -> Option<u64> {
        let Lookups { hits, misses, .. } = self.lookups;
        (hits * 100).checked_div(hits + misses)
    }

    /// The node in this pod, if it has joined. The address tells it from an earlier node of the
    /// same name, which the leader may still list.
    pub fn node_in(&self, pod: &Pod) -> Option<&NodeStatus> {
        let address = |node: &NodeStatus| node.address.parse().ok().map(|it: SocketAddr| it.ip());
        let mut named = self.nodes.iter().filter(|node| node.name == pod.node_name());
        named.find(|node| node.up && address(node) == pod.ip)
    }
}

/// The credentials with which the operator calls the nodes of one cache.
pub struct Nodes<'a> {
    pub ca: &'a str,
    pub token: &'a str,
}

impl Nodes<'_> {
    pub async fn census(&self, fleet: &Fleet) -> Census {
        let serving = fleet.members.iter().filter(|member| member.serves());
        let sample = serving.sample(&mut rand::rng(), ASKED_FIRST);
        let unasked = |member: &&Member| sample.iter().all(|it| it.pod.uid != member.pod.uid);
        let mut census = Census::default();
        self.ask(sample.clone(), &mut census).await;
        if census.overview.is_none() {
            // A host that is not Ready may still answer, but most such calls only time out.
            let rest = fleet.members.iter().filter(unasked);
            let mut asked =
                rest.clone().filter(|it| it.stranded).sample(&mut rand::rng(), ASKED_AT_ONCE);
            asked.extend(rest.filter(|it| !it.stranded));
            self.ask(asked, &mut census).await;
        }
        census
    }

    pub async fn begin(&self, pod: &Pod, node: NodeId, epoch: Epoch) -> Result<RecoverResponse> {
        let call = async { anyhow::Ok(self.client(pod)?.begin_epoch(node, epoch).await?) };
        let answer = timeout(RECOVER_WITHIN, call).await.unwrap_or_else(|late| Err(late.into()));
        answer.with_context(|| format!("{} did not begin epoch {epoch}", pod.place))
    }

    /// Tells each starter's node of its job, and returns the UIDs of those for which that worked.
    pub async fn expect(
        &self,
        starters: &[Starter],
        fleet: &Fleet,
        team_of: impl Fn(&str) -> Option<String>,
    ) -> Vec<String> {
        let node = |starter: &Starter| fleet.member(&starter.host).filter(|it| it.serves());
        let served = starters.iter().filter_map(|starter| Some((starter, node(starter)?)));
        let calls = Vec::from_iter(served.filter_map(|(starter, node)| {
            Some(self.expect_on(&node.pod, starter, team_of(&starter.namespace)?))
        }));
        let told = stream::iter(calls).buffer_unordered(ASKED_AT_ONCE).filter_map(ready);
        told.take_until(sleep(ANSWER_WITHIN)).collect().await
    }

    async fn expect_on(&self, pod: &Pod, starter: &Starter, team: String) -> Option<String> {
        self.client(pod)
            .ok()?
            .for_team(&team)
            .jobs()
            .expect(&starter.job)
            .await
            .ok()
            .map(|_| starter.uid.clone())
    }

    async fn ask(&self, members: Vec<&Member>, census: &mut Census) {
        let calls: Vec<_> = members.iter().map(|member| self.status(&member.pod)).collect();
        let mut answers = stream::iter(calls).buffer_unordered(ASKED_AT_ONCE);
        while let Some(answer) = answers.next().await {
            match answer {
                Ok(status) => census.count(status),
                Err(error) => tracing::debug!("{error:#}"),
            }
        }
    }

    async fn status(&self, pod: &Pod) -> Result<StatusResponse> {
        let call = async { anyhow::Ok(timeout(ANSWER_WITHIN, self.client(pod)?.status()).await??) };
        call.await.with_context(|| format!("{} does not answer", pod.place))
    }

    fn client(&self, pod: &Pod) -> Result<Client> {
        let mut options = Options::default();
        let ip = pod.ip.context("it has no address")?;
        options.addr = Some(SocketAddr::new(ip, port::WORKERS).to_string());
        (options.ca, options.token) = (Some(self.ca.into()), Some(self.token.into()));
        Ok(Client::new(options)?)
    }
}
