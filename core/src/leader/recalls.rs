//! Looks in the bucket before a key is called missing: once for all who ask, and never for long.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use super::Step;
use crate::catalog::Chore;
use crate::{Key, Ticket, Time};

/// How long a miss waits for the bucket while the catalog is still being read from it, and after
/// that, when it can only hold what another cluster wrote or a full catalog let go of.
const WAIT_WHILE_SURVEYING: Duration = Duration::from_secs(3);
const WAIT: Duration = Duration::from_millis(500);
/// A worker that has missed asks for the lease next, which needs no second look.
const REMEMBER_FOR: Duration = Duration::from_secs(2);
const PROBE_EVERY: Duration = Duration::from_secs(1);
const UNDER_WAY: usize = 256;
const REMEMBERED: usize = 65_536;

#[derive(Default)]
pub(super) struct Recalls {
    under_way: HashMap<Key, Recall>,
    ended: HashMap<Key, Time>,
    /// Why the bucket cannot be read. What only it holds is then missing.
    outage: Option<String>,
    /// Whether the last look took too long. No miss waits until one is prompt again.
    slow: bool,
    probed: Time,
}

struct Recall {
    until: Time,
    waiters: BTreeSet<Ticket>,
}

impl Recalls {
    pub fn outage(&self) -> Option<&str> {
        self.outage.as_deref()
    }

    pub fn failed(&mut self, why: String) {
        self.outage = Some(why);
    }

    /// Has the bucket asked for a key that the catalog lacks. Returns whether the ask should wait.
    pub fn look_for(&mut self, key: &Key, ticket: Ticket, step: &mut Step) -> bool {
        let backlog = step.catalog.backlog();
        if backlog.url().is_none()
            || self.outage.is_some()
            || self.ended.contains_key(key)
            || backlog.supersedes(key)
        {
            return false;
        }
        let slow = self.slow;
        let recall = self.start(key, step).filter(|recall| !slow && step.now < recall.until);
        recall.map(|recall| recall.waiters.insert(ticket)).is_some()
    }

    /// Whatever was found is in the catalog now. Returns the asks that waited.
    pub fn finish(&mut self, key: Key, result: Result<(), String>, now: Time) -> BTreeSet<Ticket> {
        let Some(Recall { until, waiters }) = self.under_way.remove(&key) else {
            return BTreeSet::new();
        };
        (self.outage, self.slow) = (result.err(), now >= until);
        if self.ended.len() >= REMEMBERED {
            self.ended.clear();
        }
        self.ended.insert(key, now);
        waiters
    }

    /// Returns the asks that have waited long enough.
    pub fn tick(&mut self, step: &mut Step) -> BTreeSet<Ticket> {
        self.ended.retain(|_, at| step.now.since(*at) < REMEMBER_FOR);
        if self.outage.is_some() && step.now.since(self.probed) >= PROBE_EVERY {
            self.probed = step.now;
            // No entry has the empty key, so this only shows whether the bucket answers.
            self.start(&Key::lower_bound(""), step);
        }
        let mut impatient = BTreeSet::new();
        for recall in self.under_way.values_mut().filter(|recall| step.now >= recall.until) {
            self.slow = true;
            impatient.append(&mut recall.waiters);
        }
        impatient
    }

    fn start(&mut self, key: &Key, step: &mut Step) -> Option<&mut Recall> {
        if !self.under_way.contains_key(key) && self.under_way.len() < UNDER_WAY {
            let surveying = step.catalog.backlog().has(&Chore::Survey(None));
            let until = step.now + if surveying { WAIT_WHILE_SURVEYING } else { WAIT };
            self.under_way.insert(key.clone(), Recall { until, waiters: BTreeSet::new() });
            step.recall(key.clone());
        }
        self.under_way.get_mut(key)
    }
}
