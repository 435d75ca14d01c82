use tpucache_core::recovery::{Position, Testimony, choose_source};
use tpucache_core::{Epoch, NodeId};

use crate::world::member;

/// Nodes 1, 2 and 3 vote.
fn witness(id: u64, counter: u64, term: u64, index: u64) -> Testimony {
    let position = Some(Position { epoch: Epoch { counter, id: 0 }, term, index });
    Testimony {
        member: member(id),
        leader: None,
        position,
        voters: vec![[1, 2, 3].map(NodeId).into()],
    }
}

fn source(witnesses: &[Testimony]) -> Option<u64> {
    choose_source(witnesses).ok().map(|source| source.member.id.0)
}

#[test]
fn the_later_epoch_wins_then_the_later_term_then_the_longer_log() {
    assert_eq!(source(&[witness(4, 2, 1, 1), witness(1, 1, 9, 9)]), Some(4));
    assert_eq!(source(&[witness(4, 1, 2, 1), witness(1, 1, 1, 9)]), Some(4));
    assert_eq!(source(&[witness(4, 1, 1, 2), witness(1, 1, 1, 1)]), Some(4));
}

#[test]
fn it_is_refused_while_there_is_a_leader_or_a_quorum_to_elect_one() {
    assert_eq!(source(&[Testimony { leader: Some(member(1)), ..witness(4, 1, 1, 1) }]), None);
    assert_eq!(source(&[witness(1, 1, 1, 1), witness(2, 1, 1, 1)]), None);
}

#[test]
fn a_node_that_never_joined_may_found() {
    assert_eq!(
        source(&[Testimony {
            member: member(4),
            leader: None,
            position: None,
            voters: Vec::new()
        }]),
        Some(4)
    );
}
