//! Golden bytes: what a release wrote must be read, mean the same, and be written so that it can
//! read it again.

use std::collections::BTreeSet;

use openraft::{EntryPayload, Vote};
use rmpv::Value;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tpucache_core::catalog::{BlobChanges, Catalog, Change, Command, Image};
use tpucache_core::recovery::ReplicaState;
use tpucache_core::uplink::{Down, Up};
use tpucache_core::{Key, Member, NodeId, Team, Time};

use crate::encoding::{decode, encode};
use crate::leader::UplinkReply;
use crate::peers::{Hello, Reply};
use crate::raft::{self, format};
use crate::transfers::Piece;

const PROTOCOL_2: &str = include_str!("../tests/fixtures/protocol-2.txt");

fn goldens() -> impl Iterator<Item = (&'static str, Vec<u8>)> {
    let lines = PROTOCOL_2.lines().filter(|line| !line.starts_with('#'));
    lines.map(|line| line.split_once(' ').unwrap()).map(|(kind, hex)| {
        let byte = |at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap();
        (kind, (0..hex.len()).step_by(2).map(byte).collect())
    })
}

fn tree(bytes: &[u8]) -> Value {
    rmpv::decode::read_value(&mut &bytes[..]).unwrap()
}

fn bytes_of(tree: &Value) -> Vec<u8> {
    let mut bytes = Vec::new();
    rmpv::encode::write_value(&mut bytes, tree).unwrap();
    bytes
}

fn without(field: &str, tree: Value) -> Value {
    match tree {
        Value::Map(all) => {
            let others = all.into_iter().filter(|(name, _)| name.as_str() != Some(field));
            Value::Map(others.map(|(name, value)| (name, without(field, value))).collect())
        }
        Value::Array(all) => all.into_iter().map(|value| without(field, value)).collect(),
        leaf => leaf,
    }
}

/// Whether `ours` has all of `theirs`. A release skips the fields that it does not know.
fn covers(ours: &Value, theirs: &Value) -> bool {
    match (ours, theirs) {
        (Value::Map(ours), Value::Map(theirs)) => theirs.iter().all(|(name, theirs)| {
            ours.iter().any(|ours| ours.0 == *name && covers(&ours.1, theirs))
        }),
        (Value::Array(ours), Value::Array(theirs)) => {
            ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(a, b)| covers(a, b))
        }
        _ => ours == theirs,
    }
}

fn again<T: Serialize + DeserializeOwned>(bytes: &[u8]) -> Vec<u8> {
    encode(&decode::<T>(bytes).unwrap())
}

/// The same, by way of openraft's type.
fn through<T: Serialize + DeserializeOwned + From<U>, U: From<T>>(bytes: &[u8]) -> Vec<u8> {
    encode(&T::from(U::from(decode::<T>(bytes).unwrap())))
}

fn changes() -> impl Iterator<Item = Change> {
    let entries = goldens().filter(|(kind, _)| *kind == "log-entry");
    entries.filter_map(|(_, bytes)| {
        match raft::LogEntry::from(decode::<format::LogEntry>(&bytes).unwrap()).payload {
            EntryPayload::Normal(change) => Some(change),
            _ => None,
        }
    })
}

fn golden_catalog() -> Catalog {
    decode::<Image>(&goldens().find(|(kind, _)| *kind == "catalog").unwrap().1).unwrap().into()
}

#[test]
fn all_that_the_release_wrote_is_read_and_written_alike() {
    let mut kinds = BTreeSet::new();
    for (kind, golden) in goldens() {
        let rewrite = match kind {
            "log-entry" => through::<format::LogEntry, raft::LogEntry>,
            "log-id" => through::<format::LogId, raft::LogId>,
            "vote" => through::<format::Vote, raft::Vote>,
            "snapshot-meta" => through::<format::SnapshotMeta, raft::SnapshotMeta>,
            "catalog" => again::<Image>,
            "raft-call" => again::<format::Call>,
            "append-response" => again::<format::AppendResponse>,
            "vote-response" => again::<format::VoteResponse>,
            "install-response" => again::<format::InstallResponse>,
            "transfer-response" => again::<format::TransferResponse>,
            "hello" => again::<Hello>,
            "reply" => again::<Reply>,
            "uplink-reply" => again::<UplinkReply>,
            "piece" => again::<Piece>,
            "replica-state" => again::<(ReplicaState, Vec<Member>)>,
            "up" => again::<Up>,
            "down" => again::<(u64, Down)>,
            other => panic!("no type is known for {other}"),
        };
        let (ours, theirs) = (tree(&rewrite(&golden)), tree(&golden));
        assert!(covers(&ours, &theirs), "{kind}:\n  ours {ours}\ntheirs {theirs}");
        kinds.insert(kind);
    }
    assert_eq!(kinds.len(), 17);
}

#[test]
fn the_releases_log_comes_to_the_releases_catalog() {
    let mut catalog = Catalog::default();
    for change in changes() {
        assert_eq!(change.protocol(), 2);
        catalog.apply(&change, &mut BlobChanges::default());
    }
    // No command reads these notes, and the release drops them as it reads a snapshot.
    let image = without("counted", without("adopted", tree(&encode(&Image::from(&catalog)))));
    assert_eq!(Catalog::from(decode::<Image>(&bytes_of(&image)).unwrap()), golden_catalog());
}

#[test]
fn the_same_log_comes_to_another_catalog_under_the_next_protocol() {
    let mut catalog = Catalog::founded();
    changes().for_each(|change| _ = catalog.apply(&change, &mut BlobChanges::default()));
    assert_ne!(catalog.backlog(), golden_catalog().backlog());
}

#[test]
fn notes_between_leaders_change_no_outcome() {
    let (mut plain, mut noted) = (Catalog::default(), Catalog::default());
    for change in changes() {
        let with_notes = Change { age: Some(Time(7)), trial: Some(true), ..change.clone() };
        let blobs = &mut BlobChanges::default();
        assert_eq!(noted.apply(&with_notes, blobs), plain.apply(&change, blobs));
    }
    assert_eq!(noted.backlog(), plain.backlog());
    let [noted, plain] = [noted, plain].map(|it| it.entries().least_used(Team::DEFAULT));
    assert_eq!(noted, plain);
}

#[test]
fn a_teams_key_needs_a_protocol_that_the_release_does_not_speak() {
    let stored = Value::Map(vec![("team".into(), "ci".into()), ("prefix".into(), "k".into())]);
    let bytes = bytes_of(&stored);
    let key: Key = decode(&bytes).unwrap();

    assert_ne!(key, Key::plain("k").unwrap());
    assert_eq!(encode(&key.shared_name()), bytes);
    assert_eq!(Change::new(None, Time(0), Command::Remove(key)).protocol(), 3);
}

#[test]
fn a_released_candidate_takes_over_only_from_the_leader_of_the_term_before() {
    let authority_under = |term| {
        let mut calls =
            goldens().filter(|(kind, _)| *kind == "raft-call").map(|(_, it)| decode(&it).unwrap());
        let Some(format::Call::Vote(request)) = calls.nth(1) else {
            panic!("the second call is a vote")
        };
        request.received_under(Vote::new_committed(term, NodeId(1))).leadership_transfer_from
    };
    assert_eq!([3, 4].map(authority_under), [Some(Vote::new_committed(3, NodeId(1))), None]);
}
