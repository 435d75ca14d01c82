//! Keeps the node linked to whoever leads, and handles what the leader sends.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;
use tpucache_core::Member;
use tpucache_core::uplink::{Down, PING_EVERY, SILENCE, Up};

use super::search::find_leader;
use super::{QUEUE, Reply};
use crate::node::{Node, beat};
use crate::peer::{Link, Reader, Writer, within};
use crate::transfer;

/// So that a leader which hangs up at once is not hammered.
const SHORTEST_SESSION: Duration = Duration::from_millis(50);

pub async fn keep_linked(node: Arc<Node>) {
    let mut epochs = node.cluster.consensus.subscribe();
    loop {
        let epoch = epochs.borrow_and_update().as_ref().map(|consensus| consensus.epoch);
        let mut last_heard = Instant::now();
        let session = async {
            let (link, leader) = find_leader(&node, epoch).await;
            let earliest_retry = Instant::now() + SHORTEST_SESSION;
            let error = run(&node, link, &leader, &mut last_heard).await;
            tracing::info!(leader = leader.name, "lost the leader: {error}");
            earliest_retry
        };
        let retry_at = tokio::select! {
            biased;
            _ = epochs.changed() => Instant::now(),
            earliest_retry = session => earliest_retry,
        };
        node.uplink.lost(last_heard);
        node.keeper.set_spare(Default::default());
        tokio::time::sleep_until(retry_at).await;
    }
}

async fn run(
    node: &Arc<Node>,
    mut link: Link,
    leader: &Member,
    last_heard: &mut Instant,
) -> io::Error {
    let (welcome, welcomed) = oneshot::channel();
    let mut announcements = node.uplink.announced.subscribe();
    let succeeded = async {
        while announcements.changed().await.is_ok() && *announcements.borrow() == Some(leader.id) {}
    };
    tokio::select! {
        () = succeeded => io::Error::other("another node has been elected"),
        Err(error) = listen(node, &mut link.reader, welcome, last_heard) => error,
        Err(error) = speak(node, &mut link.writer, leader, welcomed) => error,
    }
}

async fn speak(
    node: &Node,
    writer: &mut Writer,
    leader: &Member,
    welcomed: oneshot::Receiver<u64>,
) -> io::Result<()> {
    let ping = || Up::Ping { room: node.room(), lookups: node.usage.lookups() };
    let mut pings = beat(PING_EVERY);

    // Holdings are slots of the catalog, so the replica must catch up before they can be told.
    writer.send(&ping()).await?;
    let mut caught_up =
        std::pin::pin!(node.replica.reach(welcomed.await.map_err(io::Error::other)?));
    loop {
        tokio::select! {
            () = &mut caught_up => break,
            _ = pings.tick() => writer.send(&ping()).await?,
        }
    }
    let (outbox, queued) = mpsc::channel(QUEUE);
    {
        let catalog = node.replica.read();
        node.uplink
            .replay(leader.clone(), outbox, || node.holdings(&catalog, node.store.digests()));
    }
    node.uplink.tell(|| node.usage.report());
    node.uplink.tell(|| node.cases.replay());
    node.keeper.suspect(node.store.digests());
    tracing::info!(leader = leader.name, "following the leader");

    let mut sending = std::pin::pin!(writer.drain(queued));
    loop {
        tokio::select! {
            error = &mut sending => return Err(error),
            _ = pings.tick() => {
                let ping = ping();
                node.uplink.tell(|| Some(ping));
                node.uplink.tell(|| node.usage.report());
                node.uplink.tell(|| node.cases.report());
            }
        }
    }
}

async fn listen(
    node: &Arc<Node>,
    reader: &mut Reader,
    welcome: oneshot::Sender<u64>,
    last_heard: &mut Instant,
) -> io::Result<()> {
    let mut welcome = Some(welcome);
    loop {
        let (index, message): (u64, Down) = within(SILENCE, reader.receive()).await?;
        *last_heard = Instant::now();
        welcome.take().map(|welcome| welcome.send(index));
        match message {
            Down::Pong => {}
            Down::Answer(id, answer) => node.uplink.answered(id, Reply { index, answer }),
            Down::Copy { blob, repair } => {
                node.spawn(transfer::copy(node.clone(), index, blob, repair))
            }
            Down::Counted(more) => node.usage.counted_in_cluster(more),
            Down::Spare(slots) => node.keeper.set_spare(slots),
            Down::Contacts(list) => {
                node.contacts.send_if_modified(|contacts| contacts.replace(list));
            }
        }
    }
}
