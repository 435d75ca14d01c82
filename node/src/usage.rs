//! What workers have looked up, for the leader to hear of.

use std::collections::HashSet;

use parking_lot::Mutex;
use tpucache_core::Uid;
use tpucache_core::uplink::{Lookups, Up};

#[derive(Default)]
pub struct Usage(Mutex<State>);

#[derive(Default)]
struct State {
    lookups: Lookups,
    /// Since the last report, and so no more than the replica has.
    used: HashSet<Uid>,
}

impl Usage {
    pub fn hit(&self, entry: Uid) {
        let mut state = self.0.lock();
        state.lookups.hits += 1;
        state.used.insert(entry);
    }

    pub fn miss(&self) {
        self.0.lock().lookups.misses += 1;
    }

    pub fn lookups(&self) -> Lookups {
        self.0.lock().lookups
    }

    pub fn report(&self) -> Option<Up> {
        let used = std::mem::take(&mut self.0.lock().used);
        (!used.is_empty()).then(|| Up::Used(used.into_iter().collect()))
    }
}
