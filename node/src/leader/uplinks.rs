//! The leader's end of an uplink, and the answer of any other node that is taken for the leader.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tpucache_core::uplink::{Ask, SILENCE, Up};
use tpucache_core::{Epoch, Member, NodeId};

use super::feed;
use super::tenure::{Connection, Tenure};
use crate::node::{Node, until};
use crate::peer::{Link, Reader, within};
use crate::raft::Peer;

/// A node without a leader holds a knock for this long, and answers the moment that it has one.
const HOLD_KNOCK: Duration = Duration::from_secs(1);

#[derive(Serialize, Deserialize)]
pub enum Door {
    /// This node leads. The uplink opens with the caller's first message.
    Open,
    /// It does not. These are the voters that it knows of.
    Elsewhere {
        leader: Option<Member>,
        voters: Vec<Member>,
    },
    Refused(String),
}

pub async fn answer_knock(
    node: &Arc<Node>,
    epoch: Epoch,
    caller: Member,
    mut link: Link,
) -> anyhow::Result<()> {
    node.cluster.in_epoch(epoch)?;
    tokio::select! {
        _ = until(&node.tenure, Option::clone) => {}
        _ = node.uplink.wait_for_leader(HOLD_KNOCK) => {}
    }
    let tenure = node.tenure.borrow().clone().filter(|tenure| tenure.consensus.epoch == epoch);
    let Some(tenure) = tenure else {
        let voters = node
            .contacts
            .borrow()
            .iter()
            .filter(|known| known.voter)
            .map(|voter| voter.member.clone())
            .collect();
        return Ok(link
            .writer
            .send(&Door::Elsewhere { leader: node.uplink.leader(), voters })
            .await?);
    };
    // A node that cannot be dialled can be sent neither the catalog nor anyone for its blobs.
    let mut peer = Peer::new(node.clone(), epoch, caller.id);
    if let Err(error) = peer.applied().await {
        let why = format!(
            "the leader cannot reach this node at {} (see --advertise): {error}",
            caller.address
        );
        return Ok(link.writer.send(&Door::Refused(why)).await?);
    }
    link.writer.send(&Door::Open).await?;
    let id = caller.id;
    tokio::select! {
        served = serve(&tenure, caller, link) => served,
        never = feed::run(&tenure, node, id, peer) => match never {},
    }
}

pub fn serve_own_uplink(node: &Node, tenure: Arc<Tenure>) -> Link {
    let ((near, far), me) = (Link::pair(), node.me.clone());
    node.spawn(async move { drop(serve(&tenure, me, far).await) });
    near
}

async fn serve(tenure: &Tenure, member: Member, mut link: Link) -> anyhow::Result<()> {
    // A node may knock under several addresses at once. It speaks on only one of them.
    let first: Up = within(SILENCE, link.reader.receive()).await?;
    let (node, name) = (member.id, member.name.clone());
    let (connection, outbox) = tenure
        .connect(member)
        .inspect_err(|error| tracing::warn!(name, "refused a node: {error}"))?;
    tracing::info!(name, "a node is up");
    let error = tokio::select! {
        () = tenure.over.cancelled() => return Ok(()),
        error = link.writer.drain(outbox) => error,
        error = listen(tenure, node, connection, first, &mut link.reader) => error,
    };
    tracing::info!(name, "a node is down: {error}");
    tenure.disconnect(node, connection);
    tenure.replan.notify_one();
    Ok(())
}

async fn listen(
    tenure: &Tenure,
    node: NodeId,
    connection: Connection,
    mut message: Up,
    reader: &mut Reader,
) -> io::Error {
    loop {
        if matches!(message, Up::Ask(..)) {
            tenure.confirmed().await;
        }
        let moves_voters = matches!(message, Up::Replayed | Up::Ask(_, Ask::Leave));
        tenure.step_for(node, connection, |leader, step| leader.received(node, message, step));
        if moves_voters {
            tenure.replan.notify_one();
        }
        message = match within(SILENCE, reader.receive()).await {
            Ok(message) => message,
            Err(error) => return error,
        };
    }
}
