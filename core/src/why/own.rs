//! A node's own cases, and which of them the leader is told, and when.

use std::num::NonZeroUsize;

use super::{About, Casebook, Cases};
use crate::Time;

const ROOM: NonZeroUsize = NonZeroUsize::new(512).unwrap();
/// What a new leader is told of the past. A thousand nodes tell it at once.
const REPLAYED: usize = 128;
/// Missed lookups can come by the thousand. Past so many, they wait for the next ping.
const PROMPT_LOOKUPS: usize = 16;

pub struct Own {
    all: Casebook,
    untold: Casebook,
    /// Since the last ping.
    lookups: usize,
}

impl Own {
    pub fn new(saved: Cases) -> Own {
        let mut all = Casebook::new(ROOM);
        all.file(saved);
        Own { all, untold: Casebook::new(ROOM), lookups: 0 }
    }

    pub fn book(&self) -> &Casebook {
        &self.all
    }

    /// Returns what to tell the leader at once.
    pub fn file(&mut self, cases: Cases) -> Option<Cases> {
        self.all.file(cases.clone());
        if cases.are_only_lookups() {
            self.lookups += 1;
            if self.lookups > PROMPT_LOOKUPS {
                self.untold.file(cases);
                return None;
            }
        }
        Some(cases)
    }

    /// What goes with a ping.
    pub fn report(&mut self, now: Time) -> Option<Cases> {
        (std::mem::take(&mut self.lookups) > PROMPT_LOOKUPS).then(|| {
            std::mem::replace(&mut self.untold, Casebook::new(ROOM)).cases(&About::Everything, now)
        })
    }

    /// What a new leader is told: the real compiles first.
    pub fn replay(&self, now: Time) -> Option<Cases> {
        let mut cases = self.all.cases(&About::Everything, now);
        cases.misses.sort_by_key(|miss| miss.class);
        cases.misses.truncate(REPLAYED);
        cases.inactive.truncate(REPLAYED);
        (cases != Cases::default()).then_some(cases)
    }
}
