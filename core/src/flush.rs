//! A wait for the bucket to catch up: what it is for, how long it is worth, and what it left undone.

use std::ops::Bound;
use std::time::Duration;

use crate::catalog::{Catalog, Chore, RemovalCause, Serial};
use crate::{Key, Scope, Time};

/// How long the bucket may make no progress. Several retries fit in this, so a passing failure does
/// not end the wait.
const STALLED_AFTER: Duration = Duration::from_secs(10);
/// The same while a request is under way: longer than the node lets one part of an upload take.
const HOPELESS_AFTER: Duration = Duration::from_secs(130);

/// What the leader's writing has come to.
#[derive(Clone, Copy)]
pub struct Traffic {
    /// Grows as the bucket takes things. An upload that fails is subtracted again.
    pub sent: u64,
    /// Whether a request is under way.
    pub busy: bool,
}

#[derive(Debug, PartialEq)]
pub enum Progress {
    Done,
    Moving,
    /// A request is taking long. That is worth waiting for only if the bucket answers another.
    Slow,
    Stalled,
}

pub struct Flush {
    /// The last serial that is waited for. Otherwise other jobs could keep this one waiting for
    /// ever.
    through: Serial,
    fewest_chores: usize,
    most_sent: u64,
    progressed: Time,
}

/// What the bucket lacks.
#[derive(Debug, Default, PartialEq)]
pub struct Shortfall {
    pub entries: Vec<Key>,
    pub removals: u64,
    pub fingerprints: u64,
}

impl Flush {
    pub fn new(catalog: &Catalog, now: Time) -> Flush {
        let through = catalog.backlog().serial();
        Flush { through, fewest_chores: usize::MAX, most_sent: 0, progressed: now }
    }

    pub fn progress(&mut self, catalog: &Catalog, traffic: Traffic, now: Time) -> Progress {
        let chores = self.chores(catalog).count();
        if chores < self.fewest_chores || traffic.sent > self.most_sent {
            self.progressed = now;
        }
        self.fewest_chores = chores;
        self.most_sent = self.most_sent.max(traffic.sent);
        match now.since(self.progressed) {
            _ if chores == 0 => Progress::Done,
            still if still < STALLED_AFTER => Progress::Moving,
            still if still < HOPELESS_AFTER && traffic.busy => Progress::Slow,
            _ => Progress::Stalled,
        }
    }

    /// What the bucket still lacks, with the entries evicted since `start` before they were
    /// uploaded.
    pub fn shortfall(&self, catalog: &Catalog, scope: Scope, start: Time) -> Shortfall {
        let mut shortfall = Shortfall::default();
        let is_listed = |name: &Key| catalog.entries().named(name).is_some();
        for chore in self.chores(catalog).filter(|it| it.team().is_some_and(|it| scope.covers(it)))
        {
            match chore {
                Chore::Record(name) | Chore::Repair(name) if *name != *name.shared_name() => {}
                Chore::Repair(name) => shortfall.entries.push(name.clone()),
                Chore::Record(name) if is_listed(name) => shortfall.entries.push(name.clone()),
                Chore::Record(_) | Chore::Scan(_) | Chore::Block(_) => shortfall.removals += 1,
                Chore::FingerprintPair(_) => shortfall.fingerprints += 1,
                Chore::FingerprintKey(_) | Chore::Blob(_) | Chore::Use(_) => {}
                Chore::Audit | Chore::Load | Chore::Job(_) => {}
            }
        }
        let evicted =
            catalog.removals().since(start).filter(|&(_, cause)| cause == RemovalCause::Unheld);
        let evicted = evicted.map(|(name, _)| name).filter(|name| scope.covers(name.team()));
        shortfall.entries.extend(evicted.filter(|name| !is_listed(name)).cloned());
        shortfall
    }

    /// The chores that are waited for, which leaves out those that only read the bucket.
    fn chores<'a>(&self, catalog: &'a Catalog) -> impl Iterator<Item = &'a Chore> {
        let writes = catalog.backlog().starting(Bound::Excluded(&Chore::Scan(None)));
        writes.filter(|&(_, serial)| serial <= self.through).map(|(chore, _)| chore)
    }
}
