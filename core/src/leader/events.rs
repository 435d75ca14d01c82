//! The events that the leader is told of, and the parts that each one goes to.

use std::collections::BTreeSet;
use std::time::Duration;

use super::leases::Withdrawal;
use super::placement::Urgency;
use super::roster::NodeState;
use super::state::{GRACE, Leader, Standing};
use super::step::Step;
use super::upgrade;
use super::voters::{self, VoterChange};
use crate::catalog::{BlobChanges, BucketCommand, Change, Command, Outcome};
use crate::sharing::Wishes;
use crate::uplink::{Answer, Down, Up};
use crate::{AskId, BlobId, Key, Member, NodeId, RequestId, Result, Time, Uid};

/// How often [`Leader::tick`] should be called.
pub const TICK: Duration = Duration::from_millis(200);
const MOST_HOLDERS: usize = 3;

impl Leader {
    /// A node has opened an uplink, in place of any earlier one.
    pub fn connected(&mut self, member: Member, step: &mut Step) -> Result<()> {
        let node = member.id;
        upgrade::admit(&member, step.catalog)?;
        self.disconnected(node, step);
        self.roster.connect(member, step.now)?;
        // Even the predecessor gets the whole grace, once it has shown that it lives.
        self.expected.entry(node).and_modify(|until| *until = self.began + GRACE);
        self.pong(node, step);
        Ok(())
    }

    pub fn disconnected(&mut self, node: NodeId, step: &mut Step) {
        self.roster.disconnect(node, step.now);
        let [first, last] = [0, u8::MAX].map(|byte| AskId { node, id: RequestId([byte; 16]) });
        let standing = self.standing.range(first..=last).map(|(&ask_id, _)| ask_id);
        let deferred = self.deferred.range(first..=last).map(|(&ask_id, _)| ask_id);
        // Holders of leases go last, so that a lease never passes to a waiter on the same lost node.
        let mut ask_ids: Vec<AskId> = standing.chain(deferred).collect();
        ask_ids.sort_by_key(|&ask_id| match self.standing.get(&ask_id) {
            Some(Standing::Claim(name)) => self.leases.is_holder(name, ask_id),
            _ => false,
        });
        for ask_id in ask_ids {
            self.withdraw(ask_id, Withdrawal::NodeLost, step);
        }
        self.copies.node_lost(node);
        self.retention.away_with(node, self.holdings.of(node));
        for blob_id in self.holdings.of(node).clone() {
            self.lose(node, blob_id, step);
        }
        self.roles.node_lost(node);
        self.end_step(step);
    }

    pub fn received(&mut self, node: NodeId, message: Up, step: &mut Step) {
        match message {
            Up::Ask(id, ask) => self.ask(AskId { node, id }, ask, step),
            Up::Withdraw(id) => self.withdraw(AskId { node, id }, Withdrawal::Died, step),
            Up::Release(id) => self.withdraw(AskId { node, id }, Withdrawal::Released, step),
            Up::Stalled(id) => self.withdraw(AskId { node, id }, Withdrawal::Stalled, step),
            Up::Holdings { gained, lost } => {
                let known = |id: &BlobId| step.catalog.blobs().blob(*id).is_some();
                lost.iter().filter(known).for_each(|id| self.lose(node, id, step));
                gained
                    .iter()
                    .filter(known)
                    .for_each(|id| self.gain(node, id, Urgency::Repair, step));
            }
            Up::Replayed => {
                self.roster.ready(node, step);
                self.retention.replayed(node);
                self.copies.node_joined();
                self.expected.remove(&node);
                self.retry_deferred(step);
            }
            Up::Hits(hits) => {
                self.hits.add(&hits, step);
                self.retention.used(hits.into_iter().map(|(uid, _)| uid).collect(), step);
            }
            Up::Lookups(more) => self.recorder.count(more),
            Up::Run(report) => self.recorder.file(*report, step),
            Up::Misses(reports) => self.recent_misses.file(reports),
            Up::Progress(id, pace) => self.progressed(AskId { node, id }, pace, step),
            Up::BucketFailed(why) => {
                self.roster.set_bucket_trouble(node, Some(why));
                self.bucket_lookups.probe(step);
            }
            Up::BucketReadable => self.roster.set_bucket_trouble(node, None),
            Up::Prices { room, prices } => {
                if self.roster.note_prices(node, room, prices) {
                    self.copies.reconsider();
                }
            }
            Up::Ping { room, lookups } => {
                if self.roster.pinged(node, room, lookups, step.now) {
                    self.copies.reconsider();
                }
                self.pong(node, step);
            }
            Up::Health(health) => {
                if self.roster.note_health(node, health, step.now) {
                    self.copies.reconsider();
                }
            }
            Up::CopyFailed(digest) => {
                if let Some(blob_id) = step.catalog.blobs().id_of(digest) {
                    self.copies.failed(node, blob_id);
                }
            }
        }
        self.end_step(step);
    }

    /// A change has just been applied to the step's catalog.
    pub fn applied(
        &mut self,
        change: &Change,
        outcome: Outcome,
        blob_changes: &BlobChanges,
        step: &mut Step,
    ) {
        blob_changes.dropped.iter().for_each(|&(_, blob_id)| self.forget(blob_id));
        self.upgrade.applied(change);
        self.recorder.applied(change, step);
        let catalog = step.catalog;
        let added = blob_changes.added.iter().filter_map(|&digest| catalog.blobs().id_of(digest));
        added.for_each(|blob_id| self.retention.unheld(blob_id));
        match (&change.command, outcome) {
            (Command::Put { entry: put, .. }, Outcome::Created(uid) | Outcome::Taken(uid)) => {
                if let Some(entry) = catalog.entries().get(uid) {
                    if let Some(origin) = change.ask_id.filter(|_| put.uid == uid) {
                        self.credit(origin.node, entry, step);
                    }
                    self.leases.filled(&entry.key, uid, step);
                }
            }
            (Command::Count(hits), _) => self.revalued(hits.iter().map(|&(uid, _)| uid), step),
            (Command::Touch(uids), _) => self.revalued(uids.iter().copied(), step),
            (Command::Pin { key, pinned: true }, _) => {
                self.revalued(catalog.entries().rivals(key).map(|entry| entry.uid), step);
            }
            (Command::Pin { key, pinned: false }, _) => {
                let entries = catalog.entries().rivals(key);
                let blob_ids = entries.flat_map(|entry| catalog.blobs().ids_of(entry));
                blob_ids.for_each(|blob_id| self.note_if_unheld(blob_id));
            }
            (Command::Bucket(BucketCommand::Lost(digest)), _) => self.unsaved(&[*digest], step),
            (Command::Bucket(BucketCommand::Missing { blobs, .. }), _) => self.unsaved(blobs, step),
            (Command::Bucket(BucketCommand::Attach(_)), _) => {
                catalog.blobs().iter().for_each(|(blob_id, _)| self.note_if_unheld(blob_id));
            }
            (Command::Close(round), _) => self.meetings.progressed(round.id(), step),
            (Command::End { round, .. }, _) => self.meetings.progressed(*round, step),
            _ => {}
        }
        if let Some(ask_id) = change.ask_id {
            step.answer(ask_id, Answer::Changed(outcome));
        }
        self.end_step(step);
    }

    /// The bucket has been asked for this key, and what it had is in the catalog.
    pub fn looked_in_bucket(&mut self, key: Key, result: Result<(), String>, step: &mut Step) {
        let waiters = self.bucket_lookups.finish(key, result, step.now);
        self.retry(waiters, step);
        self.end_step(step);
    }

    /// The bucket has followed the catalog, or could not.
    pub fn followed(&mut self, result: Result<(), String>) {
        self.bucket_problem = result.err();
    }

    /// Proposes the hits, uses and runs that would otherwise wait their turn, and be lost with this leader.
    pub fn record_hits(&mut self, step: &mut Step) {
        self.retention.record_uses(step);
        self.hits.record(step);
        self.recorder.record(step);
    }

    /// Call this with each tick. `wishes` are those of the leader's own teams file.
    pub fn divide(&mut self, wishes: &Wishes, step: &mut Step) {
        self.division.tick(wishes, &self.roster, step);
    }

    /// Raft has committed a new set of voters.
    pub fn voters_changed(&mut self, voters: BTreeSet<NodeId>, step: &mut Step) {
        self.roster.set_voters(voters);
        self.roster.announce(step);
    }

    /// The next change that the voters need, if any.
    pub fn next_voter_change(&self, now: Time) -> Option<VoterChange> {
        voters::plan(self.me, &self.roster, now).filter(|_| !self.in_grace())
    }

    /// A change of the voters has begun, or has ended one way or the other.
    pub fn set_changing_voters(&mut self, under_way: bool) {
        self.changing_voters = under_way;
    }

    /// The process that is linked under this id.
    pub fn linked(&self, node: NodeId) -> Option<&Member> {
        self.roster.get(node).filter(|known| known.is_up()).map(|known| &known.member)
    }

    /// A few nodes that hold a blob, the likeliest to get it into the bucket first.
    pub fn holders(&self, blob_id: BlobId) -> Vec<Member> {
        let holders = self.holdings.holders(blob_id).iter();
        let mut holders = Vec::from_iter(holders.filter_map(|&node| self.roster.get(node)));
        holders.sort_by_key(|it| (it.bucket_trouble.is_some(), it.is_leaving(), !it.member.stable));
        holders.into_iter().take(MOST_HOLDERS).map(|state| state.member.clone()).collect()
    }

    /// The entries that this cluster has not used for their time to live. With a bucket, another
    /// cluster's use may still keep them.
    pub fn overdue(&mut self, step: &Step) -> Vec<(Time, Uid)> {
        if self.in_grace() { Vec::new() } else { self.retention.overdue(step) }
    }

    /// The nodes that are known but not connected, which may have gone on to a newer epoch.
    pub fn absentees(&self) -> impl Iterator<Item = &Member> {
        self.roster.nodes().filter(|known| !known.is_up()).map(|known| &known.member)
    }

    pub fn tick(&mut self, step: &mut Step) {
        if self.in_grace() {
            self.expected.retain(|_, until| *until > step.now);
            self.retry_deferred(step);
        }
        self.roster.forget_absentees(step.now);
        self.roster.announce(step);
        self.roles.tell_all(&self.roster, &self.holdings, step);
        self.meetings.tick(step);
        self.recorder.tick(step);
        let impatient = self.bucket_lookups.tick(step);
        self.retry(impatient, step);
        if !self.in_grace() {
            self.retention.tick(&self.roster, step);
            self.hits.tick(step);
            let (copies, mut layout) = self.copier();
            copies.tick(&mut layout, step);
            self.dismiss_leavers(step);
            self.upgrade.tick(&self.roster, step);
            self.do_without_bucket(step);
        }
        self.end_step(step);
    }

    fn pong(&self, node: NodeId, step: &mut Step) {
        step.send(node, Down::Pong);
        if self.roster.get(node).is_some_and(|known| known.member.protocol >= 3) {
            step.send(node, Down::Age(step.catalog.age(step.now)));
        }
    }

    /// Handles a leader without `--object-store` in a cluster that has a bucket. Detaching the
    /// bucket drops the tombstones, so that happens only once no node has the flag.
    fn do_without_bucket(&mut self, step: &mut Step) {
        let lacks = |known: &NodeState| !known.member.has_bucket;
        if step.catalog.backlog().url().is_none() || !self.roster.get(self.me).is_some_and(lacks) {
            return;
        }
        self.bucket_lookups
            .failed(format!("the leader, {:?}, has no --object-store", self.roster.name(self.me)));
        if self.roster.nodes().all(lacks) {
            step.propose(None, Command::Bucket(BucketCommand::Attach(None)));
        }
    }

    /// Ends every step: starts the copies that it made possible, and drops the asks that it ended.
    fn end_step(&mut self, step: &mut Step) {
        let in_grace = self.in_grace();
        let (copies, mut layout) = self.copier();
        copies.advance(in_grace, &mut layout, step);
        self.allow_evictions(step);
        for ask_id in step.take_ended() {
            self.standing.remove(&ask_id);
        }
    }
}
