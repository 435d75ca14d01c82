//! What must hold after any history of events. The histories are random, and the same on every run.

mod bucket;
mod catalog;
mod chunks;
mod eviction;
mod fingerprints;
mod keys;
mod leases;
mod meetings;
mod notes;
mod retention;
mod sources;
mod voters;

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::sample::Index;
use tpucache_core::catalog::{BlobChanges, Catalog, Change, Command, Outcome};
use tpucache_core::uplink::{Answer, Ask, Down, Up};
use tpucache_core::{Key, RequestId, Time};

use crate::world::{World, through_a_snapshot};

fn history<S: Strategy>(event: S) -> impl Strategy<Value = Vec<S::Value>> {
    prop::collection::vec(event, 0..80)
}

/// So few that keys share prefixes, sessions and constants.
fn crowded_key() -> impl Strategy<Value = Key> {
    ("[ab]b?", "[st]?", "[fg]?")
        .prop_map(|(prefix, session, constants)| Key::new(prefix, session, constants).unwrap())
}

fn pick<T>(index: Index, among: impl IntoIterator<Item = T>) -> Option<T> {
    let mut among = Vec::from_iter(among);
    (!among.is_empty()).then(|| among.swap_remove(index.index(among.len())))
}

fn apply(catalog: &mut Catalog, command: Command) -> Outcome {
    catalog.apply(&Change::new(None, Time(1), command), &mut BlobChanges::default())
}

/// The asks that stand, each with its node, kept and replayed as nodes do it.
#[derive(Default)]
struct Asks(BTreeMap<RequestId, (u64, Ask)>);

impl Asks {
    fn make(&mut self, world: &mut World, node: u64, ask: Ask) -> RequestId {
        let id = world.ask(node, ask.clone());
        self.0.insert(id, (node, ask));
        id
    }

    fn amend(&mut self, world: &mut World, id: RequestId, change: impl FnOnce(&mut Ask)) {
        let (node, ask) = self.0.get_mut(&id).expect("it stands");
        change(ask);
        world.say(*node, Up::Ask(id, ask.clone()));
    }

    fn end(&mut self, world: &mut World, id: RequestId, farewell: fn(RequestId) -> Up) {
        let (node, _) = self.0.remove(&id).expect("it stands");
        world.say(node, farewell(id));
    }

    fn ids(&self) -> Vec<RequestId> {
        self.0.keys().copied().collect()
    }

    fn of(&self, node: u64) -> Vec<(RequestId, Ask)> {
        let own = self.0.iter().filter(|(_, (of, _))| *of == node);
        own.map(|(&id, (_, ask))| (id, ask.replayed(Default::default(), Default::default())))
            .collect()
    }

    /// Delivers the mail. Returns each answer with its ask as that stood before.
    fn hear(&mut self, world: &mut World) -> Vec<(RequestId, Ask, Answer)> {
        let mut heard = Vec::new();
        while let Some((node, message)) = world.mail.pop_front() {
            let Down::Answer(id, answer) = message else { continue };
            match self.0.get_mut(&id) {
                Some((_, ask)) => {
                    heard.push((id, ask.clone(), answer.clone()));
                    ask.note(&answer);
                    self.0.retain(|&other, _| other != id || !answer.is_final());
                }
                // An amendment that crossed the final answer has made the ask stand again.
                None if !answer.is_final() => world.say(node.0, Up::Withdraw(id)),
                None => {}
            }
        }
        heard
    }
}

/// An order in which nodes 1 to `count` find a new leader.
fn replay_order(count: u64) -> impl Strategy<Value = Vec<u64>> + Clone {
    Just(Vec::from_iter(1..=count)).prop_shuffle()
}
