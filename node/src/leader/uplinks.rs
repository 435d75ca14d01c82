//! The leader's end of an uplink, and the answer of any other node that is taken for the leader.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tpucache_core::uplink::{Ask, SILENCE, Up};
use tpucache_core::{Epoch, Member, NodeId};

use super::feed;
use super::tenure::{Connection, Office, Tenure};
use crate::peers::{Link, Peers, Reader};
use crate::seams::clock::within;
use crate::tasks::Tasks;
use crate::uplink::Uplink;

/// A node without a leader holds a request for this long, and answers the moment that it has one.
const HOLD_REQUEST: Duration = Duration::from_secs(1);

/// The answer to a node that asks for an uplink.
#[derive(Serialize, Deserialize)]
pub enum UplinkReply {
    /// This node leads. The uplink opens with the caller's first message.
    Open,
    /// It does not. These are the voters that it knows of.
    Elsewhere {
        leader: Option<Member>,
        voters: Vec<Member>,
    },
    Refused(String),
    /// Another process is linked under the caller's id.
    Taken(Member),
}

#[derive(Clone)]
pub struct Uplinks {
    pub office: Office,
    pub peers: Arc<Peers>,
    pub own: Arc<Uplink>,
    pub tasks: Tasks,
}

impl Uplinks {
    pub async fn answer(&self, epoch: Epoch, caller: Member, mut link: Link) -> anyhow::Result<()> {
        tokio::select! {
            _ = self.office.next_tenure() => {}
            _ = self.own.wait_for_leader(HOLD_REQUEST) => {}
        }
        let profile = &self.peers.profile;
        let Some(tenure) = self.office.tenure().filter(|it| it.consensus.epoch == epoch) else {
            let (leader, voters) = (self.own.leader(), profile.known(|contact| contact.voter));
            return Ok(link.writer.send(&UplinkReply::Elsewhere { leader, voters }).await?);
        };
        let linked = tenure.inspect(|leader| leader.linked(caller.id).cloned());
        if let Some(first) = linked.filter(|first| *first != caller)
            && self.peers.greet(&first.address).await.is_ok_and(|found| found.member == first)
        {
            return Ok(link.writer.send(&UplinkReply::Taken(first)).await?);
        }
        profile.contacts.send_if_modified(|contacts| contacts.correct(&caller));
        // A node that cannot be dialled can be sent neither the catalog nor anyone for its blobs.
        let mut peer = tenure.consensus.peer(caller.id);
        if let Err(error) = peer.applied().await {
            let address = &caller.address;
            let why = format!(
                "the leader cannot reach this node at {address} (see --advertise): {error}"
            );
            return Ok(link.writer.send(&UplinkReply::Refused(why)).await?);
        }
        link.writer.send(&UplinkReply::Open).await?;
        let unreachable = feed::run(&tenure, caller.id, peer);
        serve(&tenure, caller, link, unreachable).await
    }

    /// The leader's uplink to itself, once this node leads.
    pub async fn to_itself(&self) -> (Link, Member) {
        let tenure = self.office.next_tenure().await;
        let ((near, far), me) = (Link::pair(), self.peers.profile.me.clone());
        self.tasks
            .spawn(async move { drop(serve(&tenure, me, far, std::future::pending()).await) });
        (near, self.peers.profile.me.clone())
    }
}

async fn serve(
    tenure: &Tenure,
    member: Member,
    mut link: Link,
    unreachable: impl Future<Output = io::Error>,
) -> anyhow::Result<()> {
    // A node may call under several addresses at once. It speaks on only one of them.
    let first: Up = within(SILENCE, link.reader.receive()).await?;
    let (node, name) = (member.id, member.name.clone());
    let (connection, outbox) = tenure
        .connect(member)
        .inspect_err(|error| tracing::warn!(name, "refused a node: {error}"))?;
    tracing::info!(name, "a node is up");
    let error = tokio::select! {
        () = tenure.over.cancelled() => return Ok(()),
        error = unreachable => io::Error::other(format!("it cannot be dialled: {error}")),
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
