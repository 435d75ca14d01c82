//! One group that is still gathering.

use std::collections::BTreeMap;

use bytes::Bytes;

use crate::meeting::{Arrival, Attendance, Kind, Rank};
use crate::{AskId, Error, InTeam, NodeId, RequestId, Result, Time, limits};

pub(super) struct Group {
    pub kind: Kind,
    pub opened: Time,
    size: u32,
    ranked: bool,
    /// By rank or, in a group without ranks, by order of arrival.
    members: BTreeMap<u64, Participant>,
    /// Ranks that gave up, with the node and the count of arrivals at the time.
    gave_up: BTreeMap<u64, (NodeId, u64)>,
    arrivals: u64,
    bytes: u64,
}

struct Participant {
    ask_id: AskId,
    value: Bytes,
    /// How many members arrived before this one.
    turn: u64,
}

impl Group {
    pub fn new(first: &Arrival, now: Time) -> Group {
        Group {
            kind: first.kind,
            opened: now,
            size: first.size,
            ranked: first.rank.is_some(),
            members: BTreeMap::new(),
            gave_up: BTreeMap::new(),
            arrivals: 0,
            bytes: 0,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.members.len() == self.size as usize
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn ask_ids(&self) -> impl Iterator<Item = AskId> {
        self.members.values().map(|member| member.ask_id)
    }

    /// Adds an arrival that fits the group, and returns its place.
    pub fn admit(&mut self, ask_id: AskId, arrival: &Arrival) -> Result<u64> {
        let refuse = |why: String| Err(Error::invalid(format!("group {:?} {why}", arrival.name)));
        let place = arrival.rank.map_or(self.arrivals, u64::from);
        if arrival.size != self.size {
            return refuse(format!("has size {}, not {}", self.size, arrival.size));
        } else if arrival.kind != self.kind {
            return refuse(
                format!("is gathering for {:?}, not for {:?}", self.kind, arrival.kind)
                    .to_lowercase(),
            );
        } else if arrival.rank.is_some() != self.ranked {
            return refuse(
                "has members with and without a rank: give one to all or to none".into(),
            );
        } else if self.members.contains_key(&place) {
            return refuse(format!("has a rank {place} already: that rank is taken"));
        }
        let bytes = self.bytes + arrival.value.len() as u64;
        limits::GROUP_VALUES.check(bytes)?;
        self.members.insert(
            place,
            Participant { ask_id, value: arrival.value.clone(), turn: self.arrivals },
        );
        self.gave_up.remove(&place);
        self.arrivals += 1;
        self.bytes = bytes;
        Ok(place)
    }

    /// The member has come back through another node.
    pub fn reroute(&mut self, place: u64, ask_id: AskId) {
        self.members.entry(place).and_modify(|member| member.ask_id = ask_id);
    }

    pub fn vacate(&mut self, place: u64, giving_up: bool) {
        let Some(member) = self.members.remove(&place) else { return };
        self.bytes -= member.value.len() as u64;
        if giving_up && self.ranked {
            self.gave_up.insert(place, (member.ask_id.node, self.arrivals));
        }
    }

    /// Who has come, as the member at `place` has seen it, or else the one that has waited longest.
    ///
    /// When members time out one after another, those that went first are not to blame, so they
    /// count as having come.
    pub fn attendance(
        &self,
        name: &InTeam<String>,
        place: Option<u64>,
        node_name: impl Fn(NodeId) -> String,
    ) -> Attendance {
        let viewer = place.and_then(|place| self.members.get(&place)).map(|member| member.turn);
        let since = viewer.or_else(|| self.members.values().map(|member| member.turn).min());
        let mut came = self.places();
        let left = self.gave_up.iter().filter(|(_, (_, turn))| Some(*turn) > since);
        if came.len() + left.clone().count() < self.size as usize {
            came.extend(left.map(|(&place, &(node, _))| (place as Rank, node)));
        }
        self.describe(name, came, node_name)
    }

    /// Who is waiting now.
    pub fn present(
        &self,
        name: &InTeam<String>,
        node_name: impl Fn(NodeId) -> String,
    ) -> Attendance {
        self.describe(name, self.places(), node_name)
    }

    fn places(&self) -> BTreeMap<Rank, NodeId> {
        let places = self.members.iter().zip(0..).map(|((&place, member), order)| {
            (if self.ranked { place as Rank } else { order }, member.ask_id.node)
        });
        places.collect()
    }

    fn describe(
        &self,
        name: &InTeam<String>,
        came: BTreeMap<Rank, NodeId>,
        node_name: impl Fn(NodeId) -> String,
    ) -> Attendance {
        let mut arrived = BTreeMap::<NodeId, Vec<Rank>>::new();
        came.iter().for_each(|(&rank, &node)| arrived.entry(node).or_default().push(rank));
        let mut arrived: Vec<_> =
            arrived.into_iter().map(|(node, ranks)| (node_name(node), ranks)).collect();
        arrived.sort_by_key(|(_, ranks)| ranks[0]);
        let missing = (0..self.size).filter(|rank| !came.contains_key(rank)).collect();
        let InTeam { team, name } = name.clone();
        Attendance { team, name, size: self.size, missing, arrived, ..Attendance::default() }
    }

    /// The arrivals and their values, in rank order.
    pub fn close(self) -> (Vec<RequestId>, Vec<Bytes>) {
        self.members.into_values().map(|member| (member.ask_id.id, member.value)).unzip()
    }
}
