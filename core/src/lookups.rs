//! The counts of how lookups have ended.

use std::collections::BTreeMap;
use std::iter::Sum;
use std::ops::AddAssign;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Team;

pub type TeamLookups = BTreeMap<Team, Lookups>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Lookups {
    pub hits: u64,
    pub misses: u64,
    /// The wall time that jobs have gained.
    #[serde(default)]
    pub saved_ms: u64,
}

impl Lookups {
    pub fn saving(time: Duration) -> Lookups {
        Lookups { saved_ms: time.as_millis().try_into().unwrap_or(u64::MAX), ..Lookups::default() }
    }

    pub fn since(self, earlier: Lookups) -> Lookups {
        self.combine(earlier, u64::saturating_sub)
    }

    pub fn saved_seconds(self) -> f64 {
        self.saved_ms as f64 / 1000.0
    }

    fn combine(self, other: Lookups, each: fn(u64, u64) -> u64) -> Lookups {
        Lookups {
            hits: each(self.hits, other.hits),
            misses: each(self.misses, other.misses),
            saved_ms: each(self.saved_ms, other.saved_ms),
        }
    }
}

impl AddAssign for Lookups {
    fn add_assign(&mut self, more: Lookups) {
        *self = self.combine(more, u64::saturating_add);
    }
}

impl Sum for Lookups {
    fn sum<I: Iterator<Item = Lookups>>(all: I) -> Lookups {
        all.fold(Lookups::default(), |sum, more| sum.combine(more, u64::saturating_add))
    }
}
