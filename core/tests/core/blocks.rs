//! Bytes that a team has blocked.

use std::sync::Arc;

use tpucache_core::access::Grant;
use tpucache_core::catalog::{
    BlobChanges, Block, BucketCommand, Catalog, Change, Command, Outcome,
};
use tpucache_core::*;

use crate::world::{blob, key, put, team, through_a_snapshot};

fn apply(catalog: &mut Catalog, command: Command) -> Outcome {
    catalog.apply(&Change::new(None, Time(5), command), &mut BlobChanges::default())
}

fn block_of(key: Key, bytes: &str) -> Arc<Block> {
    let (reason, by) = ("wrong gradients".into(), "a test".into());
    Arc::new(Block { key, content: blob(bytes).digest, reason, by, at: Time(5) })
}

#[test]
fn a_block_takes_the_bytes_from_every_key_of_its_team_and_from_no_other_team() {
    let (catalog, theirs) = (&mut Catalog::founded(), key("step").in_team(team("ci")));
    for (uid, key) in (1..).zip([key("step"), key("copy"), theirs.clone()]) {
        apply(catalog, put(key, uid, blob("bad")));
    }
    apply(catalog, Command::Pin { key: key("copy"), pinned: true });

    assert_eq!(apply(catalog, Command::Block(block_of(key("step"), "bad"))), Outcome::Removed(2));

    assert_eq!(Vec::from_iter(catalog.entries().names()), [&theirs]);
}

#[test]
fn blocked_bytes_are_refused_until_the_block_is_lifted_and_their_key_takes_others() {
    let (mut catalog, block) = (Catalog::founded(), block_of(key("step"), "bad"));
    apply(&mut catalog, Command::Block(block.clone()));
    let catalog = &mut through_a_snapshot(&catalog);

    assert_eq!(apply(catalog, put(key("other"), 1, blob("bad"))), Outcome::Blocked);
    assert_eq!(apply(catalog, put(key("step"), 2, blob("good"))), Outcome::Created(Uid(2)));
    apply(catalog, Command::Unblock(vec![block.id()]));
    assert_eq!(apply(catalog, put(key("other"), 3, blob("bad"))), Outcome::Created(Uid(3)));
}

#[test]
fn blocked_bytes_do_not_come_back_from_the_bucket() {
    let (earlier, later) = (&mut Catalog::founded(), &mut Catalog::founded());
    apply(earlier, put(key("step"), 1, blob("bad")));
    apply(earlier, put(key("eval"), 2, blob("good")));
    let listings = earlier.entries().iter().cloned().collect();
    apply(later, Command::Bucket(BucketCommand::Attach(Some("gs://bucket".into()))));
    apply(later, Command::Bucket(BucketCommand::Blocks(vec![block_of(key("step"), "bad")])));

    apply(later, Command::Bucket(BucketCommand::Restore { listings, wanted: true }));

    assert_eq!(Vec::from_iter(later.entries().names()), [&key("eval")]);
}

#[test]
fn blocked_bytes_do_not_come_from_a_team_that_is_read() {
    let (catalog, at) = (&mut Catalog::founded(), Locator::Key(key("step")));
    let reader = Grant { reads: [team("ci")].into(), ..Grant::default() };
    apply(catalog, put(key("step").in_team(team("ci")), 1, blob("bad")));
    assert!(reader.find(catalog, &at).is_some());

    apply(catalog, Command::Block(block_of(key("step"), "bad")));

    assert!(reader.find(catalog, &at).is_none());
    assert!(reader.find(catalog, &Locator::Uid(Uid(1))).is_none());
}
