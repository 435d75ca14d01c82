//! The life of a node on any machine: it is opened, started and stopped.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::future::BoxFuture;
use tokio::time::{Instant, timeout, timeout_at};
use tpucache_core::node::identity::Opening;
use tpucache_core::node::leaving::{Farewell, Leaving};
use tpucache_core::node::link::Patience;
use tpucache_core::sharing::Wishes;
use tpucache_core::uplink::Ask;
use tpucache_core::{Key, OLDEST_PROTOCOL};

use super::wiring::{Machine, Parts, wire};
use crate::calls::Calls;
use crate::cluster::{found_when_enough, outlast_log_outages};
use crate::config::Config;
use crate::data_dir::DataDir;
use crate::listeners::PeerServer;
use crate::replica::Replica;
use crate::seams::clock::instant;
use crate::seams::random;
use crate::seams::threads::blocking;
use crate::tasks::Ending;

/// A starting node waits this long to hear what it missed, and then serves what it had.
const CATCH_UP_WITHIN: Duration = Duration::from_secs(2);
const GREET_WITHIN: Duration = Duration::from_millis(500);
const WIND_DOWN_WITHIN: Duration = Duration::from_millis(500);
const MOST_NAMED: usize = 100;

/// Dropping it is like a crash.
pub struct Node {
    pub(super) parts: Parts,
    opening: Opening,
    config: Config,
}

impl Node {
    /// Reads the data directory, which must exist. Peers may be served once this has returned.
    /// The error may be an [`Ending`].
    pub fn open(config: Config, machine: Machine) -> BoxFuture<'static, Result<Node>> {
        Box::pin(async move {
            let (parts, config) =
                blocking(move || wire(&config, machine).map(|it| (it, config))).await?;
            let profile = &parts.profile;
            let opening = profile.identity().opening(
                &profile.me,
                &profile.contacts.borrow(),
                &profile.wishes,
            );
            let node = Node { parts, opening, config };
            if let Opening::SetApart(epoch) = opening {
                node.unless_it_ends(node.parts.moves.set_apart(epoch)).await?;
            }
            node.parts.moves.luggage.deliver().await;
            Ok(node)
        })
    }

    /// Returns once workers can be served. The error may be an [`Ending`].
    pub fn start(&self) -> BoxFuture<'_, Result<()>> {
        Box::pin(self.unless_it_ends(self.start_parts()))
    }

    pub fn calls(&self) -> &Arc<Calls> {
        &self.parts.calls
    }

    /// While this node leads, these are the teams that share the cache.
    pub fn divide_among(&self, wishes: Wishes) {
        *self.parts.leadership.wishes.lock() = wishes;
    }

    pub fn peer_server(&self) -> &Arc<PeerServer> {
        &self.parts.peer_server
    }

    /// Returns only if the node cannot go on.
    pub async fn ending(&self) -> Ending {
        self.parts.tasks.ending().await
    }

    /// Hands over what only this node has, as far as time allows.
    pub async fn stop(&self) {
        let Parts { health, uplink, profile, tasks, moves, .. } = &self.parts;
        health.set_serving(false);
        let is_alone = || profile.known(|other| other.member.id != profile.me.id).is_empty();
        let mut leaving = Leaving::begin(uplink.leaderless_for(), instant());
        while let Some(step) = leaving.next(uplink.has_leader(), is_alone(), instant()) {
            self.bid(step).await;
        }
        tasks.stopped.cancel();
        let wind_down = async {
            moves.epochs.raft.stop().await;
            tasks.all_ended().await;
        };
        drop(timeout(WIND_DOWN_WITHIN, wind_down).await);
    }

    async fn start_parts(&self) -> Result<()> {
        let Parts { tasks, dir, health, replica, uplink, evictor, profile, moves, .. } =
            &self.parts;
        let catch_up_by = Instant::now() + CATCH_UP_WITHIN;
        if self.config.transient {
            tasks.spawn_to_the_end(
                self.parts.hit_counts.clone().keep_saved(dir, tasks.stopped.clone()),
            );
        }
        tasks.spawn(health.clone().watch_disk(dir.path("tmp")));
        tasks.spawn(uplink.clone().follow_health());
        tasks.spawn(self.parts.transfers.clone().keep_bucket_readable());
        tasks.spawn(self.parts.transfers.clone().follow_guesses());
        tasks.spawn(self.parts.leadership.clone().run());
        match self.opening {
            Opening::Resume(epoch) => moves.epochs.resume(epoch).await?,
            Opening::Found => moves.epochs.found_anew(None).await?,
            Opening::SetApart(_) | Opening::Wait => {}
        }
        tasks.spawn(raise_format(replica.clone(), dir.clone()));
        // A node that is about to move should take no write in the epoch that it leaves.
        drop(timeout(GREET_WITHIN, moves.look_around()).await);
        drop(timeout(CATCH_UP_WITHIN, tasks.spawn(moves.clone().follow_clue())).await);
        tasks.spawn(moves.clone().follow_clues());
        if let Some(expected) = profile.wishes.bootstrap_expect {
            tasks.spawn(found_when_enough(moves.epochs.clone(), moves.peers.clone(), expected));
        }
        tasks.spawn(outlast_log_outages(moves.epochs.clone(), evictor.clone()));
        tasks.spawn(self.parts.follower.clone().run());
        tasks.spawn(self.parts.inventory.clone().run());
        if self.config.ports.is_some() {
            tasks.spawn(profile.clone().keep_contacts_saved());
        }
        tasks.spawn_to_the_end(
            self.parts.miss_log.clone().keep_saved(self.config.transient, tasks.stopped.clone()),
        );
        if uplink.wait_for_leader(catch_up_by.saturating_duration_since(Instant::now())).await {
            // A round trip, after which the leader has taken in the replay and counts on this node.
            drop(timeout_at(catch_up_by, uplink.query(Ask::Sync, Patience::Normal)).await);
            drop(timeout_at(catch_up_by, replica.wait_for(|it| it.backlog().is_loaded())).await);
        }
        let inventory = self.parts.inventory.clone();
        blocking(move || inventory.sweep()).await;
        tasks.spawn(evictor.clone().run());
        evictor.tidy().await;
        health.set_serving(true);
        Ok(())
    }

    async fn bid(&self, farewell: Farewell) {
        let Parts { hit_counts, replica, uplink, .. } = &self.parts;
        match farewell {
            Farewell::HandOverHits => hit_counts.hand_over().await,
            Farewell::FlushBucket { .. } if self.config.object_store_read_only => {}
            Farewell::FlushBucket { until } => {
                let flushed = replica.wait_for(|catalog| catalog.backlog().count() == 0);
                if timeout_at(until.into(), flushed).await.is_err() {
                    tracing::warn!("stopping before the object store has caught up");
                }
            }
            Farewell::AskToLeave { patience, until } => {
                let dismissed =
                    async { uplink.ask(random::request_id(), Ask::Leave, patience)?.next().await };
                match timeout_at(until.into(), dismissed).await {
                    Ok(Ok(_)) => tracing::info!("handed over"),
                    Ok(Err(error)) => tracing::warn!("stopping without a hand-over: {error}"),
                    Err(_) => tracing::warn!("stopping before the hand-over is complete"),
                }
                if uplink.has_leader() {
                    name_what_is_left(&self.parts.evictor.left_behind());
                }
            }
        }
    }

    async fn unless_it_ends(&self, work: impl Future<Output = Result<()>>) -> Result<()> {
        tokio::select! {
            ending = self.ending() => Err(ending.into()),
            done = work => done,
        }
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.parts.tasks.stopped.cancel();
        self.parts.moves.epochs.raft.abandon();
    }
}

fn name_what_is_left(keys: &[Key]) {
    if !keys.is_empty() {
        let first = Vec::from_iter(keys.iter().take(MOST_NAMED).map(Key::to_string));
        tracing::warn!(entries = keys.len(), ?first, "leaving behind what no other node has taken");
    }
}

/// Marks the directory as one that older builds cannot read, once that is so.
async fn raise_format(replica: Arc<Replica>, dir: Arc<DataDir>) {
    replica.wait_for(|catalog| catalog.protocol() > OLDEST_PROTOCOL).await;
    if let Err(error) = blocking(move || dir.raise_format()).await {
        tracing::warn!("{error:#}");
    }
}
