use tpucache_core::Blob;
use tpucache_core::eviction::{Ledger, Worth};

use crate::world::blob;

/// Four blobs, `a` the oldest, in room for two.
fn overfull() -> Ledger<()> {
    let mut ledger = Ledger::new(2 * blob("a").size);
    ["a", "b", "c", "d"].into_iter().for_each(|name| ledger.insert(blob(name), ()));
    ledger
}

/// The named blobs have this worth, and the others may be last copies.
fn victims(ledger: &Ledger<()>, named: &[&str], worth: Worth) -> Vec<Blob> {
    let is_named = |candidate| named.iter().any(|name| blob(name) == candidate);
    ledger.victims(ledger.excess(), |blob| if is_named(blob) { worth } else { Worth::MaybeLast })
}

#[test]
fn the_least_recently_used_go_first() {
    let mut ledger = overfull();
    ledger.touch(blob("a").digest);
    assert_eq!(victims(&ledger, &[], Worth::Spare), ["b", "c"].map(blob));
}

#[test]
fn last_copies_go_only_when_the_others_do_not_suffice() {
    assert_eq!(victims(&overfull(), &["b", "c", "d"], Worth::Spare), ["b", "c"].map(blob));
    assert_eq!(victims(&overfull(), &["d"], Worth::Spare), ["d", "a"].map(blob));
}

#[test]
fn pinned_blobs_stay_even_if_the_store_is_then_over_its_capacity() {
    assert_eq!(victims(&overfull(), &["a", "b", "d"], Worth::Pinned), [blob("c")]);
}

#[test]
fn a_blob_stays_until_its_last_hold_ends() {
    let (mut ledger, a) = (overfull(), blob("a").digest);
    ledger.hold(a);
    ledger.hold(a);
    ledger.release(a);
    assert_eq!(victims(&ledger, &[], Worth::Spare), ["b", "c"].map(blob));
    ledger.release(a);
    assert_eq!(victims(&ledger, &[], Worth::Spare), ["a", "b"].map(blob));
}

#[test]
fn a_blob_that_is_stored_twice_counts_once() {
    let mut ledger = overfull();
    ledger.insert(blob("a"), ());
    assert_eq!(ledger.used(), 4 * blob("a").size);
}
