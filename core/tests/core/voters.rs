use tpucache_core::leader::Reseating::{self, HandOver, Voters};
use tpucache_core::uplink::{Answer, Ask};
use tpucache_core::{Member, NodeId, PROTOCOL};

use crate::world::*;

fn with_voters(members: impl IntoIterator<Item = Member>, voters: &[u64]) -> World {
    let mut world = World::of(members);
    world.step(|leader, step| leader.voters_changed(nodes(voters.iter().copied()), step));
    world
}

fn plan(world: &World) -> Option<Reseating> {
    world.leader.reseating(world.now)
}

#[test]
fn one_votes_until_there_are_three_and_three_until_five_are_stable() {
    assert_eq!(plan(&World::with_nodes(2)), None);
    assert_eq!(plan(&World::with_nodes(3)), Some(Voters(nodes(1..=3))));
    assert_eq!(plan(&with_voters((1..=9).map(member), &[1, 2, 3])), None);
    assert_eq!(plan(&with_voters((1..=5).map(stable), &[1, 2, 3])), Some(Voters(nodes(1..=5))));
}

#[test]
fn a_dead_voter_is_given_time_to_restart_and_then_replaced() {
    let mut world = with_voters((1..=4).map(member), &[1, 2, 3]);
    world.lose(2);
    world.pass(seconds(9));
    assert_eq!(plan(&world), None);
    world.pass(seconds(1));
    assert_eq!(plan(&world), Some(Voters(nodes([1, 3, 4]))));
}

#[test]
fn a_dead_voter_keeps_its_seat_while_nobody_can_take_it() {
    let mut world = with_voters((1..=3).map(member), &[1, 2, 3]);
    world.lose(2);
    world.pass(2 * FORGET_AFTER);
    assert_eq!(plan(&world), None);
}

#[test]
fn a_voter_whose_host_came_back_wiped_is_replaced_at_once() {
    let mut world = with_voters((1..=3).map(member), &[1, 2, 3]);
    world.lose(2);
    world.link(Member { id: NodeId(9), ..member(2) }, []);
    assert_eq!(plan(&world), Some(Voters(nodes([1, 3, 9]))));
}

#[test]
fn votes_move_to_stable_nodes_one_at_a_time_and_the_leader_goes_last() {
    let members = || (1..=3).map(member).chain((4..=6).map(stable));
    assert_eq!(plan(&with_voters(members(), &[1, 2, 3])), Some(Voters(nodes([1, 3, 4]))));
    assert_eq!(plan(&with_voters(members(), &[1, 4, 5])), Some(HandOver(NodeId(5))));
}

#[test]
fn votes_spread_over_failure_domains() {
    let members = [
        in_domain(1, "a"),
        in_domain(2, "a"),
        in_domain(3, "b"),
        in_domain(4, "b"),
        in_domain(5, "c"),
    ];
    assert_eq!(plan(&with_voters(members, &[1, 2, 3])), Some(Voters(nodes([1, 3, 5]))));
}

#[test]
fn no_live_voter_is_removed_while_another_is_away() {
    let mut world = with_voters([stable(1), member(2), stable(3), stable(4)], &[1, 2, 3]);
    world.lose(3);
    assert_eq!(plan(&world), None);
}

#[test]
fn a_stopping_node_hands_its_lead_or_its_vote_to_one_that_stays() {
    let mut world = with_voters((1..=5).map(member), &[1, 2, 3]);
    let [leaver, _] = [3, 4].map(|node| world.ask(node, Ask::Leave));
    world.pass(seconds(1));
    assert_eq!((plan(&world), world.answer(leaver)), (Some(Voters(nodes([1, 2, 5]))), None));
    world.ask(1, Ask::Leave);
    assert_eq!(plan(&world), Some(HandOver(NodeId(2))));
}

#[test]
fn voters_that_all_stop_at_once_wait_for_the_mirrors_to_take_over() {
    let mut world = with_voters((1..=6).map(member), &[1, 2, 3]);
    let leavers = [1, 2, 3].map(|node| world.ask(node, Ask::Leave));
    world.pass(seconds(1));
    assert_eq!(leavers.map(|id| world.answer(id)), [None, None, None]);
    assert_eq!(plan(&world), Some(Voters(nodes([1, 3, 4]))));
    world.step(|leader, step| leader.voters_changed(nodes([1, 3, 4]), step));
    assert_eq!(plan(&world), Some(HandOver(NodeId(4))));
}

#[test]
fn a_sole_voter_that_stops_gives_its_vote_to_the_mirror() {
    let mut world = World::with_nodes(2);
    world.ask(1, Ask::Leave);
    assert_eq!(plan(&world), Some(Voters(nodes([2]))));
}

#[test]
fn a_mirror_that_stays_away_is_forgotten() {
    let mut world = World::with_nodes(2);
    let known = |world: &mut World| match world.call(1, Ask::Overview) {
        Some(Answer::Overview(overview)) => overview.nodes.len(),
        other => panic!("{other:?}"),
    };
    world.lose(2);
    world.pass(FORGET_AFTER - seconds(1));
    assert_eq!(known(&mut world), 2);
    world.pass(seconds(1));
    assert_eq!(known(&mut world), 1);
}

#[test]
fn the_protocol_moves_on_once_all_speak_it_and_then_shuts_older_nodes_out() {
    let upgraded = |id| Member { protocol: PROTOCOL + 1, ..member(id) };
    let mut world = World::of([upgraded(1), member(2)]);
    world.pass(seconds(1));
    world.commit();
    assert_eq!(world.catalog.protocol(), PROTOCOL);
    world.link(upgraded(2), []);
    world.pass(seconds(1));
    world.commit();
    assert_eq!(world.catalog.protocol(), PROTOCOL + 1);
    assert!(world.step(|leader, step| leader.connected(member(3), step)).is_err());
}
