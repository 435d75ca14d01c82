use tpucache_core::node::health::{DiskTimes, Fitness, Unreachable};
use tpucache_core::{Error, NodeId};

use super::at;
use crate::world::seconds;

#[test]
fn a_write_is_overdue_after_five_seconds_and_the_time_for_its_bytes() {
    let mut disk = DiskTimes::default();
    let write = disk.begin(100_000_000, at(0));
    assert_eq!([14, 15].map(|now| disk.has_overdue(at(now))), [false, true]);
    disk.end(write, false, at(16));
    assert!(!disk.has_overdue(at(16)));
}

#[test]
fn a_disk_is_slow_from_three_slow_syncs_in_a_row_until_a_quick_one() {
    let mut disk = DiskTimes::default();
    let writes = [(true, 2), (true, 2), (false, 2), (true, 2), (false, 0), (true, 1)];
    let verdicts = writes.map(|(was_sync, took)| {
        let write = disk.begin(0, at(0));
        disk.end(write, was_sync, at(took));
        disk.is_slow()
    });
    assert_eq!(verdicts, [false, false, false, true, true, false]);
}

#[test]
fn a_hung_disk_is_a_hindrance_until_it_passes_a_probe() {
    let mut fitness = Fitness::default();
    assert!(!fitness.needs_probe(false));
    assert!(fitness.judge_disk(true, None));
    assert_eq!([true, false].map(|has_overdue| fitness.needs_probe(has_overdue)), [false, true]);
    assert!(!fitness.judge_disk(false, None) && !fitness.judge_disk(false, Some(seconds(3))));
    assert!(fitness.hindrance().unwrap().to_string().contains("disk hangs"));
    assert!(fitness.judge_disk(false, Some(seconds(1))));
    assert_eq!(fitness.hindrance(), None);
    fitness.log_failure = Some(Error::unavailable("the disk is full"));
    assert_eq!(fitness.hindrance(), fitness.log_failure);
}

#[test]
fn a_peer_is_unreachable_from_its_second_failed_dial_until_it_answers() {
    let (mut unreachable, peer) = (Unreachable::default(), NodeId(2));
    assert!(!unreachable.failed(peer, 1) && !unreachable.contains(peer));
    assert!(unreachable.failed(peer, 2) && unreachable.contains(peer));
    unreachable.answered(peer);
    assert!(!unreachable.contains(peer));
}
