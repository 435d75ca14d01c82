//! What one process says of its start. Each report holds all of the earlier ones.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::phases::Phases;
use super::traces::Traces;
use crate::{Key, Team, limits};

/// Only so many ranks name all of their programs. On a TPU each host has some of its own, and a
/// thousand hosts' would fill the log.
pub(super) const LISTING_RANKS: u32 = u8::BITS;
/// Room for a thousand of JAX's keys.
pub(super) const MOST_KEY_BYTES: u64 = 128 << 10;
const MOST_STRETCHES: usize = 48;
const FUNCTION_CHARACTERS: usize = 80;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub team: Team,
    pub job: String,
    /// All ranks of a run give the same number.
    pub run: u64,
    pub ranks: u32,
    /// How long ago the process imported JAX.
    pub age: Duration,
    pub process: Process,
    /// The entries that it has used, in order, and whether it compiled them.
    pub programs: Vec<(Key, bool)>,
    pub traces: Traces,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Process {
    pub rank: u32,
    pub node: String,
    pub time: Phases,
    /// The programs that it has loaded, whether or not it had to wait for them.
    pub hits: u64,
    pub compiles: u64,
    /// How much longer it would have taken to compile those.
    pub saved: Duration,
    pub timeline: Vec<Stretch>,
}

/// The work on one program, or on several quick ones in a row.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stretch {
    /// The function of the program that took longest.
    pub function: String,
    pub programs: u32,
    /// Counted from the import of JAX.
    pub ended: Duration,
    pub time: Phases,
}

impl Report {
    /// Adds an entry, unless it is listed or the list is full.
    pub fn used(&mut self, key: Key, compiled: bool) {
        let bytes: u64 = self.programs.iter().map(|(key, _)| weight(key)).sum();
        if (compiled || self.process.rank < LISTING_RANKS)
            && bytes + weight(&key) <= MOST_KEY_BYTES
            && self.programs.iter().all(|(listed, _)| *listed != key)
        {
            self.programs.push((key, compiled));
        }
    }

    /// Cuts down what a worker has sent to what may be kept.
    pub fn abridge(&mut self) {
        let mut bytes = 0;
        self.programs.retain(|(key, _)| {
            bytes += weight(key);
            bytes <= MOST_KEY_BYTES
        });
        let timeline = std::mem::take(&mut self.process.timeline);
        timeline.into_iter().for_each(|stretch| self.process.extend_timeline(stretch));
    }
}

impl Process {
    /// A program is ready. `time` is all that the process has spent so far.
    pub fn finished(&mut self, function: &str, compiled: bool, age: Duration, time: Phases) {
        *if compiled { &mut self.compiles } else { &mut self.hits } += 1;
        let spent = time.since(std::mem::replace(&mut self.time, time));
        let function = function.into();
        self.extend_timeline(Stretch { function, programs: 1, ended: age, time: spent });
    }

    /// A full timeline joins the two neighbours that span the least time.
    fn extend_timeline(&mut self, mut stretch: Stretch) {
        stretch.function = limits::abridge_to(FUNCTION_CHARACTERS, &stretch.function);
        let timeline = &mut self.timeline;
        timeline.push(stretch);
        if timeline.len() <= MOST_STRETCHES {
            return;
        }
        let span = |&later: &usize| {
            let [first, second] = [&timeline[later - 1], &timeline[later]];
            second.ended.saturating_sub(first.ended).saturating_add(first.time.total())
        };
        let later = (1..timeline.len()).min_by_key(span).expect("the timeline is full");
        let second = timeline.remove(later);
        let first = &mut timeline[later - 1];
        if second.time.total() > first.time.total() {
            first.function = second.function;
        }
        first.programs = first.programs.saturating_add(second.programs);
        first.ended = second.ended;
        first.time += second.time;
    }
}

pub(super) fn weight(key: &Key) -> u64 {
    48 + key.size()
}
