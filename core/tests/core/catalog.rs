use std::sync::Arc;

use tpucache_core::catalog::{BlobChanges, Catalog, Change, Command, Outcome};
use tpucache_core::*;

use crate::world::{blob, key, own, put};

fn apply(catalog: &mut Catalog, request: Option<u8>, command: Command) -> Outcome {
    let ask_id = request.map(|request| AskId { node: NodeId(1), id: RequestId([request; 16]) });
    catalog.apply(&Change::new(ask_id, Time(5), command), &mut BlobChanges::default())
}

fn replacing(uid: u64, mut command: Command) -> Command {
    if let Command::Put { replaces, .. } = &mut command {
        replaces.push(Uid(uid));
    }
    command
}

fn with_constants(handle: &str, constants: &str) -> Key {
    Key::new("p".into(), handle.into(), constants.into()).unwrap()
}

fn uid_of(catalog: &Catalog, key: Key) -> Option<u64> {
    catalog.entries().find(&Locator::Key(key)).map(|entry| entry.uid.0)
}

#[test]
fn the_first_put_wins_unless_its_uid_is_named() {
    let catalog = &mut Catalog::default();
    assert_eq!(apply(catalog, None, put(key("k"), 1, blob("a"))), Outcome::Created(Uid(1)));
    assert_eq!(apply(catalog, None, put(key("k"), 2, blob("b"))), Outcome::Taken(Uid(1)));
    assert_eq!(
        apply(catalog, None, replacing(1, put(key("k"), 3, blob("c")))),
        Outcome::Created(Uid(3))
    );
    assert_eq!(
        apply(catalog, None, replacing(1, put(key("k"), 4, blob("d")))),
        Outcome::Taken(Uid(3))
    );
}

#[test]
fn a_repeated_request_gets_its_first_answer_and_does_nothing() {
    let catalog = &mut Catalog::default();
    apply(catalog, Some(1), put(key("k"), 1, blob("a")));
    assert_eq!(apply(catalog, Some(2), Command::Remove(key("k"))), Outcome::Removed(1));
    assert_eq!(apply(catalog, Some(1), put(key("k"), 2, blob("a"))), Outcome::Created(Uid(1)));
    assert_eq!(uid_of(catalog, key("k")), None);
    apply(catalog, Some(3), put(key("k"), 3, blob("a")));
    assert_eq!(apply(catalog, Some(2), Command::Remove(key("k"))), Outcome::Removed(1));
    assert_eq!(uid_of(catalog, key("k")), Some(3));
}

#[test]
fn from_protocol_3_an_answer_outlasts_a_call_at_any_measured_write_rate() {
    let remembers_after_100_000 = |protocol| {
        let catalog = &mut Catalog::default();
        apply(catalog, None, Command::Upgrade(protocol));
        apply(catalog, Some(1), put(key("k"), 1, blob("a")));
        for number in 0..100_000_u64 {
            let id = RequestId(u128::from(number).to_le_bytes());
            let (ask_id, at) = (AskId { node: NodeId(1), id }, Time(5 + number / 10));
            let change = Change::new(Some(ask_id), at, Command::Remove(key("other")));
            catalog.apply(&change, &mut BlobChanges::default());
        }
        catalog.answer(RequestId([1; 16])).is_some()
    };
    assert_eq!([2, 3].map(remembers_after_100_000), [false, true]);
}

#[test]
fn an_entry_with_constants_is_found_by_either_name_and_listed_once() {
    let catalog = &mut Catalog::default();
    apply(catalog, None, put(with_constants("s1", "f1"), 1, blob("a")));
    assert_eq!(uid_of(catalog, with_constants("s1", "changed")), Some(1));
    assert_eq!(uid_of(catalog, with_constants("s2", "f1")), Some(1));
    assert_eq!(uid_of(catalog, with_constants("f1", "s1")), None);
    assert_eq!(uid_of(catalog, key("p")), None);
    assert_eq!(apply(catalog, None, Command::RemovePrefix(own("p".into()))), Outcome::Removed(1));
    assert_eq!(uid_of(catalog, with_constants("s1", "f1")), None);
}

#[test]
fn a_blob_id_lasts_while_any_entry_needs_it_and_is_never_reused() {
    let (catalog, digest) = (&mut Catalog::default(), blob("a").digest);
    apply(catalog, None, put(key("j"), 1, blob("a")));
    apply(catalog, None, put(key("k"), 2, blob("a")));
    apply(catalog, None, Command::Remove(key("j")));
    apply(catalog, None, replacing(2, put(key("k"), 3, blob("a"))));
    assert_eq!(catalog.blobs().id_of(digest), Some(0));
    apply(catalog, None, Command::Remove(key("k")));
    assert_eq!(catalog.blobs().id_of(digest), None);
    apply(catalog, None, put(key("k"), 4, blob("a")));
    assert_eq!(catalog.blobs().id_of(digest), Some(1));
}

#[test]
fn a_full_catalog_forgets_its_oldest_entries_and_no_fingerprint() {
    let catalog = &mut Catalog::default();
    apply(catalog, None, Command::RegisterKey { key: 1, intermediate: own(2) });
    apply(catalog, None, Command::RegisterValue { intermediate: own(2), value: "v".into() });
    for uid in 1..=5 {
        let notes = Notes::from([("note".into(), "x".repeat(limits::CATALOG_BYTES as usize / 4))]);
        let entry = Entry {
            uid: Uid(uid),
            key: key(&uid.to_string()),
            programs: Programs::single(blob("a")),
            notes: notes.into(),
            created: Time(uid),
            host: None,
        };
        apply(catalog, None, Command::Put { entry: Arc::new(entry), replaces: Vec::new() });
    }
    assert_eq!(
        catalog
            .entries()
            .with_prefix(Scope::All, "")
            .map(|listing| listing.entry.uid.0)
            .collect::<Vec<_>>(),
        [3, 4, 5]
    );
    assert_eq!(catalog.fingerprints().count(Scope::All), 1);
}

/// Logs that users have stored hold these very bytes.
#[test]
fn the_stored_form_of_a_put_stays_readable() {
    let stored = [
        &b"\x83\xa6ticket\xc0\xa2at\x05\xa7command\x81\xa3Put\x82\xa5entry\x84\xa3uid\x07\xa3key\x81\xa6prefix\xa1k"[..],
        b"\xa8programs\x81\xa4main\x91\x81\xaaexecutable\x82\xa6digest\xc4\x20",
        &blob("a").digest.0,
        b"\xa4size\xce\x00\x10\x00\x00\xa7created\x07\xa8replaces\x90",
    ];
    let change = Change { by: 0, ..Change::new(None, Time(5), put(key("k"), 7, blob("a"))) };
    assert_eq!(rmp_serde::from_slice::<Change>(&stored.concat()).unwrap(), change);
}
