use tpucache_core::catalog::Catalog;
use tpucache_core::greeting::ELECTION;
use tpucache_core::node::link::{HeardAge, LinkState, Patience};
use tpucache_core::{Error, NodeId, Time};

use super::at;
use crate::world::{member, seconds};

fn with_leader() -> LinkState {
    let mut link = LinkState::new(at(0));
    link.link(member(1));
    link
}

#[test]
fn patience_runs_only_without_a_leader_and_an_impatient_call_counts_from_the_loss() {
    let mut link = with_leader();
    assert_eq!(link.deadline(Patience::NONE, at(1)), Ok(None));
    assert_eq!([link.lose(at(10)), link.lose(at(11))], [true, false]);
    let deadlines = |asked| {
        [Patience::Normal, Patience::Impatient, Patience::UpTo(seconds(1))]
            .map(|patience| link.deadline(patience, at(asked)).unwrap().unwrap())
    };
    assert_eq!(deadlines(1), [15, 15, 11].map(at));
    assert_eq!(deadlines(20), [25, 15, 21].map(at));
}

#[test]
fn a_hindrance_fails_calls_at_once_and_its_end_is_like_a_start() {
    let (mut link, why) = (with_leader(), Error::unavailable("the disk hangs"));
    link.hinder(Some(why.clone()), at(1));
    assert_eq!((link.leader(), link.last_leader()), (None, None));
    assert_eq!(link.deadline(Patience::Normal, at(1)), Err(why));
    link.lose(at(2));
    link.hinder(None, at(30));
    assert_eq!(link.deadline(Patience::Impatient, at(30)), Ok(Some(at(35))));
    assert_eq!(link.last_leader(), None);
}

#[test]
fn only_a_node_that_has_lost_a_leader_may_be_in_an_election() {
    assert_eq!(LinkState::new(at(0)).leaderless_for(at(1)), ELECTION);
    let mut link = with_leader();
    assert_eq!(link.leaderless_for(at(9)), seconds(0));
    link.lose(at(10));
    assert_eq!((link.leaderless_for(at(11)), link.last_leader()), (seconds(1), Some(NodeId(1))));
}

#[test]
fn a_pause_adds_to_the_age_only_with_a_leader_and_no_more_than_an_election() {
    let heard = HeardAge(Some((Time(1000), at(0))));
    let age = |is_led, now| heard.age(&Catalog::default(), is_led, at(now)).0;
    assert_eq!([age(false, 2), age(true, 2), age(true, 60)], [1000, 3000, 6000]);
}
