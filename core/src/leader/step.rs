//! One step of the leader: what it may read, and what it wants done.

use crate::catalog::{Catalog, Change, Command};
use crate::uplink::{Answer, Down};
use crate::{Key, NodeId, Ticket, Time};

#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    Send(NodeId, Down),
    /// Append this to the log. If that fails, the tenure must end, so that the nodes ask again.
    Propose(Change),
    /// Restore this key's entry if the bucket has one, and then call `Leader::recalled`.
    Recall(Key),
}

pub struct Step<'a> {
    pub(super) catalog: &'a Catalog,
    pub(super) now: Time,
    effects: Vec<Effect>,
    ended: Vec<Ticket>,
}

impl<'a> Step<'a> {
    /// The leader must have been told of every change in `catalog`, or be told in this step.
    pub fn new(catalog: &'a Catalog, now: Time) -> Step<'a> {
        Step { catalog, now, effects: Vec::new(), ended: Vec::new() }
    }

    pub fn into_effects(self) -> Vec<Effect> {
        self.effects
    }

    pub(super) fn send(&mut self, node: NodeId, message: Down) {
        self.effects.push(Effect::Send(node, message));
    }

    pub(super) fn answer(&mut self, ticket: Ticket, answer: Answer) {
        if answer.is_final() {
            self.ended.push(ticket);
        }
        self.send(ticket.node, Down::Answer(ticket.id, answer));
    }

    pub(super) fn propose(&mut self, ticket: Option<Ticket>, command: Command) {
        self.effects.push(Effect::Propose(Change { ticket, at: self.now, command }));
    }

    pub(super) fn recall(&mut self, key: Key) {
        self.effects.push(Effect::Recall(key));
    }

    pub(super) fn take_ended(&mut self) -> Vec<Ticket> {
        std::mem::take(&mut self.ended)
    }
}
