//! The entries, found by uid, by name and by last use.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::entry::is_default;
use crate::{Entry, Key, Locator, Scope, Team, Time, Uid};

/// The most keys that a search for the entries of one function goes through.
const MOST_SIBLINGS: usize = 4096;

/// An entry, and what can change about it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Listing {
    pub entry: Arc<Entry>,
    /// When the entry was last used. It is coarse, so that few hits cost a write to the log.
    pub used: Time,
    pub pinned: bool,
    /// How far the clock of `used` was ahead of the cluster's age.
    #[serde(default)]
    pub offset_ms: i64,
    /// Whether the entry was read from the bucket, and has not been used here since.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub adopted: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub returns: Returns,
}

/// How often a key has been wanted again after a pause, which is about how often its jobs have
/// restarted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Returns {
    pub count: u32,
    /// All the pauses together.
    pub minutes: u32,
}

impl Returns {
    pub(super) fn and_after(self, pause: Duration) -> Returns {
        let minutes = u32::try_from(pause.as_secs() / 60).unwrap_or(u32::MAX);
        let count = self.count.saturating_add((minutes > 0).into());
        Returns { count, minutes: self.minutes.saturating_add(minutes) }
    }
}

impl Listing {
    /// How long the entry has gone unused when the cluster has this age.
    pub fn unused_at(&self, age: Time) -> Duration {
        age.since(self.used.shifted(-self.offset_ms))
    }
}

/// The sums over one team's entries.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Account {
    pub entries: u64,
    pub pinned_bytes: u64,
    pub(super) weight: u64,
    pub(super) pinned_weight: u64,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Entries {
    by_uid: HashMap<Uid, Listing>,
    by_name: BTreeMap<Key, Uid>,
    /// Each team's entries that are not pinned, by their last use.
    by_use: BTreeSet<(Team, Time, Uid)>,
    accounts: BTreeMap<Team, Account>,
    weight: u64,
    pinned_weight: u64,
}

impl Entries {
    pub fn count(&self) -> usize {
        self.by_uid.len()
    }

    pub fn listing(&self, uid: Uid) -> Option<&Listing> {
        self.by_uid.get(&uid)
    }

    pub fn get(&self, uid: Uid) -> Option<&Arc<Entry>> {
        self.listing(uid).map(|listing| &listing.entry)
    }

    /// The entry that is filed under just this name.
    pub fn named(&self, name: &Key) -> Option<&Listing> {
        self.listing(*self.by_name.get(name)?)
    }

    pub fn names(&self) -> impl Iterator<Item = &Key> {
        self.by_name.keys()
    }

    pub fn find(&self, locator: &Locator) -> Option<&Arc<Entry>> {
        match locator {
            Locator::Key(key) => self.rivals(key).next(),
            Locator::Uid(uid) => self.get(*uid),
        }
    }

    /// The entries under the key's names, in the order of a lookup.
    pub fn rivals<'a>(&'a self, key: &Key) -> impl Iterator<Item = &'a Arc<Entry>> {
        key.names().filter_map(|name| Some(&self.named(&name)?.entry))
    }

    /// Each entry whose key's prefix starts with `prefix`, once, by team and in key order.
    pub fn with_prefix<'a>(
        &'a self,
        scope: Scope,
        prefix: &str,
    ) -> impl Iterator<Item = &'a Listing> {
        let of_team = move |team| {
            let names = self.by_name.range(Key::lower_bound(team, prefix)..);
            names.take_while(move |(it, _)| it.team() == team && it.prefix().starts_with(prefix))
        };
        (self.teams().filter(move |&team| scope.covers(team)).flat_map(of_team))
            .map(|(name, uid)| (name, &self.by_uid[uid]))
            .filter(|(name, listing)| **name == *listing.entry.key.shared_name())
            .map(|(_, listing)| listing)
    }

    /// The team's entries whose keys are JAX's for this function.
    pub fn of_function<'a>(
        &'a self,
        team: Team,
        function: &'a str,
    ) -> impl Iterator<Item = &'a Entry> {
        let names = self.by_name.range(Key::range_of(team, function)).take(MOST_SIBLINGS);
        let own = names.filter(move |(name, _)| name.function() == Some(function));
        own.map(|(_, uid)| &*self.by_uid[uid].entry)
    }

    /// The team's other entries of the key's function, if it is one of JAX's keys.
    pub fn siblings<'a>(&'a self, team: Team, key: &'a Key) -> impl Iterator<Item = &'a Entry> {
        let all = key.function().into_iter().flat_map(move |it| self.of_function(team, it));
        all.filter(move |entry| entry.key.prefix() != key.prefix())
    }

    /// The teams that have entries.
    pub fn teams(&self) -> impl Iterator<Item = Team> {
        self.accounts.keys().copied()
    }

    pub fn account(&self, team: Team) -> Account {
        self.accounts.get(&team).copied().unwrap_or_default()
    }

    /// In no order.
    pub fn iter(&self) -> impl Iterator<Item = &Listing> {
        self.by_uid.values()
    }

    /// The team's entry that has gone unused for longest, of those that are not pinned.
    pub fn least_used(&self, team: Team) -> Option<Uid> {
        let first = self.by_use.range((team, Time(0), Uid(0))..).next();
        first.filter(|(owner, ..)| *owner == team).map(|&(.., uid)| uid)
    }

    pub(super) fn weight(&self) -> u64 {
        self.weight
    }

    pub(super) fn pinned_weight(&self) -> u64 {
        self.pinned_weight
    }

    pub(super) fn insert(&mut self, listing: Listing) {
        let Listing { entry, used, pinned, .. } = &listing;
        self.by_name.extend(entry.key.names().map(|name| (name.into_owned(), entry.uid)));
        let (team, weight) = (entry.key.team(), weight(entry));
        let account = self.accounts.entry(team).or_default();
        account.entries += 1;
        account.weight += weight;
        self.weight += weight;
        if *pinned {
            account.pinned_bytes += entry.size();
            account.pinned_weight += weight;
            self.pinned_weight += weight;
        } else {
            self.by_use.insert((team, *used, entry.uid));
        }
        self.by_uid.insert(entry.uid, listing);
    }

    pub(super) fn remove(&mut self, uid: Uid) -> Option<Listing> {
        let listing = self.by_uid.remove(&uid)?;
        let Listing { entry, used, pinned, .. } = &listing;
        for name in entry.key.names() {
            self.by_name.remove(&name);
        }
        let (team, weight) = (entry.key.team(), weight(entry));
        let account = self.accounts.get_mut(&team).expect("the entry has been counted");
        account.entries -= 1;
        account.weight -= weight;
        self.weight -= weight;
        if *pinned {
            account.pinned_bytes -= entry.size();
            account.pinned_weight -= weight;
            self.pinned_weight -= weight;
        } else {
            self.by_use.remove(&(team, *used, uid));
        }
        if account.entries == 0 {
            self.accounts.remove(&team);
        }
        Some(listing)
    }

    pub(super) fn count_return(&mut self, uid: Uid, age: Time) {
        self.by_uid
            .entry(uid)
            .and_modify(|it| it.returns = it.returns.and_after(it.unused_at(age)));
    }

    pub(super) fn touch(&mut self, uid: Uid, at: Time, offset_ms: i64) {
        let Some(listing) = self.by_uid.get_mut(&uid) else { return };
        let team = listing.entry.key.team();
        if self.by_use.remove(&(team, listing.used, uid)) {
            self.by_use.insert((team, at, uid));
        }
        (listing.used, listing.offset_ms, listing.adopted) = (at, offset_ms, false);
    }
}

/// Roughly the memory that an entry and its indexes take. Every replica must forget the same
/// entries, so these figures change only with a new protocol version, through `protocol::Rules`.
pub(super) fn weight(entry: &Entry) -> u64 {
    let notes: usize = entry.notes.iter().map(|(name, note)| 64 + name.len() + note.len()).sum();
    let programs = 128 * (entry.programs.iter().count() + entry.blobs().count());
    400 + 2 * entry.key.size() + (notes + programs) as u64
}
