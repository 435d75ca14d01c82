//! The catalog's entries, against a model that is one list.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use proptest::prelude::*;
use proptest::sample::Index;
use tpucache_core::catalog::{BlobChanges, Catalog, Change, Command, Listing, Outcome};
use tpucache_core::*;

use super::{crowded_key, history, pick, through_a_snapshot};
use crate::world::{blob, own};

#[derive(Clone, Debug)]
enum Event {
    Put {
        key: Key,
        blobs: Vec<String>,
        replaces: Vec<Index>,
    },
    Remove(Key),
    RemovePrefix(String),
    Pin(Key, bool),
    Touch(Index),
    /// `overtaken` if the entry has been used since the leader decided.
    Expire {
        entry: Index,
        overtaken: bool,
    },
    Abandon(Index),
    Repeat(Index),
    Snapshot,
}

fn any_event() -> impl Strategy<Value = Event> {
    let (blobs, replaces) =
        (prop::collection::vec("[wxyz]", 1..4), prop::collection::vec(any::<Index>(), 0..4));
    prop_oneof![
        6 => (crowded_key(), blobs, replaces).prop_map(|(key, blobs, replaces)| Event::Put { key, blobs, replaces }),
        1 => crowded_key().prop_map(Event::Remove),
        1 => "[ab]{1,2}".prop_map(Event::RemovePrefix),
        3 => (crowded_key(), any::<bool>()).prop_map(|(key, pinned)| Event::Pin(key, pinned)),
        1 => any::<Index>().prop_map(Event::Touch),
        2 => any::<(Index, bool)>().prop_map(|(entry, overtaken)| Event::Expire { entry, overtaken }),
        1 => any::<Index>().prop_map(Event::Abandon),
        2 => any::<Index>().prop_map(Event::Repeat),
        1 => Just(Event::Snapshot),
    ]
}

#[derive(Default)]
struct Model(Vec<Listing>);

impl Model {
    /// The entries that answer to a key: that of its session, then that of its constants.
    fn rivals(&self, key: &Key) -> Vec<Uid> {
        let shares = |part: fn(&Key) -> &str| {
            move |other: &Key| !part(key).is_empty() && part(key) == part(other)
        };
        let both_plain = |other: &Key| key.is_plain() && other.is_plain();
        let tests: [&dyn Fn(&Key) -> bool; 3] =
            [&shares(Key::session_handle), &shares(Key::const_fingerprint), &both_plain];
        let entries = self.0.iter().map(|listing| &listing.entry);
        let alike = entries.filter(|entry| entry.key.prefix() == key.prefix());
        let found = tests.iter().filter_map(|test| alike.clone().find(|entry| test(&entry.key)));
        found.map(|entry| entry.uid).collect()
    }

    fn remove(&mut self, doomed: impl Fn(&Listing) -> bool) -> Vec<Listing> {
        self.0.extract_if(.., |listing| doomed(listing)).collect()
    }

    fn apply(&mut self, command: &Command, at: Time) -> Outcome {
        let count = |removed: Vec<Listing>| Outcome::Removed(removed.len() as u64);
        match command {
            Command::Put { entry, replaces } => {
                let rivals = self.rivals(&entry.key);
                if let Some(&winner) = rivals.iter().find(|rival| !replaces.contains(rival)) {
                    return Outcome::Taken(winner);
                }
                let replaced = self.remove(|listing| rivals.contains(&listing.entry.uid));
                let pinned = replaced.iter().any(|listing| listing.pinned);
                self.0.push(Listing {
                    entry: entry.clone(),
                    used: at,
                    pinned,
                    offset_ms: 0,
                    adopted: false,
                    returns: Default::default(),
                });
                Outcome::Created(entry.uid)
            }
            Command::Remove(key) => {
                let found = self.rivals(key).first().copied();
                count(self.remove(|listing| Some(listing.entry.uid) == found))
            }
            Command::RemovePrefix(prefix) => {
                count(self.remove(|listing| listing.entry.key.prefix().starts_with(&prefix.name)))
            }
            Command::Pin { key, pinned } => {
                let found = self.rivals(key).first().copied();
                for listing in self.0.iter_mut().filter(|it| Some(it.entry.uid) == found) {
                    (listing.pinned, listing.used) = (*pinned, at);
                }
                Outcome::Pinned(found.is_some())
            }
            Command::Touch(uids) => {
                let used = self.0.iter_mut().filter(|listing| uids.contains(&listing.entry.uid));
                used.for_each(|listing| listing.used = at);
                Outcome::Done
            }
            Command::Expire(unused) => {
                self.remove(|it| !it.pinned && unused.contains(&(it.used, it.entry.uid)));
                Outcome::Done
            }
            Command::Abandon(uids) => {
                self.remove(|listing| !listing.pinned && uids.contains(&listing.entry.uid));
                Outcome::Done
            }
            other => unreachable!("no event makes {other:?}"),
        }
    }

    fn command(&self, event: Event, at: Time) -> Option<Command> {
        let uid = |index| pick(index, &self.0).map(|listing| listing.entry.uid);
        Some(match event {
            Event::Put { key, blobs, replaces } => {
                let program =
                    |name: &String| Program { executable: blob(name), ..Program::default() };
                let programs =
                    Programs { main: blobs.iter().map(program).collect(), ..Programs::default() };
                let entry = Entry {
                    uid: Uid(at.0),
                    key,
                    programs,
                    notes: Notes::new().into(),
                    created: at,
                    host: None,
                };
                let replaces = replaces.into_iter().filter_map(uid).collect();
                Command::Put { entry: Arc::new(entry), replaces }
            }
            Event::Remove(key) => Command::Remove(key),
            Event::RemovePrefix(prefix) => Command::RemovePrefix(own(prefix)),
            Event::Pin(key, pinned) => Command::Pin { key, pinned },
            Event::Touch(entry) => Command::Touch(vec![uid(entry)?]),
            Event::Abandon(entry) => Command::Abandon(vec![uid(entry)?]),
            Event::Expire { entry, overtaken } => {
                let Listing { entry, used, .. } = pick(entry, &self.0)?;
                Command::Expire(vec![(Time(used.0 - u64::from(overtaken)), entry.uid)])
            }
            Event::Repeat(_) | Event::Snapshot => return None,
        })
    }

    fn check(&self, catalog: &Catalog) {
        let mut listed = Vec::from_iter(catalog.entries().with_prefix(Scope::All, "").cloned());
        listed.sort_by_key(|listing| listing.entry.uid);
        assert_eq!(listed, self.0);
        for key in self.0.iter().map(|listing| &listing.entry.key) {
            let rivals = catalog.entries().rivals(key).map(|entry| entry.uid);
            assert_eq!(Vec::from_iter(rivals), self.rivals(key));
        }

        let (pinned, mut unpinned): (Vec<_>, Vec<_>) = self.0.iter().partition(|it| it.pinned);
        unpinned.sort_by_key(|listing| listing.used);
        let least_used = catalog.entries().least_used(Team::DEFAULT);
        assert_eq!(least_used, unpinned.first().map(|it| it.entry.uid));

        let table = catalog.blobs();
        let needed: HashSet<Blob> = self.0.iter().flat_map(|it| it.entry.blobs()).collect();
        assert_eq!(HashSet::from_iter(table.iter().map(|(_, blob)| blob)), needed);
        assert_eq!(table.bytes(), needed.iter().map(|blob| blob.size).sum::<u64>());
        let pinned: HashSet<Blob> = pinned.iter().flat_map(|it| it.entry.blobs()).collect();
        assert_eq!(HashSet::from_iter(table.pinned()), pinned);
        assert_eq!(catalog.weight() == 0, self.0.is_empty());
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn the_catalog_does_what_the_model_does_through_repeats_and_snapshots(
        events in history(any_event()),
    ) {
        let (mut catalog, mut model) = (Catalog::default(), Model::default());
        let mut answered: Vec<(Change, Outcome)> = Vec::new();
        let mut blob_ids = HashMap::new();
        for (at, event) in (1..).map(Time).zip(events) {
            let mut blob_changes = BlobChanges::default();
            if let Some(command) = model.command(event.clone(), at) {
                let id = RequestId(u128::from(at.0).to_be_bytes());
                let change = Change::new(Some(AskId { node: NodeId(1), id }), at, command);
                let outcome = catalog.apply(&change, &mut blob_changes);
                prop_assert_eq!(outcome, model.apply(&change.command, at));
                answered.push((change, outcome));
            } else if let Event::Repeat(index) = event
                && let Some((change, outcome)) = pick(index, &answered)
            {
                let repeat = Change { at, ..change.clone() };
                prop_assert_eq!(catalog.apply(&repeat, &mut blob_changes), *outcome);
            } else {
                let restored = through_a_snapshot(&catalog);
                prop_assert_eq!(&restored, &catalog);
                catalog = restored;
            }
            model.check(&catalog);
            for digest in blob_changes.added {
                let blob_id = catalog.blobs().id_of(digest).unwrap();
                prop_assert_eq!(blob_ids.insert(blob_id, digest), None, "a blob id is never reused");
            }
        }
    }
}
