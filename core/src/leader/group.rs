//! One group that is still gathering.

use std::collections::BTreeMap;

use bytes::Bytes;

use crate::meeting::{Arrival, Attendance, Kind, Rank};
use crate::{Error, NodeId, RequestId, Result, Ticket, Time, limits};

pub(super) struct Group {
    pub kind: Kind,
    pub opened: Time,
    size: u32,
    ranked: bool,
    /// By rank or, in a group without ranks, by order of arrival.
    seats: BTreeMap<u64, Seat>,
    /// Ranks that gave up, with the node and the count of arrivals at the time.
    gave_up: BTreeMap<u64, (NodeId, u64)>,
    arrivals: u64,
    bytes: u64,
}

struct Seat {
    ticket: Ticket,
    value: Bytes,
    /// How many arrived before it.
    turn: u64,
}

impl Group {
    pub fn new(first: &Arrival, now: Time) -> Group {
        Group {
            kind: first.kind,
            opened: now,
            size: first.size,
            ranked: first.rank.is_some(),
            seats: BTreeMap::new(),
            gave_up: BTreeMap::new(),
            arrivals: 0,
            bytes: 0,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.seats.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.seats.len() == self.size as usize
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn tickets(&self) -> impl Iterator<Item = Ticket> {
        self.seats.values().map(|seat| seat.ticket)
    }

    /// Seats an arrival that fits the group, and returns its place.
    pub fn admit(&mut self, ticket: Ticket, arrival: &Arrival) -> Result<u64> {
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
        } else if self.seats.contains_key(&place) {
            return refuse(format!("has a rank {place} already: that rank is taken"));
        }
        let bytes = self.bytes + arrival.value.len() as u64;
        limits::GROUP_VALUES.check(bytes)?;
        self.seats
            .insert(place, Seat { ticket, value: arrival.value.clone(), turn: self.arrivals });
        self.gave_up.remove(&place);
        self.arrivals += 1;
        self.bytes = bytes;
        Ok(place)
    }

    /// The member has come back through another node.
    pub fn move_seat(&mut self, place: u64, ticket: Ticket) {
        self.seats.entry(place).and_modify(|seat| seat.ticket = ticket);
    }

    pub fn vacate(&mut self, place: u64, giving_up: bool) {
        let Some(seat) = self.seats.remove(&place) else { return };
        self.bytes -= seat.value.len() as u64;
        if giving_up && self.ranked {
            self.gave_up.insert(place, (seat.ticket.node, self.arrivals));
        }
    }

    /// Who has come, as the member at `place` has seen it, or else the one that has waited longest.
    ///
    /// When members time out one after another, those that went first are not to blame, so they
    /// count as having come.
    pub fn attendance(
        &self,
        name: &str,
        place: Option<u64>,
        node_name: impl Fn(NodeId) -> String,
    ) -> Attendance {
        let viewer = place.and_then(|place| self.seats.get(&place)).map(|seat| seat.turn);
        let since = viewer.or_else(|| self.seats.values().map(|seat| seat.turn).min());
        let present = self.seats.iter().zip(0..).map(|((&place, seat), order)| {
            (if self.ranked { place as Rank } else { order }, seat.ticket.node)
        });
        let mut came: BTreeMap<Rank, NodeId> = present.collect();
        let left = self.gave_up.iter().filter(|(_, (_, turn))| Some(*turn) > since);
        if came.len() + left.clone().count() < self.size as usize {
            came.extend(left.map(|(&place, &(node, _))| (place as Rank, node)));
        }
        let mut arrived = BTreeMap::<NodeId, Vec<Rank>>::new();
        came.iter().for_each(|(&rank, &node)| arrived.entry(node).or_default().push(rank));
        let mut arrived: Vec<_> =
            arrived.into_iter().map(|(node, ranks)| (node_name(node), ranks)).collect();
        arrived.sort_by_key(|(_, ranks)| ranks[0]);
        let missing = (0..self.size).filter(|rank| !came.contains_key(rank)).collect();
        Attendance { name: name.into(), size: self.size, missing, arrived, ..Attendance::default() }
    }

    /// The arrivals and their values, in rank order.
    pub fn close(self) -> (Vec<RequestId>, Vec<Bytes>) {
        self.seats.into_values().map(|seat| (seat.ticket.id, seat.value)).unzip()
    }
}
