//! Recovery: asks every node in reach how far it got, and founds an epoch on the best replica.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use openraft::{EntryPayload, LogIndexOptionExt};
use tpucache_core::catalog::{Catalog, Turnover};
use tpucache_core::recovery::{Position, Testimony, choose_source, next_epoch};
use tpucache_core::uplink::SILENCE;
use tpucache_core::{Epoch, Error, Member, NodeId, Result};
use tpucache_proto::v1::{RecoverRequest, RecoverResponse};

use crate::cluster;
use crate::node::{Node, blocking, now};
use crate::peer::{self, Link, Purpose, within};
use crate::raft::{decode_catalog, encode_origin};

const ASKED_AT_ONCE: usize = 256;
const ANSWER_WITHIN: Duration = Duration::from_secs(2);

pub async fn recover(node: &Arc<Node>, request: RecoverRequest) -> Result<RecoverResponse> {
    let (ours, given) =
        (node.cluster.belonging().map(|(_, ours)| ours), request.epoch.map(Epoch::from));
    if let Some(expected) = request.node_id.map(NodeId).filter(|&expected| expected != node.me.id) {
        let why = format!("this is node {}, and not {expected}", node.me.id);
        return Err(Error::FailedPrecondition(why));
    } else if given.is_some() && given == ours {
        return Ok(RecoverResponse { epoch: request.epoch, ..RecoverResponse::default() });
    }
    let started = Instant::now();
    let (source, silent_nodes) = loop {
        let (witnesses, silent) = survey(node).await;
        match choose_source(&witnesses) {
            Ok(source) => break (source.clone(), silent),
            // A leader that has only just been lost still looks alive.
            Err(_) if started.elapsed() <= SILENCE => tokio::time::sleep(SILENCE / 4).await,
            Err(refusal) => return Err(refusal),
        }
    };
    let failed = |error: anyhow::Error| Error::unavailable(format!("recovery failed: {error:#}"));
    let mut catalog =
        read_replica(node, &source.member).await.map_err(|error| failed(error.into()))?;
    let mut response = RecoverResponse {
        source: source.member.name,
        entries: catalog.entries().count() as u64,
        fingerprints: catalog.fingerprints().count() as u64,
        last_change_unix_ms: catalog.changed().0,
        silent_nodes,
        epoch: None,
    };
    let ours = node.cluster.belonging().map(|(_, ours)| ours);
    let epoch = next_epoch(source.position, ours, given, rand::random())?;
    if !request.dry_run {
        catalog.recover(now());
        cluster::found(node, catalog, epoch).await.map_err(failed)?;
        response.epoch = Some(epoch.into());
        node.uplink.wait_for_leader(SILENCE).await;
    }
    Ok(response)
}

/// The testimony of every node that answers, this one's last, and the names of the others.
async fn survey(node: &Arc<Node>) -> (Vec<Testimony>, Vec<String>) {
    crate::leader::greet_seeds(node).await;
    let mut known: BTreeMap<NodeId, Member> = node
        .contacts
        .borrow()
        .iter()
        .map(|known| (known.member.id, known.member.clone()))
        .collect();
    let mut witnesses = BTreeMap::from([(node.me.id, testimony(node))]);
    let mut asked = vec![node.me.clone()];
    // A mirror knows only its neighbours, so their contacts are followed too.
    loop {
        let fresh: Vec<Member> = known
            .values()
            .filter(|member| !asked.contains(member) && member.id != node.me.id)
            .cloned()
            .collect();
        if fresh.is_empty() {
            break;
        }
        asked.extend(fresh.clone());
        let mut answers =
            stream::iter(fresh).map(|member| ask(node, member)).buffer_unordered(ASKED_AT_ONCE);
        while let Some(answer) = answers.next().await {
            let Ok((testimony, contacts)) = answer else { continue };
            witnesses.insert(testimony.member.id, testimony);
            for member in contacts {
                if known.get(&member.id).is_none_or(|old| old.start < member.start) {
                    known.insert(member.id, member);
                }
            }
        }
    }
    let silent = known
        .into_values()
        .filter(|member| !witnesses.contains_key(&member.id))
        .map(|member| member.name)
        .collect();
    let mut witnesses: Vec<Testimony> = witnesses.into_values().collect();
    witnesses.sort_by_key(|witness| witness.member.id == node.me.id);
    (witnesses, silent)
}

async fn ask(node: &Node, member: Member) -> io::Result<(Testimony, Vec<Member>)> {
    let mut link = peer::dial(node, &member, Purpose::Testify).await?;
    within(ANSWER_WITHIN, link.reader.receive()).await
}

pub async fn testify(node: &Node, mut link: Link) -> anyhow::Result<()> {
    let contacts: Vec<Member> =
        node.contacts.borrow().iter().map(|contact| contact.member.clone()).collect();
    Ok(link.writer.send(&(testimony(node), contacts)).await?)
}

fn testimony(node: &Node) -> Testimony {
    let consensus = node.cluster.last_known();
    let position = consensus.as_ref().and_then(|consensus| {
        let last = consensus.log.last()?;
        Some(Position { epoch: consensus.epoch, term: last.leader_id.term, index: last.index })
    });
    let voters =
        consensus.iter().flat_map(|consensus| consensus.membership().get_joint_config().clone());
    Testimony {
        member: node.me.clone(),
        leader: node.uplink.leader(),
        position,
        voters: voters.map(Vec::from_iter).collect(),
    }
}

async fn read_replica(node: &Arc<Node>, source: &Member) -> io::Result<Catalog> {
    if source.id == node.me.id {
        let node = node.clone();
        return Ok(blocking(move || whole_log(&node)).await);
    }
    let bytes = peer::dial(node, source, Purpose::ExportReplica).await?.receive_large().await?;
    blocking(move || decode_catalog(&bytes)).await
}

pub async fn export(node: &Arc<Node>, mut link: Link) -> anyhow::Result<()> {
    let node = node.clone();
    let snapshot = blocking(move || encode_origin(node.me.id, &whole_log(&node))).await?;
    Ok(link.send_large(snapshot.snapshot).await?)
}

/// The replica with the rest of the log applied. The lost leader may have acknowledged those
/// changes, and if it had not, their outcome was open.
fn whole_log(node: &Node) -> Catalog {
    let (mut catalog, applied) = {
        let catalog = node.replica.read();
        (catalog.clone(), node.replica.applied())
    };
    for entry in node
        .cluster
        .last_known()
        .iter()
        .flat_map(|consensus| consensus.log.entries(applied.next_index()..))
    {
        if let EntryPayload::Normal(change) = entry.payload {
            catalog.apply(&change, &mut Turnover::default());
        }
    }
    catalog
}
