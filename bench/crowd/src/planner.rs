//! The real leader, with one blob on host 0, and a log that commits at once.

use std::sync::Arc;
use std::time::Duration;

use tpucache_core::catalog::{Catalog, Command, Turnover};
use tpucache_core::leader::{Effect, Leader, Step, Succession};
use tpucache_core::uplink::{Answer, Ask, Down, Pace, Up};
use tpucache_core::{
    Blob, Digest, Entry, Key, NodeId, Programs, RequestId, Result, Slots, Time, Uid,
};

use crate::member;

/// A host has one ask at a time.
const ASK: RequestId = RequestId([1; 16]);

pub struct Planner {
    leader: Leader,
    catalog: Catalog,
    blob: Blob,
    now: Time,
    /// Readers and their new sources, since this was last emptied.
    pub directions: Vec<(usize, usize)>,
}

impl Planner {
    pub fn new(hosts: usize, size: u64) -> Result<Planner> {
        let (catalog, now) = (Catalog::default(), Time(0));
        let succession = Succession {
            me: NodeId(0),
            predecessor: None,
            contacts: Default::default(),
            voters: [NodeId(0)].into(),
            forget_after: Duration::from_secs(3600),
            time_to_live: None,
        };
        let leader = Leader::new(succession, &Step::new(&catalog, now));
        let blob = Blob { digest: Digest::of(b"blob"), size };
        let mut planner = Planner { leader, catalog, blob, now, directions: Vec::new() };
        for host in 0..hosts {
            planner.step(|leader, step| leader.connected(member(host, ""), step))?;
            planner.hear(host, Up::Replayed);
        }
        let entry = Entry {
            uid: Uid(1),
            key: Key::plain("key")?,
            programs: Programs::single(blob),
            notes: Default::default(),
            created: now,
        };
        let put = Command::Put { entry: Arc::new(entry), replaces: Vec::new() };
        planner.hear(0, Up::Ask(ASK, Ask::Change(put)));
        Ok(planner)
    }

    pub fn set_clock(&mut self, elapsed: Duration) {
        self.now = Time(0) + elapsed;
    }

    pub fn ask_for_source(&mut self, host: usize) {
        let ask = Ask::Source { digest: self.blob.digest, avoid: Vec::new(), reading: None };
        self.hear(host, Up::Ask(ASK, ask));
    }

    pub fn report(&mut self, host: usize, pace: Pace) {
        self.hear(host, Up::Progress(ASK, pace));
    }

    pub fn finish(&mut self, host: usize) {
        let gained = self.catalog.blobs().slot(self.blob.digest).into_iter().collect();
        self.hear(host, Up::Holdings { gained, lost: Slots::new() });
        self.hear(host, Up::Withdraw(ASK));
    }

    fn hear(&mut self, host: usize, message: Up) {
        self.step(|leader, step| leader.received(NodeId(host as u64), message, step));
    }

    fn step<T>(&mut self, event: impl FnOnce(&mut Leader, &mut Step) -> T) -> T {
        let mut step = Step::new(&self.catalog, self.now);
        let result = event(&mut self.leader, &mut step);
        for effect in step.into_effects() {
            self.carry_out(effect);
        }
        result
    }

    fn carry_out(&mut self, effect: Effect) {
        match effect {
            Effect::Send(reader, Down::Answer(_, Answer::Source(source))) => {
                self.directions.push((reader.0 as usize, source.id.0 as usize));
            }
            Effect::Propose(change) => {
                let mut turnover = Turnover::default();
                let outcome = self.catalog.apply(&change, &mut turnover);
                self.step(|leader, step| leader.applied(&change, outcome, &turnover, step));
            }
            _ => {}
        }
    }
}
