//! One start of a job, put together from the reports of its ranks.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::report::{self, LISTING_RANKS, MOST_KEY_BYTES, Process, Report};
use super::traces::Traces;
use crate::{Key, Time};

pub type RunId = u64;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub id: RunId,
    pub started: Time,
    pub ranks: u32,
    /// The rank that has spent the most time on its programs, and so held up the others.
    pub slowest: Process,
    /// The most programs that any rank has needed, and the most that any has compiled.
    needed: u64,
    compiled: u64,
    /// In the order of their first use.
    pub programs: Vec<Use>,
    pub traces: Traces,
}

/// An entry that a run has used, whoever wrote it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Use {
    pub key: Key,
    /// Whether any rank compiled it.
    pub compiled: bool,
    /// A bit for each of the first ranks that used it.
    pub(super) ranks: u8,
}

impl Run {
    pub fn new(first: &Report, now: Time) -> Run {
        let (slowest, (programs, traces)) = (first.process.clone(), Default::default());
        let (id, started) = (first.run, now.before(first.age));
        Run { id, started, ranks: 1, slowest, needed: 0, compiled: 0, programs, traces }
    }

    /// A repeat changes nothing, and nor does a report that a later one has overtaken. So a node
    /// can tell each new leader what it has.
    pub fn add(&mut self, Report { ranks, process, programs, traces, .. }: Report) {
        self.traces.merge(traces);
        self.ranks = self.ranks.max(ranks);
        self.needed = self.needed.max(process.hits.saturating_add(process.compiles));
        self.compiled = self.compiled.max(process.compiles);
        let bit = if process.rank < LISTING_RANKS { 1 << process.rank } else { 0 };
        let mut places: HashMap<Key, usize> =
            self.programs.iter().map(|it| it.key.clone()).zip(0..).collect();
        let mut bytes = self.key_bytes();
        for (key, compiled) in programs {
            if let Some(&place) = places.get(&key) {
                self.programs[place].compiled |= compiled;
                self.programs[place].ranks |= bit;
            } else if bit != 0 && bytes + report::weight(&key) <= MOST_KEY_BYTES {
                bytes += report::weight(&key);
                places.insert(key.clone(), self.programs.len());
                self.programs.push(Use { key, compiled, ranks: bit });
            }
        }
        self.compiled =
            self.compiled.max(self.programs.iter().filter(|it| it.compiled).count() as u64);
        if process.time.total() > self.slowest.time.total() {
            self.slowest = process;
        }
    }

    /// The programs that some rank had to compile.
    pub fn compiles(&self) -> u64 {
        self.compiled
    }

    pub fn hits(&self) -> u64 {
        self.needed.saturating_sub(self.compiled)
    }

    /// Whether any host of the next run is likely enough to need the program.
    pub(super) fn is_common(&self, program: &Use) -> bool {
        self.ranks <= LISTING_RANKS || program.ranks.count_ones() > 1
    }

    /// Roughly the bytes that this takes, in memory and in the log.
    pub fn weight(&self) -> u64 {
        let timeline = self.slowest.timeline.iter().map(|it| 128 + it.function.len() as u64);
        512 + timeline.sum::<u64>() + self.key_bytes() + self.traces.weight()
    }

    fn key_bytes(&self) -> u64 {
        self.programs.iter().map(|it| report::weight(&it.key)).sum()
    }
}
