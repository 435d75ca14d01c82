use tpucache_core::leader::VoterChange::{self, HandOver, Voters};
use tpucache_core::uplink::{Answer, Ask};
use tpucache_core::{Member, NodeId};

use crate::world::*;

fn with_voters(members: impl IntoIterator<Item = Member>, voters: &[u64]) -> World {
    let mut world = World::of(members);
    world.step(|leader, step| leader.voters_changed(nodes(voters.iter().copied()), step));
    world
}

fn plan(world: &World) -> Option<VoterChange> {
    world.leader.next_voter_change(world.now)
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
fn a_dead_voter_keeps_its_vote_while_nobody_can_take_it() {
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

    let mut world = with_voters((1..=5).map(member), &[1, 2, 3]);
    world.ask(1, Ask::Leave);
    world.pass(seconds(1));
    assert_eq!(plan(&world), Some(HandOver(NodeId(3))));
}

#[test]
fn voters_that_all_stop_at_once_wait_for_the_mirrors_to_take_over() {
    let mut world = with_voters((1..=6).map(member), &[1, 2, 3]);
    let leavers = [1, 2, 3].map(|node| world.ask(node, Ask::Leave));
    world.pass(seconds(1));
    assert_eq!(leavers.map(|id| world.answer(id)), [None, None, None]);
    assert_eq!(plan(&world), Some(Voters(nodes(4..=6))));
}

#[test]
fn no_clean_stops_cost_the_nodes_that_stay_their_quorum() {
    for (all, voting) in [(3, 3), (4, 3), (5, 3), (5, 5), (6, 5), (7, 5)] {
        for stopping in 1..(1_u64 << all) - 1 {
            let stops = |node: &NodeId| stopping >> (node.0 - 1) & 1 == 1;
            let mut voters = nodes(1..=voting);
            let mut world = with_voters((1..=all).map(stable), &Vec::from_iter(1..=voting));
            nodes(1..=all)
                .iter()
                .filter(|it| stops(it))
                .for_each(|it| _ = world.ask(it.0, Ask::Leave));
            while voters.contains(&NodeId(1))
                && let Some(Voters(next)) = plan(&world)
            {
                world.step(|leader, step| leader.voters_changed(next.clone(), step));
                voters = next;
            }
            let staying = voters.iter().filter(|voter| !stops(voter)).count();
            assert!(staying * 2 > voters.len(), "{stopping:b} of {all} leave {voters:?}");
        }
    }
}

#[test]
fn a_host_that_only_shares_a_name_with_a_lost_voter_does_not_stand_for_it() {
    let namesakes = (1..=4).map(|id| Member { name: "host".into(), ..member(id) });
    let mut world = with_voters(namesakes, &[1, 2, 3]);
    world.lose(2);
    assert_eq!(plan(&world), None);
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
