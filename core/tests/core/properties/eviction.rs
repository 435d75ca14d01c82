//! A store's ledger, against a list in order of use.

use proptest::prelude::*;
use tpucache_core::eviction::{Ledger, Worth};
use tpucache_core::{Blob, Digest};

use super::history;

const BLOBS: u8 = 12;

#[derive(Clone, Copy, Debug)]
enum Event {
    Insert,
    Touch,
    Remove,
    Hold,
    Release,
}

fn numbered(number: u8) -> Blob {
    Blob { digest: Digest([number; 32]), size: 1 + u64::from(number) }
}

fn bytes<'a>(blobs: impl IntoIterator<Item = &'a Blob>) -> u64 {
    blobs.into_iter().map(|blob| blob.size).sum()
}

/// The ledger after these events, the blobs that it should list, and those that are held.
fn replay(capacity: u64, events: Vec<(Event, u8)>) -> (Ledger<()>, Vec<Blob>, Vec<Blob>) {
    let (mut ledger, mut stored, mut held) = (Ledger::new(capacity), Vec::new(), Vec::new());
    let take = |from: &mut Vec<Blob>, blob| from.extract_if(.., |it| *it == blob).next();
    for (event, blob) in events.into_iter().map(|(event, number)| (event, numbered(number))) {
        match event {
            Event::Insert => {
                ledger.insert(blob, ());
                take(&mut stored, blob);
                stored.push(blob);
            }
            Event::Touch => {
                ledger.touch(blob.digest);
                let used = take(&mut stored, blob);
                stored.extend(used);
            }
            Event::Remove => {
                assert_eq!(ledger.remove(blob.digest), take(&mut stored, blob).is_some())
            }
            Event::Hold => {
                ledger.hold(blob.digest);
                held.push(blob);
            }
            Event::Release => {
                take(&mut held, blob).into_iter().for_each(|blob| ledger.release(blob.digest))
            }
        }
    }
    (ledger, stored, held)
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn victims_are_the_cheapest_and_least_used_that_may_go_and_no_more_than_need_to(
        capacity in 0..50_u64,
        events in history((
            prop::sample::select(&[Event::Insert, Event::Insert, Event::Touch, Event::Remove, Event::Hold, Event::Release][..]),
            0..BLOBS,
        )),
        worths in prop::collection::vec(prop::sample::select(&[Worth::Spare, Worth::MaybeLast, Worth::Pinned][..]), BLOBS as usize),
    ) {
        let (ledger, stored, held) = replay(capacity, events);
        prop_assert_eq!(&Vec::from_iter(ledger.blobs()), &stored);
        prop_assert_eq!(ledger.used(), bytes(&stored));

        let worth = |blob: Blob| worths[usize::from(blob.digest.0[0])];
        let victims = ledger.victims(ledger.used().saturating_sub(capacity), worth);

        let mut may_go = stored.clone();
        may_go.retain(|blob| !held.contains(blob) && worth(*blob) != Worth::Pinned);
        may_go.sort_by_key(|blob| worth(*blob) != Worth::Spare);
        prop_assert!(may_go.starts_with(&victims));
        let left = bytes(&stored) - bytes(&victims);
        prop_assert!(left <= capacity || victims == may_go, "too few go");
        prop_assert!(victims.last().is_none_or(|last| left + last.size > capacity), "too many go");
    }
}
