//! The leader's live state: who is up, who holds what, who compiles and who waits.
//!
//! None of it is in the log. It lasts for one tenure, and the nodes replay it to the next leader.
//! Each method takes an event and a [`Step`], into which it writes what should be done.

mod asks;
mod choice;
mod copies;
mod custody;
mod group;
mod hits;
mod holdings;
mod leases;
mod meetings;
mod overview;
mod recalls;
mod retention;
mod roster;
mod sources;
mod spread;
mod step;
mod voters;

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroUsize;
use std::time::Duration;

pub use step::{Effect, Step};
pub use voters::Reseating;

use self::asks::Standing;
use self::copies::{Copies, Urgency};
use self::hits::Hits;
use self::holdings::Holdings;
use self::leases::{Ending, Leases};
use self::meetings::Meetings;
use self::recalls::Recalls;
use self::retention::Retention;
use self::roster::{Roster, Seat};
use self::sources::Sources;
use crate::catalog::{BucketCommand, Change, Command, Outcome, Turnover};
use crate::contacts::Contacts;
use crate::uplink::{Answer, Ask, Down, Up};
use crate::why::Casebook;
use crate::{Error, Key, Member, NodeId, RequestId, Result, Slot, Ticket, Time};

/// How often [`Leader::tick`] should be called.
pub const TICK: Duration = Duration::from_millis(200);

/// How long a new leader waits for the nodes that were up, before it calls anything missing.
const GRACE: Duration = Duration::from_secs(3);
/// Its predecessor has most likely died, and is back at once if it has not.
const GRACE_FOR_PREDECESSOR: Duration = Duration::from_millis(300);

const CASES: NonZeroUsize = NonZeroUsize::new(2048).unwrap();

/// What a node knows when it becomes the leader.
pub struct Succession {
    pub me: NodeId,
    pub predecessor: Option<NodeId>,
    pub contacts: Contacts,
    pub voters: BTreeSet<NodeId>,
    /// A node that stays away for this long is forgotten, unless it votes.
    pub forget_after: Duration,
    /// An entry that goes unused for this long is removed, unless it is pinned.
    pub time_to_live: Option<Duration>,
}

pub struct Leader {
    me: NodeId,
    began: Time,
    roster: Roster,
    holdings: Holdings,
    copies: Copies,
    sources: Sources,
    leases: Leases,
    meetings: Meetings,
    retention: Retention,
    recalls: Recalls,
    hits: Hits,
    casebook: Casebook,
    /// Why the bucket does not follow the catalog.
    bucket_problem: Option<String>,
    standing: BTreeMap<Ticket, Standing>,
    /// The nodes whose replay is awaited, each until when.
    expected: BTreeMap<NodeId, Time>,
    /// Asks that cannot be answered while any node is expected, or the bucket is being asked.
    deferred: BTreeMap<Ticket, Ask>,
    upgrading: bool,
}

impl Leader {
    pub fn new(succession: Succession, step: &Step) -> Leader {
        let Succession { me, predecessor, contacts, voters, forget_after, time_to_live } =
            succession;
        let roster = Roster::new(&contacts, voters, forget_after, step.now);
        let were_up = contacts.iter().filter(|contact| contact.up).map(|contact| contact.member.id);
        let expected = were_up.chain([me]).map(|node| {
            let succeeded = Some(node) == predecessor && node != me;
            (node, step.now + if succeeded { GRACE_FOR_PREDECESSOR } else { GRACE })
        });
        Leader {
            me,
            began: step.now,
            expected: expected.collect(),
            retention: Retention::new(time_to_live, &roster, step),
            recalls: Recalls::default(),
            hits: Hits::new(step.now),
            casebook: Casebook::new(CASES),
            bucket_problem: None,
            roster,
            holdings: Holdings::default(),
            copies: Copies::default(),
            sources: Sources::default(),
            leases: Leases::default(),
            meetings: Meetings::new(step),
            standing: BTreeMap::new(),
            deferred: BTreeMap::new(),
            upgrading: false,
        }
    }

    /// A node has opened an uplink, in place of any earlier one.
    pub fn connected(&mut self, member: Member, step: &mut Step) -> Result<()> {
        let (node, speaks, needed) = (member.id, member.protocol, step.catalog.protocol());
        if speaks < needed {
            return Err(Error::FailedPrecondition(format!(
                "the cluster has moved on to protocol {needed}, and this node speaks {speaks}: upgrade it"
            )));
        }
        self.disconnected(node, step);
        self.roster.connect(member)?;
        // Even the predecessor gets the whole grace, once it has shown that it lives.
        self.expected.entry(node).and_modify(|until| *until = self.began + GRACE);
        step.send(node, Down::Pong);
        Ok(())
    }

    pub fn disconnected(&mut self, node: NodeId, step: &mut Step) {
        self.roster.disconnect(node, step.now);
        let [first, last] = [0, u8::MAX].map(|byte| Ticket { node, id: RequestId([byte; 16]) });
        let standing = self.standing.range(first..=last).map(|(&ticket, _)| ticket);
        let deferred = self.deferred.range(first..=last).map(|(&ticket, _)| ticket);
        // In this order, so that a lease never passes to a waiter on the same lost node.
        let mut tickets: Vec<Ticket> = standing.chain(deferred).collect();
        tickets.sort_by_key(|&ticket| self.leases.is_holder(ticket, self.standing.get(&ticket)));
        for ticket in tickets {
            self.withdraw(ticket, Ending::NodeLost, step);
        }
        self.copies.node_lost(node);
        self.retention.away_with(node, self.holdings.of(node));
        for slot in self.holdings.of(node).clone() {
            self.lose(node, slot);
        }
        self.settle(step);
    }

    pub fn received(&mut self, node: NodeId, message: Up, step: &mut Step) {
        match message {
            Up::Ask(id, ask) => self.ask(Ticket { node, id }, ask, step),
            Up::Withdraw(id) => self.withdraw(Ticket { node, id }, Ending::Died, step),
            Up::Release(id) => self.withdraw(Ticket { node, id }, Ending::Released, step),
            Up::Holdings { gained, lost } => {
                let known = |slot: &Slot| step.catalog.blobs().blob(*slot).is_some();
                lost.iter().filter(known).for_each(|slot| self.lose(node, slot));
                gained.iter().filter(known).for_each(|slot| self.gain(node, slot, Urgency::Repair));
            }
            Up::Replayed => {
                self.roster.ready(node, step);
                self.retention.replayed(node);
                self.copies.reconsider();
                self.expected.remove(&node);
                self.retry_deferred(step);
            }
            Up::Hits(hits) => {
                self.hits.add(&hits, step);
                self.retention.used(hits.into_iter().map(|(uid, _)| uid).collect(), step);
            }
            Up::Cases(cases) => self.casebook.file(cases),
            Up::Progress(id, pace) => self.progressed(Ticket { node, id }, pace, step),
            Up::Used(uids) => self.retention.used(uids, step),
            Up::BucketFailed(why) => self.recalls.failed(why),
            Up::Ping { room, lookups } => {
                if self.roster.pinged(node, room, lookups, step) {
                    self.copies.reconsider();
                }
                step.send(node, Down::Pong);
            }
            Up::CopyFailed(digest) => {
                step.catalog
                    .blobs()
                    .slot(digest)
                    .into_iter()
                    .for_each(|slot| self.copies.failed(node, slot));
            }
        }
        self.settle(step);
    }

    /// A change has just been applied to the step's catalog.
    pub fn applied(
        &mut self,
        change: &Change,
        outcome: Outcome,
        turnover: &Turnover,
        step: &mut Step,
    ) {
        for &(_, slot) in &turnover.dropped {
            self.holdings.forget(slot);
            self.copies.forget(slot);
            self.retention.settled(slot);
        }
        let catalog = step.catalog;
        let added = turnover.added.iter().filter_map(|&digest| catalog.blobs().slot(digest));
        added.for_each(|slot| self.retention.unheld(slot));
        match (&change.command, outcome) {
            (Command::Put { entry: put, .. }, Outcome::Created(uid) | Outcome::Taken(uid)) => {
                if let Some(entry) = catalog.entries().get(uid) {
                    if let Some(origin) = change.ticket.filter(|_| put.uid == uid) {
                        self.credit(origin.node, entry, step);
                    }
                    self.leases.filled(&entry.key, uid, step);
                }
            }
            (Command::Pin { key, pinned: false }, _) => {
                let entries = catalog.entries().rivals(key);
                entries
                    .flat_map(|entry| catalog.blobs().slots_of(entry))
                    .for_each(|slot| self.note_if_unheld(slot));
            }
            (Command::Bucket(BucketCommand::Lost(digest)), _) => {
                catalog
                    .blobs()
                    .slot(*digest)
                    .into_iter()
                    .for_each(|slot| self.note_if_unheld(slot));
            }
            (Command::Bucket(BucketCommand::Attach(_)), _) => {
                catalog.blobs().iter().for_each(|(slot, _)| self.note_if_unheld(slot));
            }
            (Command::Close(round), _) => self.meetings.progressed(round.id(), step),
            (Command::End { round, .. }, _) => self.meetings.progressed(*round, step),
            (Command::Upgrade(_), _) => self.upgrading = false,
            _ => {}
        }
        if let Some(ticket) = change.ticket {
            step.answer(ticket, Answer::Changed(outcome));
        }
        self.settle(step);
    }

    /// The bucket has been asked for this key, and what it had is in the catalog.
    pub fn recalled(&mut self, key: Key, result: Result<(), String>, step: &mut Step) {
        let waiters = self.recalls.finish(key, result, step.now);
        self.retry(waiters, step);
        self.settle(step);
    }

    /// The bucket has followed the catalog, or could not.
    pub fn followed(&mut self, result: Result<(), String>) {
        self.bucket_problem = result.err();
    }

    /// Raft has committed a new set of voters.
    pub fn voters_changed(&mut self, voters: BTreeSet<NodeId>, step: &mut Step) {
        self.roster.set_voters(voters);
        self.roster.announce(step);
    }

    /// The next change that the voters need, if any.
    pub fn reseating(&self, now: Time) -> Option<Reseating> {
        voters::plan(self.me, &self.roster, now).filter(|_| !self.in_grace())
    }

    /// The nodes that are known but not connected, which may have gone on to a newer epoch.
    pub fn absentees(&self) -> impl Iterator<Item = &Member> {
        self.roster.seats().filter(|seat| !seat.is_up()).map(|seat| &seat.member)
    }

    pub fn tick(&mut self, step: &mut Step) {
        if self.in_grace() {
            self.expected.retain(|_, until| *until > step.now);
            self.retry_deferred(step);
        }
        self.roster.forget_absentees(step.now);
        self.roster.announce(step);
        self.holdings.announce_spares(step);
        self.meetings.tick(step);
        let impatient = self.recalls.tick(step);
        self.retry(impatient, step);
        if !self.in_grace() {
            self.retention.tick(&self.roster, step);
            self.hits.tick(step);
            self.copies.tick(&self.roster, &self.holdings, step);
            self.dismiss_leavers(step);
            self.upgrade(step);
            self.do_without_bucket(step);
        }
        self.settle(step);
    }

    fn in_grace(&self) -> bool {
        !self.expected.is_empty()
    }

    fn upgrade(&mut self, step: &mut Step) {
        let spoken = self.roster.seats().map(|seat| seat.member.protocol).min();
        if let Some(protocol) = spoken.filter(|&spoken| spoken > step.catalog.protocol())
            && !std::mem::replace(&mut self.upgrading, true)
        {
            step.propose(None, Command::Upgrade(protocol));
        }
    }

    /// A leader that has no bucket lets the cluster's go only if no node has it, since that drops
    /// the tombstones.
    fn do_without_bucket(&mut self, step: &mut Step) {
        let lacks = |seat: &Seat| !seat.member.has_bucket;
        if step.catalog.backlog().url().is_none() || !self.roster.seat(self.me).is_some_and(lacks) {
            return;
        }
        self.recalls
            .failed(format!("the leader, {:?}, has no --object-store", self.roster.name(self.me)));
        if self.roster.seats().all(lacks) {
            step.propose(None, Command::Bucket(BucketCommand::Attach(None)));
        }
    }

    /// Ends every step: starts the copies that it made possible, and drops the asks that it ended.
    fn settle(&mut self, step: &mut Step) {
        self.copies.advance(self.in_grace(), &self.roster, &self.holdings, step);
        for ticket in step.take_ended() {
            self.standing.remove(&ticket);
        }
    }
}
