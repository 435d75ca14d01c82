//! One set of tests for both implementations of `Lookup`.

use bytes::Bytes;
use tpucache_client::{Client, EntryInfo, Error, Key, Locator, Lookup};
use tpucache_client::{Program, ProgramRef, Programs, Target, Uid};

use crate::{Cache, program};

macro_rules! for_both {
    ($($test:ident),* $(,)?) => {
        mod in_process {
            $(#[tokio::test]
            async fn $test() {
                let cache = super::Cache::start().await;
                super::$test(&cache.client(0), cache.daemon.lookup()).await;
            })*
        }

        mod remote {
            $(#[tokio::test]
            async fn $test() {
                let cache = super::Cache::start().await;
                super::$test(&cache.client(0), cache.client(1 << 30)).await;
            })*
        }
    };
}

for_both![
    every_program_is_found_by_proto_key_and_by_uid,
    a_missing_sub_entry_is_empty,
    an_unknown_key_uid_or_index_is_not_found,
    a_key_that_is_being_compiled_is_not_found_until_it_is_put,
    a_program_stays_valid_after_its_entry_is_gone,
];

fn by_uid(uid: Uid, core: u32, target: Target) -> ProgramRef {
    ProgramRef { entry: Locator::Uid(uid), core, target }
}

fn by_key(proto_key: &str, target: Target) -> ProgramRef {
    ProgramRef::from_proto_key(proto_key, target).unwrap()
}

fn is_not_found<T>(result: Result<T, Error>) -> bool {
    matches!(result, Err(Error::NotFound(_)))
}

async fn every_program_is_found_by_proto_key_and_by_uid(writer: &Client, lookup: impl Lookup) {
    let described = Program {
        compiler_metadata: "compiler".into(),
        host_compute_metadata: "host".into(),
        may_modify_variables: true,
        ..program(vec![1; 3 << 20])
    };
    let programs = Programs {
        main: vec![described, program(vec![2; 1 << 20])],
        sharding: vec![
            program(""),
            Program { host_compute_metadata: "only".into(), ..program("") },
        ],
        unsharding: vec![program("equal"), program("equal")],
    };
    let key = Key::new("a|b:1").session_handle("session").const_fingerprint("constants");
    let EntryInfo { uid, proto_keys, .. } = writer.put(&key, programs.clone()).await.unwrap();

    let Programs { main, sharding, unsharding } = programs;
    for (target, programs) in
        [(Target::Main, main), (Target::Sharding, sharding), (Target::Unsharding, unsharding)]
    {
        for (core, expected) in programs.into_iter().enumerate() {
            let expected = Ok(Some(expected));
            assert!(
                lookup.lookup(&by_key(&proto_keys[core], target)).await == expected,
                "{target:?} {core}"
            );
            assert!(
                lookup.lookup(&by_uid(uid, core as u32, target)).await == expected,
                "{target:?} {core}"
            );
        }
    }
}

async fn a_missing_sub_entry_is_empty(writer: &Client, lookup: impl Lookup) {
    let uid = writer.put(&"k".into(), Bytes::from("main")).await.unwrap().uid;
    assert_eq!(lookup.lookup(&by_key("k:0", Target::Sharding)).await, Ok(None));
    assert_eq!(lookup.lookup(&by_uid(uid, 0, Target::Unsharding)).await, Ok(None));
}

async fn an_unknown_key_uid_or_index_is_not_found(writer: &Client, lookup: impl Lookup) {
    let uid = writer.put(&"k".into(), Bytes::from("main")).await.unwrap().uid;
    for at in [
        by_key("other:0", Target::Main),
        by_key("k:1", Target::Main),
        by_uid(Uid(uid.0 ^ 1), 0, Target::Main),
        by_uid(uid, 1, Target::Sharding),
    ] {
        assert!(is_not_found(lookup.lookup(&at).await), "{at:?}");
    }
}

async fn a_key_that_is_being_compiled_is_not_found_until_it_is_put(
    writer: &Client,
    lookup: impl Lookup,
) {
    let at = by_key("k:0", Target::Main);
    let compile = async || {
        assert!(is_not_found(lookup.lookup(&at).await));
        Ok::<_, Error>(Bytes::from("compiled").into())
    };
    writer.get_or_compile(&"k".into(), compile, None).await.unwrap();
    assert_eq!(lookup.lookup(&at).await, Ok(Some(program("compiled"))));
}

async fn a_program_stays_valid_after_its_entry_is_gone(writer: &Client, lookup: impl Lookup) {
    writer.put(&"k".into(), vec![7; 1 << 20]).await.unwrap();
    let found = lookup.lookup(&by_key("k:0", Target::Main)).await;
    assert!(writer.remove(&"k".into()).await.unwrap());
    assert!(found == Ok(Some(program(vec![7; 1 << 20]))));
}
