//! Who is in the cluster, who is up, and whom each node is told about.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::step::Step;
use crate::contacts::{Contact, Contacts};
use crate::eviction::Prices;
use crate::uplink::{Down, Health, Lookups};
use crate::{Error, Member, NodeId, Result, Time, limits};

/// A voter may lead next, so it hears of every node. A mirror hears of the voters and of this
/// many others: enough to find survivors, without a list of all for each of all.
const NEIGHBOURS: usize = 32;

pub(super) struct NodeState {
    pub member: Member,
    presence: Presence,
    /// Free bytes in its store, as last reported.
    pub room: u64,
    /// What more room would cost.
    pub prices: Prices,
    /// Why it cannot read from the bucket.
    pub bucket_trouble: Option<String>,
    pub lookups: Lookups,
    pub clock_ahead_ms: Option<i64>,
    pub slow_disk: bool,
    /// When it was first linked to this leader. Zero if it was up under the last one.
    first_seen: Option<Time>,
    last_heard: Time,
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

impl NodeState {
    fn new(member: Member, presence: Presence, first_seen: Option<Time>, now: Time) -> NodeState {
        NodeState {
            member,
            presence,
            room: 0,
            prices: Prices::default(),
            bucket_trouble: None,
            lookups: Lookups::default(),
            clock_ahead_ms: None,
            slow_disk: false,
            first_seen,
            last_heard: now,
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
    nodes: BTreeMap<NodeId, NodeState>,
    voters: BTreeSet<NodeId>,
    forget_after: Duration,
    opened: Time,
    /// Whether the nodes have yet to be told of a change.
    has_news: bool,
}

impl Roster {
    pub fn new(
        known: &Contacts,
        voters: BTreeSet<NodeId>,
        forget_after: Duration,
        now: Time,
    ) -> Roster {
        let from_contact = |Contact { member, up, .. }: &Contact| {
            let away = Presence::Away { since: now };
            (member.id, NodeState::new(member.clone(), away, up.then_some(Time(0)), now))
        };
        let nodes = known.iter().map(from_contact).collect();
        Roster { nodes, voters, forget_after, opened: now, has_news: false }
    }

    pub fn get(&self, node: NodeId) -> Option<&NodeState> {
        self.nodes.get(&node)
    }

    pub fn nodes(&self) -> impl Iterator<Item = &NodeState> {
        self.nodes.values()
    }

    pub fn staying(&self) -> impl Iterator<Item = &NodeState> {
        self.nodes().filter(|state| state.is_staying())
    }

    pub fn voters(&self) -> &BTreeSet<NodeId> {
        &self.voters
    }

    pub fn is_up(&self, node: NodeId) -> bool {
        self.get(node).is_some_and(NodeState::is_up)
    }

    pub fn is_staying(&self, node: NodeId) -> bool {
        self.get(node).is_some_and(NodeState::is_staying)
    }

    pub fn name(&self, node: NodeId) -> String {
        self.get(node).map_or_else(|| node.to_string(), |state| state.member.name.clone())
    }

    /// Whether a node should not be counted on again: it is stopping, it has been away for
    /// `patience`, or its host has come back as another node.
    pub fn is_gone(&self, node: NodeId, patience: Duration, now: Time) -> bool {
        let Some(state) = self.get(node) else { return now.since(self.opened) >= patience };
        match state.presence {
            Presence::Joining | Presence::Ready => false,
            Presence::Leaving => true,
            Presence::Away { since } => now.since(since) >= patience || self.is_replaced(state),
        }
    }

    /// Whether the node's host has come back under a new id. Hosts may share a name, so the new
    /// node must also have the old one's address, or have come after it.
    fn is_replaced(&self, old: &NodeState) -> bool {
        let namesakes = || self.staying().filter(|other| other.member.name == old.member.name);
        namesakes().any(|heir| heir.member.address == old.member.address)
            || (namesakes().count() == 1
                && namesakes().all(|heir| heir.first_seen >= Some(old.last_heard)))
    }

    /// Whether a node that is not linked may yet come back with what it held.
    pub fn may_return(&self, node: NodeId, now: Time) -> bool {
        self.get(node).is_some() && !self.is_gone(node, self.forget_after, now)
    }

    pub fn connect(&mut self, member: Member, now: Time) -> Result<()> {
        if self.nodes.len() >= limits::NODES && !self.nodes.contains_key(&member.id) {
            let why = format!("the cluster is at its limit of {} nodes", limits::NODES);
            return Err(Error::ResourceExhausted(why));
        }
        let first_seen = self.get(member.id).and_then(|state| state.first_seen).or(Some(now));
        self.nodes.insert(member.id, NodeState::new(member, Presence::Joining, first_seen, now));
        self.has_news = true;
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
    pub fn pinged(&mut self, node: NodeId, room: u64, lookups: Lookups, now: Time) -> bool {
        let Some(state) = self.nodes.get_mut(&node) else { return false };
        (state.last_heard, state.lookups) = (now, lookups);
        std::mem::replace(&mut state.room, room) < room
    }

    /// Returns whether room on the node has become cheaper.
    pub fn note_prices(&mut self, node: NodeId, room: u64, prices: Prices) -> bool {
        let Some(state) = self.nodes.get_mut(&node) else { return false };
        let is_cheaper = room > state.room || prices.has_fallen_from(&state.prices);
        (state.room, state.prices) = (room, prices);
        is_cheaper
    }

    pub fn set_bucket_trouble(&mut self, node: NodeId, why: Option<String>) {
        self.nodes.entry(node).and_modify(|state| state.bucket_trouble = why);
    }

    /// Returns whether the node's disk has got over being slow.
    pub fn note_health(&mut self, node: NodeId, health: Health, now: Time) -> bool {
        let Some(state) = self.nodes.get_mut(&node) else { return false };
        state.clock_ahead_ms = Some(health.clock.offset_from(now));
        std::mem::replace(&mut state.slow_disk, health.slow_disk) && !health.slow_disk
    }

    pub fn set_voters(&mut self, voters: BTreeSet<NodeId>) {
        self.voters = voters;
        self.has_news = true;
    }

    pub fn forget_absentees(&mut self, now: Time) {
        let names_up: BTreeSet<&str> =
            self.staying().map(|state| state.member.name.as_str()).collect();
        let forgotten: Vec<NodeId> = self
            .nodes()
            .filter(|state| match state.presence {
                Presence::Away { since } => {
                    now.since(since) >= self.forget_after
                        || (names_up.contains(state.member.name.as_str())
                            && self.is_replaced(state))
                }
                _ => false,
            })
            .map(|state| state.member.id)
            .filter(|node| !self.voters.contains(node))
            .collect();
        for node in forgotten {
            self.nodes.remove(&node);
            self.has_news = true;
        }
    }

    /// Sends each node its list of contacts, where that has changed.
    pub fn announce(&mut self, step: &mut Step) {
        if std::mem::take(&mut self.has_news) {
            let up: Vec<NodeId> =
                self.nodes().filter(|state| state.is_up()).map(|state| state.member.id).collect();
            up.into_iter().for_each(|node| self.tell(node, step));
        }
    }

    fn tell(&mut self, node: NodeId, step: &mut Step) {
        let reach = if self.voters.contains(&node) { usize::MAX } else { NEIGHBOURS };
        let ring = self.nodes.range(node..).chain(self.nodes.range(..node)).map(|(_, state)| state);
        let mirrors = ring.filter(|state| !self.voters.contains(&state.member.id)).take(reach);
        let listed: Vec<&NodeState> =
            self.voters.iter().filter_map(|&voter| self.get(voter)).chain(mirrors).collect();
        let summary = |state: &&NodeState| {
            (
                state.member.id,
                state.member.start,
                state.is_up(),
                self.voters.contains(&state.member.id),
            )
        };
        let told: Vec<_> = listed.iter().map(summary).collect();
        if self.get(node).is_some_and(|state| state.told != told) {
            step.send(
                node,
                Down::Contacts(listed.into_iter().map(|state| self.contact(state)).collect()),
            );
            self.nodes.entry(node).and_modify(|state| state.told = told);
        }
    }

    pub fn contact(&self, state: &NodeState) -> Contact {
        Contact {
            member: state.member.clone(),
            up: state.is_up(),
            voter: self.voters.contains(&state.member.id),
        }
    }

    fn set(&mut self, node: NodeId, presence: Presence, applies: impl Fn(Presence) -> bool) {
        if let Some(state) = self.nodes.get_mut(&node).filter(|state| applies(state.presence)) {
            state.presence = presence;
            self.has_news = true;
        }
    }
}
