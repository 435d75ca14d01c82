//! The backlog, with a bucket that follows it late and in any order.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ops::Bound;

use proptest::prelude::*;
use proptest::sample::Index;
use tpucache_core::catalog::{BucketCommand, Catalog, Chore, Command, Listing, Outcome, Serial};
use tpucache_core::{Digest, Key, Uid};

use super::{apply, crowded_key, history, pick, through_a_snapshot};
use crate::world::{blob, own, put};

#[derive(Clone, Debug)]
enum Event {
    Put(Key, String),
    Remove(Key),
    RemovePrefix(String),
    Pin(Key, bool),
    /// A chore is done, but the catalog hears of that only at the next `Report`.
    Do(Index),
    Report,
    /// A miss finds a record in the bucket.
    Lookup(Index),
    Snapshot,
}

fn any_event() -> impl Strategy<Value = Event> {
    prop_oneof![
        4 => (crowded_key(), "[u-z]").prop_map(|(key, blob)| Event::Put(key, blob)),
        2 => crowded_key().prop_map(Event::Remove),
        1 => "[ab]{1,2}".prop_map(Event::RemovePrefix),
        1 => (crowded_key(), any::<bool>()).prop_map(|(key, pinned)| Event::Pin(key, pinned)),
        6 => any::<Index>().prop_map(Event::Do),
        2 => Just(Event::Report),
        3 => any::<Index>().prop_map(Event::Lookup),
        1 => Just(Event::Snapshot),
    ]
}

#[derive(Default)]
struct Backed {
    catalog: Catalog,
    records: BTreeMap<Key, Listing>,
    blobs: HashSet<Digest>,
    unreported: Vec<(Chore, Serial)>,
    /// Entries that a removal has covered, whether the catalog had read them or not.
    removed: BTreeSet<Uid>,
    puts: u64,
}

impl Backed {
    fn tell(&mut self, command: BucketCommand) {
        apply(&mut self.catalog, Command::Bucket(command));
    }

    fn found_cluster(&mut self) {
        self.catalog = Catalog::default();
        self.tell(BucketCommand::Attach(Some("file:///bucket".into())));
    }

    fn chores(&self) -> Vec<(Chore, Serial)> {
        let chores = self.catalog.backlog().starting(Bound::Unbounded);
        chores.map(|(chore, serial)| (chore.clone(), serial)).collect()
    }

    /// As the leader does it.
    fn carry_out(&mut self, chore: Chore, serial: Serial) {
        let backlog = self.catalog.backlog();
        let unneeded = |digest| self.catalog.blobs().id_of(digest).is_none();
        match &chore {
            // A record that has not been read yet may have this name too, or need this blob.
            Chore::Record(name) if !name.is_plain() && backlog.has(&Chore::Scan(None)) => return,
            Chore::Blob(digest) if unneeded(*digest) && backlog.scans().count() > 0 => return,
            Chore::Scan(_) => {
                let listings = self.records.values().cloned().collect();
                self.tell(BucketCommand::Restore { listings, wanted: false });
            }
            Chore::Blob(digest) => {
                self.blobs.remove(digest);
                self.blobs.extend(self.catalog.blobs().id_of(*digest).map(|_| *digest));
            }
            Chore::Record(name) => {
                self.records.remove(name);
                let listing = self.catalog.entries().named(name).cloned();
                self.records.extend(listing.map(|listing| (name.clone(), listing)));
            }
            Chore::Load | Chore::FingerprintKey(_) | Chore::FingerprintPair(_) => {}
            Chore::Audit | Chore::Repair(_) | Chore::Use(_) | Chore::Block(_) | Chore::Job(_) => {}
        }
        self.unreported.push((chore, serial));
    }

    fn remove(&mut self, command: Command, covers: impl Fn(&Key) -> bool) {
        let listed = |catalog: &Catalog| {
            BTreeSet::from_iter(catalog.entries().iter().map(|listing| listing.entry.uid))
        };
        let before = listed(&self.catalog);
        assert!(matches!(apply(&mut self.catalog, command), Outcome::Removed(_)));
        let after = listed(&self.catalog);
        let stored = self.records.values().map(|listing| &listing.entry);
        let covered = stored.filter(|entry| covers(&entry.key)).map(|entry| entry.uid);
        self.removed.extend(covered.chain(before).filter(|uid| !after.contains(uid)));
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Put(key, name) => {
                self.puts += 1;
                apply(&mut self.catalog, put(key, self.puts, blob(&name)));
            }
            Event::Remove(key) => self.remove(Command::Remove(key.clone()), |it| *it == key),
            Event::RemovePrefix(prefix) => self
                .remove(Command::RemovePrefix(own(prefix.clone())), |key| {
                    key.prefix().starts_with(&prefix)
                }),
            Event::Pin(key, pinned) => drop(apply(&mut self.catalog, Command::Pin { key, pinned })),
            Event::Do(index) => {
                if let Some((chore, serial)) = pick(index, self.chores()) {
                    self.carry_out(chore, serial);
                }
            }
            Event::Report => {
                let chores = std::mem::take(&mut self.unreported);
                self.tell(BucketCommand::Followed(chores));
            }
            Event::Lookup(index) => {
                let listings = Vec::from_iter(pick(index, self.records.values().cloned()));
                self.tell(BucketCommand::Restore { listings, wanted: true });
            }
            Event::Snapshot => self.catalog = through_a_snapshot(&self.catalog),
        }
        let entries = self.catalog.entries();
        let back = self.removed.iter().find_map(|&uid| entries.get(uid));
        assert_eq!(back, None, "a removed entry was read back");
    }

    fn catch_up(&mut self) {
        for _ in 0..4 {
            self.chores().into_iter().for_each(|(chore, serial)| self.carry_out(chore, serial));
            self.handle(Event::Report);
        }
        assert_eq!(self.chores(), []);
    }

    fn check_bucket_has_the_catalog(&self) {
        let entries = self.catalog.entries();
        for name in entries.names() {
            let (stored, listed) = (self.records.get(name), entries.named(name));
            assert_eq!(stored.map(recorded), listed.map(recorded), "under {name}");
        }
        for (_, blob) in self.catalog.blobs().iter() {
            assert!(self.blobs.contains(&blob.digest), "a blob is not in the bucket");
        }
    }
}

/// What the bucket keeps of a listing.
fn recorded(listing: &Listing) -> Listing {
    Listing { adopted: false, ..listing.clone() }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_bucket_that_has_caught_up_holds_just_what_the_catalog_does(events in history(any_event())) {
        let mut backed = Backed::default();
        backed.found_cluster();
        events.into_iter().for_each(|event| backed.handle(event));
        backed.catch_up();

        backed.check_bucket_has_the_catalog();
        prop_assert_eq!(backed.records.len(), backed.catalog.entries().names().count());
        prop_assert_eq!(backed.blobs.len(), backed.catalog.blobs().count());

        let listed = |backed: &Backed| {
            let listings = backed.catalog.entries().iter();
            BTreeMap::from_iter(listings.map(|listing| (listing.entry.uid, recorded(listing))))
        };
        let old = listed(&backed);
        backed.found_cluster();
        backed.catch_up();
        prop_assert_eq!(listed(&backed), old);
    }

    #[test]
    fn a_cluster_that_is_still_reading_its_bucket_brings_back_nothing_that_it_removed(
        first_life in history(any_event()),
        second_life in history(any_event()),
    ) {
        let mut backed = Backed::default();
        for events in [first_life, second_life] {
            backed.found_cluster();
            events.into_iter().for_each(|event| backed.handle(event));
            backed.catch_up();
        }
        backed.check_bucket_has_the_catalog();

        backed.found_cluster();
        backed.catch_up();
    }
}
