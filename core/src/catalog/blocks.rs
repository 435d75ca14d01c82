//! The bytes that a team refuses, under any key.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Digest, InTeam, Key, Scope, Team, Time};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Block {
    /// The key that the bytes had, in the team that refuses them.
    pub key: Key,
    /// An entry's [`content`](crate::Entry::content).
    pub content: Digest,
    pub reason: String,
    /// Who made it, for people to read.
    pub by: String,
    pub at: Time,
}

impl Block {
    pub fn id(&self) -> InTeam<Digest> {
        self.key.team().own(self.content)
    }

    /// Replicas must agree on it: change it only with a new protocol version.
    pub(super) fn weight(&self) -> u64 {
        256 + self.key.size() + (self.reason.len() + self.by.len()) as u64
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Blocks {
    all: BTreeMap<InTeam<Digest>, Arc<Block>>,
    weight: u64,
}

impl Blocks {
    pub fn get(&self, id: InTeam<Digest>) -> Option<&Arc<Block>> {
        self.all.get(&id)
    }

    pub fn of_team(&self, team: Team) -> impl Iterator<Item = &Arc<Block>> {
        let [first, last] = [0, u8::MAX].map(|byte| team.own(Digest([byte; 32])));
        self.all.range(first..=last).map(|(_, block)| block)
    }

    pub fn of_key<'a>(&'a self, key: &'a Key) -> impl Iterator<Item = &'a Arc<Block>> {
        self.of_team(key.team()).filter(|it| it.key.shared_name() == key.shared_name())
    }

    pub fn within(&self, scope: Scope) -> impl Iterator<Item = &Arc<Block>> {
        self.all.values().filter(move |block| scope.covers(block.key.team()))
    }

    pub(super) fn count(&self) -> usize {
        self.all.len()
    }

    pub(super) fn weight(&self) -> u64 {
        self.weight
    }

    pub(super) fn insert(&mut self, block: Arc<Block>) {
        self.remove(block.id());
        self.weight += block.weight();
        self.all.insert(block.id(), block);
    }

    pub(super) fn remove(&mut self, id: InTeam<Digest>) -> bool {
        self.all.remove(&id).inspect(|block| self.weight -= block.weight()).is_some()
    }
}
