//! The hits on each entry that the catalog has yet to count.
//!
//! They go to the log seldom, unless a count has doubled: that changes what the copies are worth.

use std::collections::BTreeMap;
use std::time::Duration;

use super::step::Step;
use crate::catalog::Command;
use crate::{Time, Uid};

const COUNT_EVERY: Duration = Duration::from_secs(30);
/// The most entries in one command.
const BATCH: usize = 16_384;

pub(super) struct Hits {
    /// The whole count of each entry for which the catalog's may be behind.
    ahead: BTreeMap<Uid, u64>,
    /// The counts that have been proposed early, since the last time that all were.
    early: BTreeMap<Uid, u64>,
    proposed: Time,
}

impl Hits {
    pub fn new(now: Time) -> Hits {
        Hits { ahead: BTreeMap::new(), early: BTreeMap::new(), proposed: now }
    }

    pub fn add(&mut self, hits: &[(Uid, u64)], step: &mut Step) {
        let (catalog, mut doubled) = (step.catalog, Vec::new());
        for &(uid, more) in hits.iter().filter(|&&(uid, _)| catalog.entries().get(uid).is_some()) {
            let count = self.ahead.entry(uid).or_insert(catalog.hits(uid));
            let proposed = self.early.entry(uid).or_insert(*count);
            *count += more;
            if *count >= 2 * *proposed {
                *proposed = *count;
                doubled.push((uid, *count));
            }
        }
        doubled.chunks(BATCH).for_each(|batch| step.propose(None, Command::Count(batch.to_vec())));
    }

    pub fn ahead(&self, only: Option<Uid>) -> Vec<(Uid, u64)> {
        let wanted = only.map_or(Uid(0)..=Uid(u64::MAX), |uid| uid..=uid);
        self.ahead.range(wanted).map(|(&uid, &count)| (uid, count)).collect()
    }

    pub fn tick(&mut self, step: &mut Step) {
        if step.now.since(self.proposed) >= COUNT_EVERY {
            self.record(step);
        }
    }

    pub fn record(&mut self, step: &mut Step) {
        self.proposed = step.now;
        self.early.clear();
        let catalog = step.catalog;
        self.ahead.retain(|&uid, &mut count| {
            catalog.entries().get(uid).is_some() && catalog.hits(uid) < count
        });
        for batch in self.ahead(None).chunks(BATCH) {
            step.propose(None, Command::Count(batch.to_vec()));
        }
    }
}
