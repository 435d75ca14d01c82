//! The real leader, with a log that commits at once.

use std::collections::VecDeque;
use std::time::Duration;

use tpucache_core::catalog::{BlobChanges, Catalog};
use tpucache_core::leader::{Effect, Leader, Step, Succession};
use tpucache_core::uplink::{Down, Up};
use tpucache_core::{NodeId, Time};

/// Node 0 leads.
pub struct Lead {
    leader: Leader,
    pub catalog: Catalog,
    pub now: Time,
    /// What it has sent, and nobody has taken yet.
    pub mail: VecDeque<(NodeId, Down)>,
}

impl Default for Lead {
    fn default() -> Lead {
        let (catalog, now) = (Catalog::founded(), Time(0));
        let succession = Succession {
            me: NodeId(0),
            predecessor: None,
            contacts: Default::default(),
            voters: [NodeId(0)].into(),
            forget_after: Duration::from_secs(600),
            time_to_live: None,
        };
        let leader = Leader::new(succession, &Step::new(&catalog, now));
        Lead { leader, catalog, now, mail: VecDeque::new() }
    }
}

impl Lead {
    pub fn hear(&mut self, node: NodeId, message: Up) {
        self.step(|leader, step| leader.received(node, message, step));
    }

    pub fn step<T>(&mut self, event: impl FnOnce(&mut Leader, &mut Step) -> T) -> T {
        let mut step = Step::new(&self.catalog, self.now);
        let result = event(&mut self.leader, &mut step);
        step.into_effects().into_iter().for_each(|effect| self.carry_out(effect));
        result
    }

    fn carry_out(&mut self, effect: Effect) {
        match effect {
            Effect::Send(node, message) => self.mail.push_back((node, message)),
            Effect::Propose(change) => {
                let mut blob_changes = BlobChanges::default();
                let outcome = self.catalog.apply(&change, &mut blob_changes);
                self.step(|leader, step| leader.applied(&change, outcome, &blob_changes, step));
            }
            Effect::LookInBucket(_) => unreachable!("there is no bucket"),
        }
    }
}
