//! Keeps the node linked to whoever leads, and handles what the leader sends.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::Instant;
use tpucache_core::meeting::Verdict;
use tpucache_core::uplink::{self, Answer, Down, PING_EVERY, SILENCE, Up};
use tpucache_core::{Member, NodeId};

use super::search::find_leader;
use crate::evictor::Evictor;
use crate::health::Health;
use crate::inventory::Inventory;
use crate::leader::Uplinks;
use crate::misses::MissLog;
use crate::peers::{Link, Peers, Reader, Writer};
use crate::raft::CurrentRaft;
use crate::replica::Replica;
use crate::seams::clock::{beat, instant, now, within};
use crate::transfers::Transfers;
use crate::uplink::{QUEUE, Uplink};
use crate::usage::Usage;

/// So that a leader which hangs up at once is not hammered.
const SHORTEST_SESSION: Duration = Duration::from_millis(50);
/// Hits decide what other nodes keep, so they do not wait for the next ping.
const GATHER_HITS_FOR: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub struct Follower {
    pub uplink: Arc<Uplink>,
    pub peers: Arc<Peers>,
    pub uplinks: Uplinks,
    pub raft: Arc<CurrentRaft>,
    /// The node that last said that it leads.
    pub announced: watch::Sender<Option<NodeId>>,
    pub replica: Arc<Replica>,
    pub inventory: Arc<Inventory>,
    pub evictor: Arc<Evictor>,
    pub transfers: Arc<Transfers>,
    pub usage: Arc<Usage>,
    pub miss_log: Arc<MissLog>,
    pub health: Health,
}

impl Follower {
    pub async fn run(self) {
        let mut epochs = self.raft.changes();
        loop {
            self.health.disk_works().await;
            let epoch = epochs.borrow_and_update().as_ref().map(|consensus| consensus.epoch);
            let mut last_heard = Instant::now();
            let session = async {
                let (link, leader) = tokio::select! {
                    found = self.uplinks.to_itself() => found,
                    found = find_leader(&self.peers, epoch) => found,
                };
                let earliest_retry = Instant::now() + SHORTEST_SESSION;
                let error = self.follow(link, &leader, &mut last_heard).await;
                tracing::info!(leader = leader.name, "lost the leader: {error}");
                earliest_retry
            };
            let retry_at = tokio::select! {
                biased;
                _ = epochs.changed() => Instant::now(),
                _ = self.health.disk_hangs() => Instant::now(),
                earliest_retry = session => earliest_retry,
            };
            self.uplink.lost(last_heard.into_std());
            self.evictor.set_roles(Default::default());
            tokio::time::sleep_until(retry_at).await;
        }
    }

    async fn follow(&self, mut link: Link, leader: &Member, last_heard: &mut Instant) -> io::Error {
        let (welcome, welcomed) = oneshot::channel();
        let mut announcements = self.announced.subscribe();
        let succeeded = async {
            while announcements.changed().await.is_ok()
                && *announcements.borrow() == Some(leader.id)
            {}
        };
        tokio::select! {
            () = succeeded => io::Error::other("another node has been elected"),
            Err(error) = self.listen(&mut link.reader, welcome, last_heard) => error,
            Err(error) = self.speak(&mut link.writer, leader, welcomed) => error,
        }
    }

    /// `welcomed` is the log index of the leader's first message.
    async fn speak(
        &self,
        writer: &mut Writer,
        leader: &Member,
        welcomed: oneshot::Receiver<u64>,
    ) -> io::Result<()> {
        let Follower { uplink, inventory, usage, miss_log, .. } = self;
        let ping = || Up::Ping { room: inventory.room(), lookups: usage.lookups() };
        let health =
            || Up::Health(uplink::Health { clock: now(), slow_disk: self.health.disk_is_slow() });
        let mut pings = beat(PING_EVERY);

        // Holdings are told by the catalog's blob ids, so the replica must catch up first.
        writer.send(&ping()).await?;
        let mut caught_up =
            std::pin::pin!(self.replica.reach(welcomed.await.map_err(io::Error::other)?));
        loop {
            tokio::select! {
                () = &mut caught_up => break,
                _ = pings.tick() => writer.send(&ping()).await?,
            }
        }
        let unled_since = instant() - uplink.leaderless_for();
        let (outbox, queued) = mpsc::channel(QUEUE);
        {
            let catalog = self.replica.read();
            uplink.linked(leader.clone(), outbox, || {
                inventory.holdings(&catalog, inventory.store.digests())
            });
        }
        usage.report(uplink);
        usage.replay(unled_since).into_iter().for_each(|report| uplink.tell(|| Some(report)));
        uplink.tell(|| miss_log.replay());
        uplink.tell(|| Some(health()));
        inventory.suspect(inventory.store.digests());
        tracing::info!(leader = leader.name, "following the leader");

        let mut sending = std::pin::pin!(writer.drain(queued));
        let mut reporting = std::pin::pin!(async {
            loop {
                usage.has_hits().await;
                tokio::time::sleep(GATHER_HITS_FOR).await;
                usage.report(uplink);
            }
        });
        self.evictor.tell_prices();
        loop {
            tokio::select! {
                error = &mut sending => return Err(error),
                () = &mut reporting => {}
                _ = pings.tick() => {
                    let ping = ping();
                    uplink.tell(|| Some(ping));
                    uplink.tell(|| Some(health()));
                    uplink.tell(|| miss_log.report());
                    usage.report(uplink);
                    self.evictor.tell_prices();
                }
            }
        }
    }

    async fn listen(
        &self,
        reader: &mut Reader,
        welcome: oneshot::Sender<u64>,
        last_heard: &mut Instant,
    ) -> io::Result<()> {
        let (mut welcome, mut last_result) = (Some(welcome), Bytes::new());
        loop {
            let (index, message): (u64, Down) = within(SILENCE, reader.receive()).await?;
            *last_heard = Instant::now();
            welcome.take().map(|welcome| welcome.send(index));
            match message {
                Down::Pong | Down::Spare(_) | Down::Counted(_) => {}
                Down::Age(age) => self.uplink.heard_cluster_age(age),
                Down::Answer(id, mut answer) => {
                    // All the ranks of a round get one result, and share it here.
                    if let Answer::Met(Verdict::Passed(result)) = &mut answer {
                        if *result != last_result {
                            last_result = result.clone();
                        }
                        *result = last_result.clone();
                    }
                    self.uplink.answered(id, index, answer);
                }
                Down::Copy { blob, repair, role } => self.transfers.copy(index, blob, role, repair),
                Down::Roles(roles) => self.evictor.set_roles(roles),
                Down::Contacts(list) => {
                    self.peers.profile.contacts.send_if_modified(|contacts| contacts.replace(list));
                }
            }
        }
    }
}
