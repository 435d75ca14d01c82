//! What became of the traces of a run that was allowed to skip them.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Error, Result, limits};

const MOST_ROWS: usize = 64;
const FUNCTION_CHARACTERS: usize = 80;
const REASON_CHARACTERS: usize = 240;

/// The most alarming is first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Fate {
    /// The trace did not give the program that was remembered.
    Stale,
    /// It was traced, since an earlier trace of its code version was stale.
    Revoked,
    /// It was traced, and cannot be remembered.
    Traced,
    /// It was traced, on the way to being remembered.
    Recorded,
    /// It was traced as a check, and gave the program that was remembered.
    Audited,
    Skipped,
}

impl Fate {
    const ALL: [Fate; 6] =
        [Fate::Stale, Fate::Revoked, Fate::Traced, Fate::Recorded, Fate::Audited, Fate::Skipped];

    pub fn name(self) -> &'static str {
        ["stale", "revoked", "traced", "recorded", "audited", "skipped"][self as usize]
    }

    pub fn named(name: &str) -> Result<Fate> {
        let found = Fate::ALL.into_iter().find(|fate| fate.name() == name);
        found.ok_or_else(|| Error::invalid("a trace's fate is none of those known"))
    }
}

/// The calls of one function that had the same fate, for the same reason.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trace {
    pub function: String,
    pub fate: Fate,
    pub reason: String,
    pub calls: u32,
    /// The tracing and lowering that they took, or would have taken.
    pub time: Duration,
}

/// In the order of their fates. A full list gives up its least alarming row.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Traces(Vec<Trace>);

impl Traces {
    /// Counts further calls of the same process.
    pub fn add(&mut self, trace: Trace) {
        self.file(trace, |row, more| {
            row.calls = row.calls.saturating_add(more.calls);
            row.time = row.time.saturating_add(more.time);
        });
    }

    /// Takes in another rank's calls, or a later report's. A repeat changes nothing.
    pub fn merge(&mut self, other: Traces) {
        for trace in other.0 {
            self.file(trace, |row, same| {
                (row.calls, row.time) = (row.calls.max(same.calls), row.time.max(same.time));
            });
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Trace> {
        self.0.iter()
    }

    pub fn of(&self, fate: Fate) -> impl Iterator<Item = &Trace> {
        self.iter().filter(move |trace| trace.fate == fate)
    }

    pub(super) fn weight(&self) -> u64 {
        self.iter().map(|it| 96 + (it.function.len() + it.reason.len()) as u64).sum()
    }

    fn file(&mut self, mut trace: Trace, join: impl FnOnce(&mut Trace, &Trace)) {
        trace.function = limits::abridge_to(FUNCTION_CHARACTERS, &trace.function);
        trace.reason = limits::abridge_to(REASON_CHARACTERS, &trace.reason);
        let is_same = |row: &&mut Trace| {
            (&row.function, row.fate, &row.reason) == (&trace.function, trace.fate, &trace.reason)
        };
        match self.0.iter_mut().find(is_same) {
            Some(row) => join(row, &trace),
            None => {
                self.0.insert(self.0.partition_point(|row| row.fate <= trace.fate), trace);
                self.0.truncate(MOST_ROWS);
            }
        }
    }
}
