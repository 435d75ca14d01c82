//! The hits on each entry that the catalog has yet to count. They go to the log seldom.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Step;
use crate::catalog::Command;
use crate::{Time, Uid};

const COUNT_EVERY: Duration = Duration::from_secs(30);
/// Entries in one command.
const BATCH: usize = 16_384;

pub(super) struct Hits {
    /// The whole count of each entry for which the catalog's may be behind.
    ahead: BTreeMap<Uid, u64>,
    proposed: Time,
}

impl Hits {
    pub fn new(now: Time) -> Hits {
        Hits { ahead: BTreeMap::new(), proposed: now }
    }

    pub fn add(&mut self, hits: &[(Uid, u64)], step: &Step) {
        for &(uid, count) in hits {
            if step.catalog.entries().get(uid).is_some() {
                *self.ahead.entry(uid).or_insert(step.catalog.hits(uid)) += count;
            }
        }
    }

    pub fn ahead(&self, only: Option<Uid>) -> Vec<(Uid, u64)> {
        let wanted = only.map_or(Uid(0)..=Uid(u64::MAX), |uid| uid..=uid);
        self.ahead.range(wanted).map(|(&uid, &count)| (uid, count)).collect()
    }

    pub fn tick(&mut self, step: &mut Step) {
        if step.now.since(self.proposed) < COUNT_EVERY {
            return;
        }
        self.proposed = step.now;
        let catalog = step.catalog;
        self.ahead.retain(|&uid, &mut count| {
            catalog.entries().get(uid).is_some() && catalog.hits(uid) < count
        });
        for batch in self.ahead(None).chunks(BATCH) {
            let command = Command::Count(batch.to_vec());
            if command.protocol() <= catalog.protocol() {
                step.propose(None, command);
            }
        }
    }
}
