//! The counts of how lookups have ended.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Lookups {
    pub hits: u64,
    pub misses: u64,
    /// How long the programs of those hits had taken to compile.
    #[serde(default)]
    pub saved_ms: u64,
}

impl Lookups {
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
