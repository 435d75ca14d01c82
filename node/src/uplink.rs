//! This node's line to the leader, and the asks that stand on it.
//!
//! Callers do not see leaders come and go: an ask is sent again to each, until it is answered.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc, watch};
use tokio::time::{sleep_until, timeout};
use tpucache_core::catalog::{Command, Outcome};
use tpucache_core::node::asks::{Asks, MOST_ASKS};
use tpucache_core::node::link::{HeardAge, LinkState, Patience};
use tpucache_core::uplink::{Answer, Ask, Up};
use tpucache_core::{Error, Member, NodeId, RequestId, Result, Time};

use crate::health::Health;
use crate::replica::Replica;
use crate::seams::clock::instant;
use crate::seams::random;
use crate::tasks::until;

/// Messages that may wait for one link. It is cut off rather than let them grow further.
pub const QUEUE: usize = 3 * MOST_ASKS;
/// Bounds a call even while leaders keep coming and going.
const ANSWER_WITHIN: Duration = Duration::from_secs(9);
const CONSULT_WITHIN: Duration = Duration::from_secs(1);

pub struct Uplink {
    table: Mutex<Table>,
    state: watch::Sender<LinkState>,
    age: Mutex<HeardAge>,
    left_epoch: Notify,
    replica: Arc<Replica>,
    health: Health,
}

#[derive(Default)]
struct Table {
    /// Only the latest answer to an ask matters, so each has a watch.
    asks: Asks<watch::Sender<Option<Reply>>>,
    /// With the protocol version that the leader speaks.
    outbox: Option<(mpsc::Sender<Up>, u32)>,
}

#[derive(Clone)]
pub struct Reply {
    /// A replica that has come this far reflects the answer.
    pub index: u64,
    pub answer: Answer,
}

/// What the node knows of its leader.
impl Uplink {
    pub fn new(replica: Arc<Replica>, health: Health) -> Uplink {
        let state = watch::Sender::new(LinkState::new(instant()));
        Uplink {
            table: Mutex::default(),
            state,
            age: Mutex::default(),
            left_epoch: Notify::new(),
            replica,
            health,
        }
    }

    /// The leader, once the replica has caught up with it.
    pub fn leader(&self) -> Option<Member> {
        self.state.borrow().leader().cloned()
    }

    pub fn has_leader(&self) -> bool {
        self.state.borrow().leader().is_some()
    }

    pub fn last_leader(&self) -> Option<NodeId> {
        self.state.borrow().last_leader()
    }

    pub fn leaderless_for(&self) -> Duration {
        self.state.borrow().leaderless_for(instant())
    }

    pub async fn leaderless(&self) {
        until(&self.state, |state| state.leader().is_none().then_some(())).await;
    }

    /// Fails as an ask would if there is no leader, before work is spent that would need one.
    pub async fn require_leader(&self, patience: Patience) -> Result<()> {
        tokio::select! {
            biased;
            () = until(&self.state, |state| state.leader().map(drop)) => Ok(()),
            error = self.patience_runs_out(patience, instant()) => Err(error),
        }
    }

    pub async fn wait_for_leader(&self, limit: Duration) -> bool {
        timeout(limit, until(&self.state, |state| state.leader().map(drop))).await.is_ok()
    }

    /// How long the cluster has been led. `is_led` is whether that still goes on.
    pub fn cluster_age(&self, is_led: bool) -> Time {
        let heard = *self.age.lock();
        heard.age(&self.replica.read(), is_led, instant())
    }

    pub fn heard_cluster_age(&self, age: Time) {
        *self.age.lock() = HeardAge(Some((age, instant())));
    }

    /// What the last epoch's leader has said, of the age or of log indexes, no longer holds.
    pub fn left_epoch(&self) {
        *self.age.lock() = HeardAge(None);
        self.left_epoch.notify_waiters();
    }

    /// Fails every ask at once for as long as the node is unfit to follow a leader.
    pub async fn follow_health(self: Arc<Self>) {
        let mut changes = self.health.changes();
        loop {
            let hindrance = changes.borrow_and_update().hindrance();
            self.state.send_modify(|state| state.hinder(hindrance, instant()));
            changes.changed().await.expect("the uplink owns a sender");
        }
    }

    async fn patience_runs_out(&self, patience: Patience, asked: Instant) -> Error {
        let mut state = self.state.subscribe();
        loop {
            let deadline = match state.borrow_and_update().deadline(patience, asked) {
                Ok(deadline) => deadline,
                Err(hindrance) => return hindrance,
            };
            tokio::select! {
                _ = state.changed() => {}
                () = async { sleep_until(deadline.unwrap_or(asked).into()).await }, if deadline.is_some() => {
                    return Error::unavailable(
                        "the node has no leader in reach: the cluster lacks a quorum, or this node is cut off from it",
                    );
                }
            }
        }
    }
}

/// What the node's parts say to the leader.
impl Uplink {
    /// Sends a message if there is a link. It is composed under the lock, so that what it says
    /// of the store is not overtaken by an older report.
    pub fn tell(&self, compose: impl FnOnce() -> Option<Up>) {
        self.table.lock().send(|_| compose());
    }

    /// Repeats of a change share its answer. Any other ask takes over from an earlier one.
    pub fn ask(&self, id: RequestId, ask: Ask, patience: Patience) -> Result<Pending<'_>> {
        let (mut table, asked) = (self.table.lock(), instant());
        let reply = match table.asks.repeated_by(id, &ask) {
            Some(earlier) => earlier.subscribe(),
            None => {
                let (waiter, reply) = watch::channel(None);
                let message = table.asks.ask(id, ask, waiter, asked)?;
                table.send(|_| Some(message));
                reply
            }
        };
        Ok(Pending { uplink: self, id, reply, patience, asked })
    }

    /// Asks something that has one answer.
    pub async fn query(&self, ask: Ask, patience: Patience) -> Result<Reply> {
        self.query_as(random::request_id(), ask, patience).await
    }

    /// Asks something that a report for people can do without, and so waits for no election.
    pub async fn consult(&self, ask: Ask) -> Option<Answer> {
        let asked = async {
            let Reply { index, answer } = self.query(ask, Patience::NONE).await.ok()?;
            drop(timeout(CONSULT_WITHIN / 2, self.replica.reach(index)).await);
            Some(answer)
        };
        timeout(CONSULT_WITHIN, asked).await.ok()?
    }

    /// Waits until the replica reflects every write that has finished, on any node.
    pub async fn sync(&self, patience: Patience) -> Result<()> {
        self.catch_up(self.query(Ask::Sync, patience).await?.index).await
    }

    /// Commits a change, and returns its outcome and its place in the log.
    pub async fn change(
        &self,
        id: RequestId,
        command: Command,
        patience: Patience,
    ) -> Result<(Outcome, u64)> {
        match self.query_as(id, Ask::Change(command), patience).await? {
            Reply { answer: Answer::Changed(outcome), index } => {
                Ok((outcome.unless_refused()?, index))
            }
            Reply { answer, .. } => Err(unexpected(&answer)),
        }
    }

    /// Commits a change of the node's own, and returns once the replica has it.
    pub async fn commit(&self, command: Command) -> Result<Outcome> {
        let (outcome, index) = self.change(random::request_id(), command, Patience::Normal).await?;
        self.catch_up(index).await.map(|()| outcome)
    }

    /// Waits until the replica has come to the index of a reply.
    pub async fn catch_up(&self, index: u64) -> Result<()> {
        let late = "the node's replica is behind, and did not catch up";
        tokio::select! {
            biased;
            () = self.left_epoch.notified() => Err(Error::unavailable("the cluster has entered a new epoch")),
            reached = in_time(late, self.replica.reach(index)) => reached,
            error = self.patience_runs_out(Patience::Impatient, instant()) => Err(error),
        }
    }

    async fn query_as(&self, id: RequestId, ask: Ask, patience: Patience) -> Result<Reply> {
        in_time("the leader did not answer", self.ask(id, ask, patience)?.next()).await?
    }
}

/// What the session with a leader reports.
impl Uplink {
    /// Opens a link's queue with the holdings and all the asks that stand.
    pub fn linked(
        &self,
        leader: Member,
        outbox: mpsc::Sender<Up>,
        holdings: impl FnOnce() -> Option<Up>,
    ) {
        let mut table = self.table.lock();
        table.outbox = Some((outbox, leader.protocol));
        for message in table.asks.replay(holdings(), instant()) {
            table.send(|_| Some(message));
        }
        self.state.send_modify(|state| state.link(leader));
    }

    pub fn lost(&self, last_heard: Instant) {
        let mut table = self.table.lock();
        table.outbox = None;
        table.asks.unlinked();
        self.state.send_if_modified(|state| state.lose(last_heard));
    }

    pub fn answered(&self, id: RequestId, index: u64, answer: Answer) {
        self.table.lock().send(|asks| {
            asks.answered(id, answer, instant(), |waiter, answer| {
                waiter.send_replace(Some(Reply { index, answer }));
            })
        });
    }
}

impl Table {
    /// Sends the message that comes of a step of the table, if there is a link.
    fn send(&mut self, step: impl FnOnce(&mut Asks<watch::Sender<Option<Reply>>>) -> Option<Up>) {
        if let Some((message, (outbox, protocol))) = step(&mut self.asks).zip(self.outbox.as_ref())
            && message.in_protocol(*protocol).is_some_and(|it| outbox.try_send(it).is_err())
        {
            self.outbox = None;
        }
    }
}

/// A caller's hold on an ask that stands. Dropping it withdraws the ask.
pub struct Pending<'a> {
    uplink: &'a Uplink,
    id: RequestId,
    reply: watch::Receiver<Option<Reply>>,
    patience: Patience,
    asked: Instant,
}

impl Pending<'_> {
    /// The next answer, with a refusal as an error. Safe to cancel.
    pub async fn next(&mut self) -> Result<Reply> {
        tokio::select! {
            biased;
            changed = self.reply.changed() => match changed.ok().and_then(|()| self.reply.borrow_and_update().clone()) {
                Some(Reply { answer: Answer::Refused(error), .. }) => Err(error),
                Some(reply) => Ok(reply),
                None => Err(Error::unavailable("a retry of this request has taken its place")),
            },
            error = self.uplink.patience_runs_out(self.patience, self.asked) => Err(error),
        }
    }

    /// Returns once the leader gives this answer, however long there is none. Safe to cancel.
    pub async fn until(&mut self, answer: &Answer) {
        let given = |reply: &Option<Reply>| reply.as_ref().is_some_and(|it| it.answer == *answer);
        if self.reply.wait_for(given).await.is_err() {
            std::future::pending().await
        }
    }

    /// Changes the ask and sends it again, unless it has ended.
    pub fn amend(&self, change: impl FnOnce(&mut Ask)) {
        self.uplink.table.lock().send(|asks| {
            self.callers(asks)?;
            asks.amend(self.id, change, instant())
        });
    }

    /// Gives a lease back.
    pub fn release(self) {
        self.end(Up::Release(self.id));
    }

    /// Passes a lease on to a waiter.
    pub fn stall(self) {
        self.end(Up::Stalled(self.id));
    }

    fn end(&self, farewell: Up) {
        self.uplink.table.lock().send(|asks| {
            (self.callers(asks)? == 1).then(|| asks.remove(self.id)).map(|()| farewell)
        });
    }

    /// How many wait for this ask, unless it has ended or another has taken its place.
    fn callers(&self, asks: &Asks<watch::Sender<Option<Reply>>>) -> Option<usize> {
        let waiter = asks.waiter(self.id)?;
        let is_ours = waiter.subscribe().same_channel(&self.reply);
        is_ours.then(|| waiter.receiver_count())
    }
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        self.end(Up::Withdraw(self.id));
    }
}

async fn in_time<T>(otherwise: &str, work: impl Future<Output = T>) -> Result<T> {
    let late = |_| Error::unavailable(format!("{otherwise} within {ANSWER_WITHIN:?}"));
    timeout(ANSWER_WITHIN, work).await.map_err(late)
}

/// For an answer that does not fit its ask, which only a fault in the leader could cause.
pub fn unexpected(answer: &Answer) -> Error {
    let kind = std::mem::discriminant(answer);
    Error::unavailable(format!("the leader gave an answer that does not fit: {kind:?}"))
}
