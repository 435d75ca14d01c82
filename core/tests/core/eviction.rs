use tpucache_core::Digest;
use tpucache_core::eviction::Ledger;

use crate::world::blob;

/// Four blobs, `a` the oldest, in room for two.
fn overfull() -> Ledger<()> {
    let mut ledger = Ledger::new(2 * blob("a").size);
    ["a", "b", "c", "d"].into_iter().for_each(|name| ledger.insert(blob(name), ()));
    ledger
}

fn digests(names: [&str; 2]) -> [Digest; 2] {
    names.map(|name| blob(name).digest)
}

#[test]
fn the_least_recently_used_go_first() {
    let mut ledger = overfull();
    ledger.touch(blob("a").digest);
    assert_eq!(ledger.victims(|_| false), digests(["b", "c"]));
}

#[test]
fn last_copies_go_only_when_the_others_do_not_suffice() {
    assert_eq!(overfull().victims(|digest| digest != blob("a").digest), digests(["b", "c"]));
    assert_eq!(overfull().victims(|digest| digest == blob("d").digest), digests(["d", "a"]));
}

#[test]
fn a_blob_stays_until_its_last_hold_ends() {
    let (mut ledger, a) = (overfull(), blob("a").digest);
    ledger.hold(a);
    ledger.hold(a);
    ledger.release(a);
    assert_eq!(ledger.victims(|_| false), digests(["b", "c"]));
    ledger.release(a);
    assert_eq!(ledger.victims(|_| false), digests(["a", "b"]));
}

#[test]
fn a_blob_that_is_stored_twice_counts_once() {
    let mut ledger = overfull();
    ledger.insert(blob("a"), ());
    assert_eq!(ledger.used(), 4 * blob("a").size);
}
