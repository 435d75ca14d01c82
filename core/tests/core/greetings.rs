//! Which nodes may open a link with each other, and which of two gives way.

use std::time::Duration;

use tpucache_core::greeting::{Caller, ELECTION, Greeting, Seniority, Size};
use tpucache_core::{ClusterId, Epoch, Member, OLDEST_PROTOCOL, PROTOCOL, Time};

use crate::world::member;

pub fn node(id: u64, cluster: Option<&str>) -> Greeting {
    let epoch = Epoch::after(None, id);
    Greeting {
        member: member(id),
        of: cluster.map(|name| (ClusterId(name.into()), epoch)),
        seniority: Seniority::default(),
        leader: None,
        logged: None,
        bootstraps: true,
    }
}

/// It leads an epoch of its own, whose id is its own.
pub fn leader(id: u64, lineage: u64, size: Size, age: u64) -> Greeting {
    let seniority = Seniority { lineage, size, age: Time(age) };
    Greeting { seniority, leader: Some(member(id)), ..node(id, Some("a")) }
}

/// Which of the two moves to the other's epoch.
fn moves(a: &Greeting, b: &Greeting) -> [bool; 2] {
    [a.yields_to(b, Duration::ZERO), b.yields_to(a, Duration::ZERO)]
}

fn refusal(we: &Greeting, they: &Greeting, caller: Caller) -> Option<String> {
    we.admit(they, we.of.clone().map(|(cluster, _)| cluster), caller).err()
}

#[test]
fn a_node_of_the_same_cluster_is_admitted_with_its_own_epoch() {
    let (we, they) = (node(1, Some("a")), node(2, Some("a")));
    let (cluster, epoch) = they.of.clone().unwrap();
    assert_ne!(we.of, they.of);
    for caller in [Caller::We, Caller::They] {
        assert_eq!(we.admit(&they, Some(cluster.clone()), caller), Ok((&cluster, epoch)));
    }
}

#[test]
fn a_stranger_a_newcomer_and_a_copy_are_refused_whoever_calls() {
    let cases = [
        (node(2, Some("b")), "\"n2\" is of another cluster, b"),
        (node(2, None), "\"n2\" has not joined"),
        (node(1, Some("a")), "a copy of its data directory"),
    ];
    for (they, why) in &cases {
        for caller in [Caller::We, Caller::They] {
            assert!(refusal(&node(1, Some("a")), they, caller).unwrap().contains(why), "{why}");
        }
    }
}

#[test]
fn a_new_node_joins_only_a_cluster_that_it_sought_and_is_meant_for() {
    let (we, they) = (node(1, None), node(2, Some("a")));
    assert_eq!(refusal(&we, &they, Caller::We), None);
    assert!(refusal(&we, &they, Caller::They).unwrap().contains("\"n1\" has not joined"));
    let misled = we.admit(&they, Some(ClusterId("b".into())), Caller::We);
    assert!(misled.unwrap_err().contains("another cluster"));
}

#[test]
fn only_a_protocol_that_is_no_longer_spoken_is_refused() {
    let speaking = |protocol| {
        let mut they = node(2, Some("a"));
        they.member.protocol = protocol;
        refusal(&node(1, Some("a")), &they, Caller::They)
    };
    assert_eq!([OLDEST_PROTOCOL, PROTOCOL + 1].map(speaking), [None, None]);
    assert!(speaking(OLDEST_PROTOCOL - 1).unwrap().contains("oldest still spoken"));
}

#[test]
fn of_two_related_epochs_the_one_that_was_led_for_longer_stays() {
    let (healthy, drill) = (leader(1, 7, Size::Alone, 9000), leader(2, 7, Size::Several, 5000));
    assert_eq!(moves(&healthy, &drill), [false, true]);
    assert_eq!(moves(&healthy, &leader(2, 7, Size::Alone, 9000)), [true, false]);
}

#[test]
fn a_lone_founder_gives_way_to_a_cluster_however_long_it_has_run() {
    let (cluster, founder) = (leader(1, 7, Size::Several, 10), leader(2, 8, Size::Alone, 9000));
    assert_eq!(moves(&cluster, &founder), [false, true]);
    assert_eq!(moves(&founder, &leader(3, 9, Size::Movable, 90_000)), [false, true]);
}

#[test]
fn a_node_leaves_a_leader_never_and_a_senior_epoch_only_after_a_wait() {
    let other = leader(9, 7, Size::Several, 5000);
    let follower = Greeting { leader: Some(member(2)), ..leader(1, 7, Size::Several, 1) };
    assert!(!follower.yields_to(&other, Duration::MAX));
    let waits = |lineage, age| {
        let lost = Greeting { leader: None, ..leader(1, lineage, Size::Several, age) };
        (0..).map(Duration::from_secs).find(|&span| lost.yields_to(&other, span)).unwrap()
    };
    assert_eq!(waits(7, 1), ELECTION);
    assert_eq!([waits(8, 9000), waits(7, 9000)].map(|span| span.as_secs()), [15, 600]);
}

#[test]
fn of_two_nodes_with_one_id_exactly_one_is_the_copy() {
    let first = Greeting { logged: Some(5), ..node(1, Some("a")) };
    let second = Greeting { member: Member { start: 2, ..member(1) }, ..first.clone() };
    let copies = |second: &Greeting| [first.is_copy_of(second), second.is_copy_of(&first)];
    assert_eq!(copies(&first), [false, false]);
    assert_eq!(copies(&second), [false, true]);
    assert_eq!(copies(&Greeting { logged: Some(6), ..second.clone() }), [true, false]);
    assert_eq!(copies(&Greeting { leader: Some(member(3)), ..second }), [true, false]);
}

#[test]
fn the_first_of_enough_empty_nodes_founds_unless_any_knows_a_cluster() {
    let empty = [1, 2, 3].map(|id| node(id, None));
    assert_eq!(empty.each_ref().map(|it| it.founds(&empty, 3)), [true, false, false]);
    assert!(!empty[0].founds(&[empty[1].clone(), empty[1].clone()], 3));
    assert!(!empty[0].founds(&[empty[1].clone(), empty[2].clone(), node(4, Some("a"))], 3));
}
