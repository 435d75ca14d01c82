//! This node's line to the leader, and the asks that stand on it.
//!
//! Callers do not see leaders come and go: an ask is sent again to each, until it is answered.

mod pending;
mod search;
mod session;

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{mpsc, watch};
use tokio::time::Instant;
use tpucache_core::uplink::{Answer, Ask, Up};
use tpucache_core::{Error, Member, NodeId, RequestId, Result};

use self::pending::Pending;
pub use self::session::keep_linked;
use crate::node::until;

/// Enough for the largest rendezvous to come through one node.
const MOST_WAITERS: usize = 70_000;
/// Asks with a prompt answer have room of their own, which waiters cannot take.
const MOST_ASKS: usize = MOST_WAITERS + 10_000;
/// Messages that may wait for one link. It is cut off rather than let them grow further.
pub const QUEUE: usize = 3 * MOST_ASKS;
const WAIT_FOR_LEADER: Duration = Duration::from_secs(5);

/// How long a call goes on waiting while the node has no leader.
#[derive(Clone, Copy)]
pub enum Patience {
    /// A few seconds from its start.
    Normal,
    /// A few seconds from when the leader was lost, so that an outage costs a job that only once.
    Impatient,
    UpTo(Duration),
}

impl Patience {
    pub fn new(impatient: bool) -> Patience {
        if impatient { Patience::Impatient } else { Patience::Normal }
    }
}

pub struct Uplink {
    table: Mutex<Table>,
    state: watch::Sender<State>,
    /// The node that last said that it leads.
    announced: watch::Sender<Option<NodeId>>,
}

#[derive(Default)]
struct Table {
    asks: HashMap<RequestId, Standing>,
    outbox: Option<mpsc::Sender<Up>>,
    /// The version that the leader speaks.
    protocol: u32,
}

struct Standing {
    ask: Ask,
    /// Only the latest answer matters.
    reply: watch::Sender<Option<Reply>>,
    /// When it was first sent or last answered.
    in_touch: Option<Instant>,
}

enum State {
    Linked(Member),
    Lost {
        since: Instant,
        leader: Option<NodeId>,
    },
    /// The node itself cannot follow any leader, so there is nothing to wait for.
    Hindered(Error),
}

#[derive(Clone)]
pub struct Reply {
    /// A replica that has come this far reflects the answer.
    pub index: u64,
    pub answer: Answer,
}

impl Default for Uplink {
    fn default() -> Uplink {
        Uplink {
            table: Mutex::default(),
            announced: watch::Sender::new(None),
            state: watch::Sender::new(State::Lost { since: Instant::now(), leader: None }),
        }
    }
}

impl Uplink {
    /// The leader, once the replica has caught up with it.
    pub fn leader(&self) -> Option<Member> {
        self.state.borrow().leader().cloned()
    }

    pub fn last_leader(&self) -> Option<NodeId> {
        match &*self.state.borrow() {
            State::Linked(leader) => Some(leader.id),
            State::Lost { leader, .. } => *leader,
            State::Hindered(_) => None,
        }
    }

    pub fn announced(&self, leader: NodeId) {
        self.announced.send_replace(Some(leader));
    }

    /// Fails every ask with this error, until there is none.
    pub fn hinder(&self, error: Option<Error>) {
        self.state.send_modify(|state| match (error, &*state) {
            (Some(error), _) => *state = State::Hindered(error),
            (None, State::Hindered(_)) => {
                *state = State::Lost { since: Instant::now(), leader: None }
            }
            (None, _) => {}
        });
    }

    pub fn hindrance(&self) -> Option<Error> {
        if let State::Hindered(error) = &*self.state.borrow() { Some(error.clone()) } else { None }
    }

    pub async fn wait_for_leader(&self, limit: Duration) -> bool {
        tokio::time::timeout(limit, until(&self.state, |state| state.leader().map(drop)))
            .await
            .is_ok()
    }

    /// Fails as an ask would if there is no leader, before work is spent that would need one.
    pub async fn require_leader(&self, patience: Patience) -> Result<()> {
        tokio::select! {
            biased;
            () = until(&self.state, |state| state.leader().map(drop)) => Ok(()),
            error = self.patience_runs_out(patience, Instant::now()) => Err(error),
        }
    }

    /// Sends a message if there is a link. It is composed under the lock, so that what it says
    /// of the store is not overtaken by an older report.
    pub fn tell(&self, compose: impl FnOnce() -> Option<Up>) {
        let mut table = self.table.lock();
        compose().into_iter().for_each(|message| table.send(message));
    }

    /// Repeats of a change share its answer. Any other ask takes over from an earlier one.
    pub fn ask(&self, id: RequestId, ask: Ask, patience: Patience) -> Result<Pending<'_>> {
        let pending = |reply| Pending { uplink: self, id, reply, patience, asked: Instant::now() };
        let mut table = self.table.lock();
        if let (Ask::Change(_), Some(Standing { ask: Ask::Change(_), reply, .. })) =
            (&ask, table.asks.get(&id))
        {
            return Ok(pending(reply.subscribe()));
        }
        let most =
            if matches!(ask, Ask::Claim(_) | Ask::Arrive(_)) { MOST_WAITERS } else { MOST_ASKS };
        if table.asks.len() >= most {
            return Err(Error::ResourceExhausted(format!(
                "the node is at its limit of {most} waiting calls"
            )));
        }
        let (reply, receiver) = watch::channel(None);
        let in_touch = table.outbox.is_some().then(Instant::now);
        table.send(Up::Ask(id, ask.clone()));
        table.asks.insert(id, Standing { ask, reply, in_touch });
        Ok(pending(receiver))
    }

    async fn patience_runs_out(&self, patience: Patience, asked: Instant) -> Error {
        let mut state = self.state.subscribe();
        loop {
            let deadline = match (&*state.borrow_and_update(), patience) {
                (State::Linked(_), _) => None,
                (State::Hindered(error), _) => return error.clone(),
                (State::Lost { since, .. }, Patience::Normal) => {
                    Some(asked.max(*since) + WAIT_FOR_LEADER)
                }
                (State::Lost { since, .. }, Patience::Impatient) => Some(*since + WAIT_FOR_LEADER),
                (State::Lost { since, .. }, Patience::UpTo(span)) => Some(asked.max(*since) + span),
            };
            tokio::select! {
                _ = state.changed() => {}
                () = async { tokio::time::sleep_until(deadline.unwrap_or(asked)).await }, if deadline.is_some() => {
                    return Error::unavailable(
                        "the node has no leader in reach: the cluster lacks a quorum, or this node is cut off from it",
                    );
                }
            }
        }
    }

    /// Opens a link's queue with the holdings and all the asks that stand.
    fn replay(
        &self,
        leader: Member,
        outbox: mpsc::Sender<Up>,
        holdings: impl FnOnce() -> Option<Up>,
    ) {
        let mut table = self.table.lock();
        let asks = table.asks.iter_mut().map(|(&id, standing)| Up::Ask(id, standing.for_sending()));
        let replay: Vec<Up> = holdings().into_iter().chain(asks).chain([Up::Replayed]).collect();
        (table.outbox, table.protocol) = (Some(outbox), leader.protocol);
        replay.into_iter().for_each(|message| table.send(message));
        self.state.send_replace(State::Linked(leader));
    }

    fn lost(&self, last_heard: Instant) {
        self.table.lock().outbox = None;
        if let Some(leader) = self.leader() {
            self.state.send_replace(State::Lost { since: last_heard, leader: Some(leader.id) });
        }
    }

    fn answered(&self, id: RequestId, reply: Reply) {
        let mut table = self.table.lock();
        let Some(standing) = table.asks.get_mut(&id) else {
            // An amendment that crossed the ask's final answer has made it stand again.
            if !reply.answer.is_final() {
                table.send(Up::Withdraw(id));
            }
            return;
        };
        standing.ask.note(&reply.answer);
        standing.in_touch = Some(Instant::now());
        let ended = reply.answer.is_final();
        standing.reply.send_replace(Some(reply));
        if ended {
            table.asks.remove(&id);
        }
    }
}

impl Standing {
    fn for_sending(&mut self) -> Ask {
        let ask = self
            .in_touch
            .map_or_else(|| self.ask.clone(), |since| self.ask.replayed(since.elapsed()));
        self.in_touch.get_or_insert_with(Instant::now);
        ask
    }
}

impl State {
    fn leader(&self) -> Option<&Member> {
        match self {
            State::Linked(leader) => Some(leader),
            State::Lost { .. } | State::Hindered(_) => None,
        }
    }
}

impl Table {
    fn send(&mut self, message: Up) {
        let Some(message) = message.in_protocol(self.protocol) else { return };
        if self.outbox.as_ref().is_some_and(|outbox| outbox.try_send(message).is_err()) {
            self.outbox = None;
        }
    }
}

/// For an answer that does not fit its ask, which only a fault in the leader could cause.
pub fn unexpected(answer: &Answer) -> Error {
    Error::unavailable(format!(
        "the leader gave an answer that does not fit: {:?}",
        std::mem::discriminant(answer)
    ))
}
