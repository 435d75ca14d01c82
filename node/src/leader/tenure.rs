//! One spell of leadership: steps the core's `Leader`, and carries out its effects.
//!
//! Whatever goes wrong ends the tenure. The nodes then replay all that stands to the next one.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::StreamExt;
use futures::stream::SelectAll;
use openraft::async_runtime::WatchReceiver;
use openraft::{Instant as _, ServerState};
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore, mpsc};
use tokio_util::sync::CancellationToken;
use tpucache_core::catalog::{Catalog, Change};
use tpucache_core::leader::{Effect, Leader, Step, Succession, TICK};
use tpucache_core::uplink::Down;
use tpucache_core::{Error, Key, Member, NodeId, Result, Time};

use crate::node::{Node, beat, now};
use crate::raft::{Consensus, LEASE, LogId, Vote};
use crate::replica::Replica;
use crate::uplink::QUEUE;

/// The voters' promise not to elect another, less a margin for clocks that run apart.
const TRUST_FOR: Duration = LEASE.saturating_sub(Duration::from_millis(100));
const RESIGN_AFTER: Duration = Duration::from_millis(1500);
const SNAPSHOTS_AT_ONCE: usize = 4;

pub struct Tenure {
    pub(super) consensus: Arc<Consensus>,
    pub(super) vote: Vote,
    pub(super) over: CancellationToken,
    /// Wakes the voter planner ahead of its next tick.
    pub(super) replan: Notify,
    pub(super) snapshot_sends: Semaphore,
    replica: Arc<Replica>,
    state: Mutex<State>,
    proposals: mpsc::Sender<Change>,
    recalls: mpsc::Sender<Key>,
    /// The wall clock is read once, so that setting it disturbs no deadline.
    began: (Instant, Time),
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
        node: &Node,
        consensus: &Arc<Consensus>,
        opening: LogId,
    ) -> (Arc<Tenure>, mpsc::Receiver<Change>, mpsc::Receiver<Key>) {
        let succession = Succession {
            me: node.me.id,
            predecessor: node.uplink.last_leader(),
            contacts: node.contacts.borrow().clone(),
            voters: consensus.voters(),
            forget_after: node.config.forget_after,
            time_to_live: node.config.time_to_live,
        };
        let leader = Leader::new(succession, &Step::new(&node.replica.read(), now()));
        let (proposals, queued) = mpsc::channel(QUEUE);
        let (recalls, missed) = mpsc::channel(QUEUE);
        let tenure = Tenure {
            consensus: consensus.clone(),
            vote: Vote::new_committed(opening.leader_id.term, node.me.id),
            over: consensus.over.child_token(),
            replan: Notify::new(),
            snapshot_sends: Semaphore::new(SNAPSHOTS_AT_ONCE),
            replica: node.replica.clone(),
            state: Mutex::new(State { leader, outboxes: HashMap::new(), connections: 0 }),
            proposals,
            recalls,
            began: (Instant::now(), now()),
        };
        (Arc::new(tenure), queued, missed)
    }

    /// Makes this the node's tenure, until the guard is dropped.
    pub(super) fn in_office<'a>(self: &'a Arc<Self>, node: &'a Node) -> impl Drop + 'a {
        struct Guard<'a>(&'a Arc<Tenure>, &'a Node);
        impl Drop for Guard<'_> {
            fn drop(&mut self) {
                let Guard(tenure, node) = *self;
                tenure.over.cancel();
                node.tenure.send_if_modified(|current| {
                    current.take_if(|current| Arc::ptr_eq(current, tenure)).is_some()
                });
            }
        }
        node.tenure.send_replace(Some(self.clone()));
        Guard(self, node)
    }

    pub(super) fn now(&self) -> Time {
        self.began.1 + self.began.0.elapsed()
    }

    pub(super) fn inspect<T>(&self, look: impl FnOnce(&Leader) -> T) -> T {
        look(&self.state.lock().leader)
    }

    pub fn step(&self, event: impl FnOnce(&mut Leader, &mut Step)) {
        self.with_state(|state, step| event(&mut state.leader, step));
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
        let mut step = Step::new(catalog, self.now());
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
                Effect::Recall(key) => drop(self.recalls.try_send(key)),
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
    pub(super) async fn keep_time(&self) -> &'static str {
        let mut server = self.consensus.raft.server_metrics();
        let mut tick = beat(TICK);
        loop {
            tokio::select! {
                () = self.over.cancelled() => return "the tenure was ended",
                _ = tick.tick() => {
                    // If Raft has stopped, the check below ends the tenure.
                    drop(self.consensus.raft.trigger().heartbeat().await);
                    self.step(Leader::tick);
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
                    match self.consensus.raft.client_write_many(std::mem::take(&mut batch)).await {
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
