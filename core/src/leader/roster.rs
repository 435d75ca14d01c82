//! Who is in the cluster, who is up, and whom each node is told about.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::Step;
use crate::contacts::{Contact, Contacts};
use crate::uplink::{Down, Lookups};
use crate::{Error, Member, NodeId, Result, Time, limits};

/// A voter may lead next, so it hears of every node. A mirror hears of the voters and of this
/// many others: enough to find survivors, without a list of all for each of all.
const NEIGHBOURS: usize = 32;

pub(super) struct Seat {
    pub member: Member,
    presence: Presence,
    /// Free bytes in its store, as last reported.
    pub room: u64,
    pub lookups: Lookups,
    /// The cluster's lookups when it was last told of them. `None` until its first ping.
    told_lookups: Option<Lookups>,
    /// The list of contacts that it was last sent, as (node, start, up, voter).
    told: Vec<(NodeId, u64, bool, bool)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Presence {
    /// Connected, and catching up.
    Joining,
    Ready,
    Leaving,
    Away {
        since: Time,
    },
}

impl Seat {
    fn new(member: Member, presence: Presence) -> Seat {
        Seat {
            member,
            presence,
            room: 0,
            lookups: Lookups::default(),
            told_lookups: None,
            told: Vec::new(),
        }
    }

    pub fn is_up(&self) -> bool {
        !matches!(self.presence, Presence::Away { .. })
    }

    pub fn is_leaving(&self) -> bool {
        self.presence == Presence::Leaving
    }

    /// Whether it can be given a vote or a copy.
    pub fn is_staying(&self) -> bool {
        self.presence == Presence::Ready
    }
}

pub(super) struct Roster {
    seats: BTreeMap<NodeId, Seat>,
    voters: BTreeSet<NodeId>,
    forget_after: Duration,
    opened: Time,
    /// On all nodes, while they were linked to this leader.
    lookups: Lookups,
    /// Whether the nodes have yet to be told of a change.
    news: bool,
}

impl Roster {
    pub fn new(
        known: &Contacts,
        voters: BTreeSet<NodeId>,
        forget_after: Duration,
        now: Time,
    ) -> Roster {
        let seat =
            |member: &Member| (member.id, Seat::new(member.clone(), Presence::Away { since: now }));
        let seats = known.iter().map(|contact| seat(&contact.member)).collect();
        Roster {
            seats,
            voters,
            forget_after,
            opened: now,
            lookups: Lookups::default(),
            news: false,
        }
    }

    pub fn seat(&self, node: NodeId) -> Option<&Seat> {
        self.seats.get(&node)
    }

    pub fn seats(&self) -> impl Iterator<Item = &Seat> {
        self.seats.values()
    }

    pub fn staying(&self) -> impl Iterator<Item = &Seat> {
        self.seats().filter(|seat| seat.is_staying())
    }

    pub fn voters(&self) -> &BTreeSet<NodeId> {
        &self.voters
    }

    pub fn is_up(&self, node: NodeId) -> bool {
        self.seat(node).is_some_and(Seat::is_up)
    }

    pub fn is_staying(&self, node: NodeId) -> bool {
        self.seat(node).is_some_and(Seat::is_staying)
    }

    pub fn name(&self, node: NodeId) -> String {
        self.seat(node).map_or_else(|| node.to_string(), |seat| seat.member.name.clone())
    }

    /// Whether a node should not be counted on again: it is stopping, it has been away for
    /// `patience`, or its host has come back as another node.
    pub fn is_gone(&self, node: NodeId, patience: Duration, now: Time) -> bool {
        let Some(seat) = self.seat(node) else { return now.since(self.opened) >= patience };
        match seat.presence {
            Presence::Joining | Presence::Ready => false,
            Presence::Leaving => true,
            Presence::Away { since } => {
                now.since(since) >= patience
                    || self.staying().any(|other| other.member.name == seat.member.name)
            }
        }
    }

    /// Whether a node that is not linked may yet come back with what it held.
    pub fn may_return(&self, node: NodeId, now: Time) -> bool {
        self.seat(node).is_some() && !self.is_gone(node, self.forget_after, now)
    }

    pub fn connect(&mut self, member: Member) -> Result<()> {
        if self.seats.len() >= limits::NODES && !self.seats.contains_key(&member.id) {
            let why = format!("the cluster is at its limit of {} nodes", limits::NODES);
            return Err(Error::ResourceExhausted(why));
        }
        self.seats.insert(member.id, Seat::new(member, Presence::Joining));
        self.news = true;
        Ok(())
    }

    pub fn ready(&mut self, node: NodeId, step: &mut Step) {
        self.set(node, Presence::Ready, |was| was == Presence::Joining);
        self.tell(node, step);
    }

    pub fn leave(&mut self, node: NodeId) {
        self.set(node, Presence::Leaving, |_| true);
    }

    pub fn disconnect(&mut self, node: NodeId, now: Time) {
        self.set(node, Presence::Away { since: now }, |was| !matches!(was, Presence::Away { .. }));
    }

    /// Returns whether the node has more room than before.
    pub fn pinged(&mut self, node: NodeId, room: u64, lookups: Lookups, step: &mut Step) -> bool {
        let Some(seat) = self.seats.get_mut(&node) else { return false };
        let before = std::mem::replace(&mut seat.lookups, lookups);
        // What a first ping counts may have been told to an earlier leader.
        if let Some(told) = seat.told_lookups {
            self.lookups += lookups.since(before);
            if self.lookups != told && seat.member.protocol >= 2 {
                step.send(node, Down::Counted(self.lookups.since(told)));
            }
        }
        seat.told_lookups = Some(self.lookups);
        std::mem::replace(&mut seat.room, room) < room
    }

    pub fn set_voters(&mut self, voters: BTreeSet<NodeId>) {
        self.voters = voters;
        self.news = true;
    }

    pub fn forget_absentees(&mut self, now: Time) {
        let names_up: BTreeSet<&str> =
            self.staying().map(|seat| seat.member.name.as_str()).collect();
        let forgotten: Vec<NodeId> = self
            .seats()
            .filter(|seat| match seat.presence {
                Presence::Away { since } => {
                    now.since(since) >= self.forget_after
                        || names_up.contains(seat.member.name.as_str())
                }
                _ => false,
            })
            .map(|seat| seat.member.id)
            .filter(|node| !self.voters.contains(node))
            .collect();
        for node in forgotten {
            self.seats.remove(&node);
            self.news = true;
        }
    }

    /// Sends each node its list of contacts, where that has changed.
    pub fn announce(&mut self, step: &mut Step) {
        if std::mem::take(&mut self.news) {
            let up: Vec<NodeId> =
                self.seats().filter(|seat| seat.is_up()).map(|seat| seat.member.id).collect();
            up.into_iter().for_each(|node| self.tell(node, step));
        }
    }

    fn tell(&mut self, node: NodeId, step: &mut Step) {
        let reach = if self.voters.contains(&node) { usize::MAX } else { NEIGHBOURS };
        let ring = self.seats.range(node..).chain(self.seats.range(..node)).map(|(_, seat)| seat);
        let mirrors = ring.filter(|seat| !self.voters.contains(&seat.member.id)).take(reach);
        let listed: Vec<&Seat> =
            self.voters.iter().filter_map(|&voter| self.seat(voter)).chain(mirrors).collect();
        let summary = |seat: &&Seat| {
            (seat.member.id, seat.member.start, seat.is_up(), self.voters.contains(&seat.member.id))
        };
        let told: Vec<_> = listed.iter().map(summary).collect();
        if self.seat(node).is_some_and(|seat| seat.told != told) {
            step.send(
                node,
                Down::Contacts(listed.into_iter().map(|seat| self.contact(seat)).collect()),
            );
            self.seats.entry(node).and_modify(|seat| seat.told = told);
        }
    }

    pub fn contact(&self, seat: &Seat) -> Contact {
        Contact {
            member: seat.member.clone(),
            up: seat.is_up(),
            voter: self.voters.contains(&seat.member.id),
        }
    }

    fn set(&mut self, node: NodeId, presence: Presence, applies: impl Fn(Presence) -> bool) {
        if let Some(seat) = self.seats.get_mut(&node).filter(|seat| applies(seat.presence)) {
            seat.presence = presence;
            self.news = true;
        }
    }
}
