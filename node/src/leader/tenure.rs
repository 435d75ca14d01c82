//! One spell of leadership: steps the core's `Leader`, and carries out its effects.
//!
//! Whatever goes wrong ends the tenure. The nodes then replay all that stands to the next one.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use futures::StreamExt;
use futures::stream::SelectAll;
use openraft::async_runtime::WatchReceiver;
use openraft::raft::WriteOption;
use openraft::{Instant as _, ServerState};
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore, SemaphorePermit, mpsc, watch};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tpucache_core::catalog::{Catalog, Change};
use tpucache_core::leader::{Effect, Leader, Step, Succession, TICK};
use tpucache_core::sharing::Wishes;
use tpucache_core::uplink::Down;
use tpucache_core::{Error, Key, Member, NodeId, Result, Time};

use crate::raft::{Consensus, LEASE, Snapshot, Vote};
use crate::replica::Replica;
use crate::seams::clock::{beat, now};
use crate::tasks::until;
use crate::uplink::QUEUE;

/// The voters' promise not to elect another, less a margin for clocks that run apart.
const TRUST_FOR: Duration = LEASE.saturating_sub(Duration::from_millis(100));
const RESIGN_AFTER: Duration = Duration::from_millis(1500);
const SNAPSHOTS_AT_ONCE: usize = 4;

/// The node's tenure, while it leads and has a quorum.
#[derive(Clone, Default)]
pub struct Office(watch::Sender<Option<Arc<Tenure>>>);

impl Office {
    pub fn tenure(&self) -> Option<Arc<Tenure>> {
        self.0.borrow().clone()
    }

    pub async fn next_tenure(&self) -> Arc<Tenure> {
        until(&self.0, Option::clone).await
    }

    /// Makes this the node's tenure, and ends it when the guard is dropped.
    pub(super) fn take(&self, tenure: &Arc<Tenure>) -> impl Drop + '_ {
        struct Guard<'a>(&'a Office);
        impl Drop for Guard<'_> {
            fn drop(&mut self) {
                self.0.tenure().iter().for_each(|tenure| tenure.end());
                self.0.0.send_replace(None);
            }
        }
        self.0.send_replace(Some(tenure.clone()));
        Guard(self)
    }
}

pub struct Tenure {
    pub(super) consensus: Arc<Consensus>,
    pub(super) vote: Vote,
    pub(super) over: CancellationToken,
    /// Wakes the voter planner ahead of its next tick.
    pub(super) replan: Notify,
    snapshot_sends: Semaphore,
    pub(super) replica: Arc<Replica>,
    state: Mutex<State>,
    proposals: mpsc::Sender<Change>,
    bucket_lookups: mpsc::Sender<Key>,
    clock: Clock,
}

/// The wall clock is read once, so that setting it disturbs no deadline and ages no entry.
pub(super) struct Clock(Instant, Time);

impl Clock {
    pub fn start() -> Clock {
        Clock(Instant::now(), now())
    }

    pub fn now(&self) -> Time {
        self.1 + self.0.elapsed()
    }
}

struct State {
    leader: Leader,
    /// Each message goes with the index that the catalog had when it was made.
    outboxes: HashMap<NodeId, (Connection, mpsc::Sender<(u64, Down)>)>,
    connections: u64,
}

/// Tells a node's uplink from the one that it replaced.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Connection(u64);

impl Tenure {
    pub(super) fn begin(
        succession: Succession,
        consensus: &Arc<Consensus>,
        replica: &Arc<Replica>,
        term: u64,
        clock: Clock,
    ) -> (Arc<Tenure>, mpsc::Receiver<Change>, mpsc::Receiver<Key>) {
        let vote = Vote::new_committed(term, succession.me);
        let leader = Leader::new(succession, &Step::new(&replica.read(), clock.now()));
        let (proposals, queued) = mpsc::channel(QUEUE);
        let (bucket_lookups, missed) = mpsc::channel(QUEUE);
        let tenure = Tenure {
            consensus: consensus.clone(),
            vote,
            over: consensus.over.child_token(),
            replan: Notify::new(),
            snapshot_sends: Semaphore::new(SNAPSHOTS_AT_ONCE),
            replica: replica.clone(),
            state: Mutex::new(State { leader, outboxes: HashMap::new(), connections: 0 }),
            proposals,
            bucket_lookups,
            clock,
        };
        (Arc::new(tenure), queued, missed)
    }

    /// The latest snapshot, and a permit to hold while it is being sent.
    pub async fn snapshot(&self) -> anyhow::Result<(SemaphorePermit<'_>, Snapshot)> {
        let turn = self.snapshot_sends.acquire().await?;
        let snapshot = self.consensus.raft.get_snapshot().await?;
        Ok((turn, snapshot.context("every epoch begins with a snapshot")?))
    }

    pub(super) fn inspect<T>(&self, look: impl FnOnce(&Leader) -> T) -> T {
        look(&self.state.lock().leader)
    }

    pub fn step(&self, event: impl FnOnce(&mut Leader, &mut Step)) {
        self.query(event);
    }

    /// `None` once the tenure is over.
    pub fn query<T>(&self, event: impl FnOnce(&mut Leader, &mut Step) -> T) -> Option<T> {
        self.with_state(|state, step| event(&mut state.leader, step))
    }

    /// For the caller that holds the replica's lock already.
    pub fn step_at(
        &self,
        catalog: &Catalog,
        index: u64,
        event: impl FnOnce(&mut Leader, &mut Step),
    ) {
        self.with_state_at(catalog, index, |state, step| event(&mut state.leader, step));
    }

    pub(super) fn connect(
        &self,
        member: Member,
    ) -> Result<(Connection, mpsc::Receiver<(u64, Down)>)> {
        self.with_state(|state, step| {
            let (node, (outbox, queued)) = (member.id, mpsc::channel(QUEUE));
            state.leader.connected(member, step)?;
            state.connections += 1;
            state.outboxes.insert(node, (Connection(state.connections), outbox));
            Ok((Connection(state.connections), queued))
        })
        .unwrap_or_else(|| Err(Error::unavailable("this node no longer leads")))
    }

    /// Steps on behalf of an uplink, unless it has been replaced or cut off.
    pub(super) fn step_for(
        &self,
        node: NodeId,
        connection: Connection,
        event: impl FnOnce(&mut Leader, &mut Step),
    ) {
        self.with_state(|state, step| {
            if state.outboxes.get(&node).is_some_and(|(current, _)| *current == connection) {
                event(&mut state.leader, step);
            }
        });
    }

    pub(super) fn disconnect(&self, node: NodeId, connection: Connection) {
        self.with_state(|state, step| {
            if state.outboxes.get(&node).is_none_or(|(current, _)| *current == connection) {
                state.outboxes.remove(&node);
                state.leader.disconnected(node, step);
            }
        });
    }

    fn with_state<T>(&self, event: impl FnOnce(&mut State, &mut Step) -> T) -> Option<T> {
        let catalog = self.replica.read();
        self.with_state_at(&catalog, self.replica.applied().unwrap_or_default(), event)
    }

    /// A tenure that is over takes no more steps: it no longer hears of the catalog's changes,
    /// and its uplinks close one by one, which must not hand leases on.
    fn with_state_at<T>(
        &self,
        catalog: &Catalog,
        index: u64,
        event: impl FnOnce(&mut State, &mut Step) -> T,
    ) -> Option<T> {
        let mut state = self.state.lock();
        if self.over.is_cancelled() {
            return None;
        }
        let mut step = Step::new(catalog, self.clock.now());
        let result = event(&mut state, &mut step);
        for effect in step.into_effects() {
            match effect {
                Effect::Send(node, message) => {
                    let outbox = state.outboxes.get(&node).map(|(_, outbox)| outbox);
                    if outbox.is_some_and(|outbox| outbox.try_send((index, message)).is_err()) {
                        state.outboxes.remove(&node);
                    }
                }
                // The core has far fewer under way than the queue takes.
                Effect::LookInBucket(key) => drop(self.bucket_lookups.try_send(key)),
                Effect::Propose(change) => {
                    if self.proposals.try_send(change).is_err() {
                        tracing::warn!("more changes are queued than the log can take");
                        self.over.cancel();
                    }
                }
            }
        }
        Some(result)
    }

    pub fn end(&self) {
        self.over.cancel();
    }

    /// How long ago a quorum last confirmed this tenure, or `None` if Raft has moved on.
    fn unconfirmed_for(&self) -> Option<Duration> {
        let metrics = self.consensus.raft.metrics();
        let metrics = metrics.borrow_watched();
        let leads = metrics.state == ServerState::Leader && metrics.vote == self.vote;
        // A sole voter is its own quorum, and has no heartbeats to renew that.
        let alone = metrics.membership_config.voter_ids().eq([metrics.id]);
        let acked = metrics.last_quorum_acked.filter(|_| leads)?;
        Some(if alone { Duration::ZERO } else { acked.into_inner().elapsed() })
    }

    /// Waits until no other node can be leading, so that a miss here is a miss everywhere.
    pub async fn confirmed(&self) {
        while self.unconfirmed_for().is_none_or(|span| span >= TRUST_FOR) {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }

    /// Returns why the tenure must end.
    pub(super) async fn keep_time(&self, wishes: &Mutex<Wishes>) -> &'static str {
        let mut server = self.consensus.raft.server_metrics();
        let mut tick = beat(TICK);
        loop {
            tokio::select! {
                () = self.over.cancelled() => return "the tenure was ended",
                _ = tick.tick() => {
                    // If Raft has stopped, the check below ends the tenure.
                    drop(self.consensus.raft.trigger().heartbeat().await);
                    self.step(|leader, step| {
                        leader.tick(step);
                        leader.divide(&wishes.lock(), step);
                    });
                }
                Ok(()) = server.changed() => {}
            }
            let votes = server
                .borrow_watched()
                .membership_config
                .voter_ids()
                .any(|voter| voter == self.vote.leader_id.node_id);
            match self.unconfirmed_for() {
                Some(span) if span >= RESIGN_AFTER => {
                    return "a quorum of the voters does not answer";
                }
                Some(_) if votes => {}
                _ => return "another node has taken over",
            }
        }
    }

    /// Appends changes to the log. Their outcomes come by way of the replica.
    pub(super) async fn propose(&self, mut queued: mpsc::Receiver<Change>) -> &'static str {
        let (mut batch, mut written) = (Vec::new(), SelectAll::new());
        loop {
            tokio::select! {
                1.. = queued.recv_many(&mut batch, 1024) => {
                    self.confirmed().await;
                    let in_this_term = WriteOption::expect_leader(self.vote.leader_id);
                    match self.consensus.raft.client_write_many(std::mem::take(&mut batch), in_this_term).await {
                        Ok(results) => written.push(results),
                        Err(_) => return "the log has stopped",
                    }
                }
                Some(result) = written.next() => {
                    if !matches!(result, Ok(Ok(_))) {
                        return "the log refused a change";
                    }
                }
            }
        }
    }
}
