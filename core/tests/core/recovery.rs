use tpucache_core::greeting::{Seniority, Size};
use tpucache_core::recovery::{Position, ReplicaState, choose_source};
use tpucache_core::{Epoch, NodeId, Time};

use crate::world::member;

/// Nodes 1, 2 and 3 vote.
fn replica(id: u64, counter: u64, term: u64, index: u64) -> ReplicaState {
    let position = Some(Position { epoch: Epoch { counter, id: 0 }, term, index });
    ReplicaState {
        member: member(id),
        leader: None,
        position,
        voters: vec![[1, 2, 3].map(NodeId).into()],
        seniority: Seniority::default(),
    }
}

fn source(replicas: &[ReplicaState]) -> Option<u64> {
    choose_source(replicas).ok().map(|source| source.member.id.0)
}

#[test]
fn the_later_epoch_wins_then_the_later_term_then_the_longer_log() {
    assert_eq!(source(&[replica(4, 2, 1, 1), replica(1, 1, 9, 9)]), Some(4));
    assert_eq!(source(&[replica(4, 1, 2, 1), replica(1, 1, 1, 9)]), Some(4));
    assert_eq!(source(&[replica(4, 1, 1, 2), replica(1, 1, 1, 1)]), Some(4));
}

#[test]
fn it_is_refused_while_there_is_a_leader_or_a_quorum_to_elect_one() {
    assert_eq!(source(&[ReplicaState { leader: Some(member(1)), ..replica(4, 1, 1, 1) }]), None);
    assert_eq!(source(&[replica(1, 1, 1, 1), replica(2, 1, 1, 1)]), None);
}

#[test]
fn a_node_that_never_joined_may_found() {
    assert_eq!(
        source(&[ReplicaState {
            member: member(4),
            leader: None,
            position: None,
            voters: Vec::new(),
            seniority: Seniority::default(),
        }]),
        Some(4)
    );
}

#[test]
fn neither_a_wiped_founder_nor_a_drill_is_the_source_or_in_the_way() {
    let of = |lineage, size, age, replica| ReplicaState {
        seniority: Seniority { lineage, size, age: Time(age) },
        ..replica
    };
    let survivor = of(7, Size::Several, 500, replica(1, 1, 1, 1));
    let founder =
        ReplicaState { leader: Some(member(4)), ..of(8, Size::Alone, 900, replica(4, 2, 9, 9)) };
    assert_eq!(source(&[survivor.clone(), founder]), Some(1));
    assert_eq!(source(&[survivor, of(7, Size::Several, 400, replica(5, 2, 9, 9))]), Some(1));
}
