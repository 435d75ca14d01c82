//! One step of the leader: what it may read, and what it wants done.

use crate::catalog::{Catalog, Change, Command};
use crate::eviction::Appraiser;
use crate::uplink::{Answer, Down};
use crate::{AskId, Error, Key, NodeId, Time};

#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    Send(NodeId, Down),
    /// Append this to the log. If that fails, the tenure must end, so that the nodes ask again.
    Propose(Change),
    /// Restore this key's entry if the bucket has one, and then call `Leader::looked_in_bucket`.
    LookInBucket(Key),
}

pub struct Step<'a> {
    pub(super) catalog: &'a Catalog,
    pub(super) now: Time,
    effects: Vec<Effect>,
    ended: Vec<AskId>,
}

impl<'a> Step<'a> {
    /// The leader must have been told of every change in `catalog`, or be told in this step.
    pub fn new(catalog: &'a Catalog, now: Time) -> Step<'a> {
        Step { catalog, now, effects: Vec::new(), ended: Vec::new() }
    }

    pub fn now(&self) -> Time {
        self.now
    }

    pub fn into_effects(self) -> Vec<Effect> {
        self.effects
    }

    pub(super) fn appraiser(&self) -> Appraiser<'a> {
        Appraiser { catalog: self.catalog, age: self.catalog.age(self.now) }
    }

    pub(super) fn send(&mut self, node: NodeId, message: Down) {
        self.effects.push(Effect::Send(node, message));
    }

    pub(super) fn answer(&mut self, ask_id: AskId, answer: Answer) {
        if answer.is_final() {
            self.ended.push(ask_id);
        }
        self.send(ask_id.node, Down::Answer(ask_id.id, answer));
    }

    pub(super) fn propose(&mut self, ask_id: Option<AskId>, command: Command) {
        self.propose_change(Change::new(ask_id, self.now, command));
    }

    /// All proposals pass here, so nothing enters the log that some replica could not apply.
    pub(super) fn propose_change(&mut self, change: Change) {
        if change.protocol() <= self.catalog.protocol() {
            self.effects.push(Effect::Propose(change));
        } else if let Some(ask_id) = change.ask_id {
            let why = "this call needs a newer protocol than the cluster is committed to";
            self.answer(ask_id, Answer::Refused(Error::FailedPrecondition(why.into())));
        }
    }

    pub(super) fn look_in_bucket(&mut self, key: Key) {
        self.effects.push(Effect::LookInBucket(key));
    }

    pub(super) fn take_ended(&mut self) -> Vec<AskId> {
        std::mem::take(&mut self.ended)
    }
}
