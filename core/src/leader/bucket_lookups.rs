//! Looks in the bucket before a key is called missing: once for all who ask, and never for long.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use super::step::Step;
use crate::catalog::Chore;
use crate::sharing::Bound;
use crate::{AskId, Key, Team, Time};

/// How long a miss waits for the bucket while the catalog has yet to read all of it.
const WAIT_WHILE_SCANNING: Duration = Duration::from_secs(3);
/// After that, the bucket can only add what another cluster wrote or a full catalog let go of.
const WAIT: Duration = Duration::from_millis(500);
/// A worker that has missed asks for the lease next, which needs no second look.
const REMEMBER_FOR: Duration = Duration::from_secs(2);
const PROBE_EVERY: Duration = Duration::from_secs(1);
const UNDER_WAY: Bound = Bound(256);
const MOST_REMEMBERED: usize = 65_536;

#[derive(Default)]
pub(super) struct BucketLookups {
    under_way: HashMap<Key, Lookup>,
    ended: HashMap<Key, Time>,
    /// Why the bucket cannot be read. What only it holds is then missing.
    outage: Option<String>,
    /// Whether the last look took too long. No miss waits until one is prompt again.
    slow: bool,
    probed: Time,
}

struct Lookup {
    until: Time,
    waiters: BTreeSet<AskId>,
}

impl BucketLookups {
    pub fn outage(&self) -> Option<&str> {
        self.outage.as_deref()
    }

    pub fn failed(&mut self, why: String) {
        self.outage = Some(why);
    }

    /// Starts a lookup of a key that the catalog lacks. Returns whether the ask should wait for it.
    pub fn look_for(&mut self, key: &Key, ask_id: AskId, step: &mut Step) -> bool {
        let backlog = step.catalog.backlog();
        if backlog.url().is_none()
            || self.outage.is_some()
            || self.ended.contains_key(key)
            || backlog.supersedes(key)
        {
            return false;
        }
        let slow = self.slow;
        let lookup = self.start(key, step).filter(|lookup| !slow && step.now < lookup.until);
        lookup.map(|lookup| lookup.waiters.insert(ask_id)).is_some()
    }

    /// Ends a lookup, whose entry, if any, is in the catalog by now. Returns the asks that waited.
    pub fn finish(&mut self, key: Key, result: Result<(), String>, now: Time) -> BTreeSet<AskId> {
        let Some(Lookup { until, waiters }) = self.under_way.remove(&key) else {
            return BTreeSet::new();
        };
        (self.outage, self.slow) = (result.err(), now >= until);
        if self.ended.len() >= MOST_REMEMBERED {
            self.ended.clear();
        }
        self.ended.insert(key, now);
        waiters
    }

    /// Returns the asks that have waited long enough.
    pub fn tick(&mut self, step: &mut Step) -> BTreeSet<AskId> {
        self.ended.retain(|_, at| step.now.since(*at) < REMEMBER_FOR);
        if self.outage.is_some() {
            self.probe(step);
        }
        let mut impatient = BTreeSet::new();
        for lookup in self.under_way.values_mut().filter(|lookup| step.now >= lookup.until) {
            self.slow = true;
            impatient.append(&mut lookup.waiters);
        }
        impatient
    }

    /// Finds out whether the bucket answers, by looking for the empty key, which no entry has.
    pub fn probe(&mut self, step: &mut Step) {
        if step.now.since(self.probed) >= PROBE_EVERY {
            self.probed = step.now;
            self.start(&Key::lower_bound(Team::DEFAULT, ""), step);
        }
    }

    fn start(&mut self, key: &Key, step: &mut Step) -> Option<&mut Lookup> {
        let own = || 1 + self.under_way.keys().filter(|it| it.team() == key.team()).count() as u64;
        let has_room =
            UNDER_WAY.allows(1 + self.under_way.len() as u64, own, step.catalog.shares());
        if has_room && !self.under_way.contains_key(key) {
            let backlog = step.catalog.backlog();
            let scanning = backlog.is_unread() || backlog.has(&Chore::Scan(None));
            let until = step.now + if scanning { WAIT_WHILE_SCANNING } else { WAIT };
            self.under_way.insert(key.clone(), Lookup { until, waiters: BTreeSet::new() });
            step.look_in_bucket(key.clone());
        }
        self.under_way.get_mut(key)
    }
}
