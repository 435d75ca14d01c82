use std::time::Duration;

use tpucache_core::catalog::{BlobChanges, Catalog, Change};
use tpucache_core::greeting::{Admission, Caller, Greeting, Size};
use tpucache_core::node::epochs::{Bootstrap, Clue, Encounter, Move, Situation};
use tpucache_core::node::identity::{Identity, Origin, Wishes};
use tpucache_core::{Epoch, Member, Time};

use super::linked;
use crate::greetings::{leader, node};
use crate::world::{blob, key, member, put};

fn encounter(ours: &Greeting, up: &[u64], theirs: &Greeting) -> Encounter {
    let (cluster, epoch) = ours.of.clone().unzip();
    let situation = Situation {
        greeting: ours,
        identity: &Identity { cluster, epoch, ..Identity::new(ours.member.id, Origin::Served) },
        wishes: &Wishes::default(),
        contacts: &linked(up),
        leaderless_for: Duration::ZERO,
    };
    situation.encounter(theirs, Caller::We)
}

#[test]
fn a_node_is_believed_about_its_address_unless_it_is_a_stranger_or_linked_to_the_leader() {
    let (ours, theirs) = (leader(1, 7, Size::Several, 9), node(2, Some("a")));
    assert!(encounter(&ours, &[1], &theirs).is_trusted);
    assert!(!encounter(&ours, &[1, 2], &theirs).is_trusted);
    let stranger = encounter(&ours, &[1], &node(2, Some("b")));
    assert!(stranger.refusal.is_some() && !stranger.is_trusted && stranger.clue.is_none());
}

#[test]
fn a_greeting_is_a_clue_to_an_empty_node_and_to_a_junior_leader() {
    let (junior, senior) = (leader(1, 7, Size::Several, 1), leader(2, 7, Size::Several, 9));
    let clue = |ours, theirs| encounter(ours, &[], theirs).clue;
    let (empty, follower) = (node(3, None), Greeting { member: member(3), ..junior.clone() });
    assert!(matches!(clue(&empty, &senior), Some(Clue::Member(_))));
    assert!(matches!(clue(&junior, &senior), Some(Clue::Elsewhere(at)) if at == "n2:7701"));
    assert!(clue(&senior, &junior).is_none() && clue(&follower, &senior).is_none());
    let of_senior = Greeting { member: member(4), ..senior.clone() };
    assert!(clue(&junior, &of_senior).is_some() && clue(&follower, &of_senior).is_none());
}

#[test]
fn a_copy_is_known_by_its_id_or_by_a_log_that_lacks_what_it_acknowledged() {
    let original = node(1, Some("a"));
    let copy = Greeting { member: Member { start: 2, ..member(1) }, ..original.clone() };
    assert!(encounter(&copy, &[], &original).clue.is_some_and(|clue| !clue.gives_way()));
    assert!(encounter(&original, &[], &copy).clue.is_none());
    let is_copy = |held| Clue::of_log(held, Some(5), &member(2)).is_some();
    assert_eq!([None, Some(4), Some(5)].map(is_copy), [true, true, false]);
}

#[test]
fn a_sole_voter_that_finds_its_epoch_led_by_another_is_an_older_copy() {
    let restored = leader(1, 7, Size::Alone, 1);
    let present = Greeting { of: restored.of.clone(), ..leader(2, 7, Size::Several, 9) };
    assert!(encounter(&restored, &[], &present).clue.is_some_and(|clue| !clue.gives_way()));
    assert!(encounter(&present, &[], &restored).clue.is_none());
}

#[test]
fn a_node_that_has_forgotten_its_vote_in_the_new_epoch_enters_under_another_id() {
    let (junior, mut senior) = (leader(1, 7, Size::Alone, 1), leader(2, 7, Size::Several, 9));
    senior.of = senior.of.map(|(cluster, _)| (cluster, Epoch { counter: 2, id: 2 }));
    let plan = Move::plan(&junior, &senior, Duration::ZERO).unwrap();
    let admission = |voter| plan.admission_of(member(1).id, [member(voter).id].into_iter());
    assert_eq!([2, 1].map(admission), [Admission::Member, Admission::Suspect]);
}

#[test]
fn a_junior_moves_with_all_of_its_entries_or_with_those_since_the_recovery() {
    let store = |catalog: &mut Catalog, uid: u64| {
        let change = Change::new(None, Time(uid), put(key(&uid.to_string()), uid, blob("a")));
        catalog.apply(&change, &mut BlobChanges::default());
    };
    let mut senior = leader(2, 7, Size::Several, 9);
    let epoch = Epoch { counter: 2, id: 2 };
    senior.of = senior.of.map(|(cluster, _)| (cluster, epoch));
    let mut ours = Catalog::default();
    store(&mut ours, 1);
    let mut theirs = ours.clone();
    theirs.recover(epoch, Time(1), Time(1));
    store(&mut ours, 2);
    for (lineage, admission, entries) in [(7, Admission::Member, 1), (8, Admission::Newcomer, 2)] {
        let junior = leader(1, lineage, Size::Alone, 1);
        assert!(Move::plan(&senior, &junior, Duration::ZERO).is_none());
        let plan = Move::plan(&junior, &senior, Duration::ZERO).unwrap();
        assert_eq!((plan.epoch, plan.lineage, plan.admission), (epoch, 7, admission));
        assert_eq!(plan.luggage(ours.clone(), &theirs).entries().count(), entries);
    }
}

#[test]
fn a_node_founds_the_cluster_after_winning_two_rounds_in_a_row() {
    let (mut bootstrap, others) = (Bootstrap::default(), [node(2, None), node(3, None)]);
    let founds = [2, 1, 2, 2].map(|reached| bootstrap.round(&node(1, None), &others[..reached], 3));
    assert_eq!(founds, [false, false, false, true]);
}

#[test]
fn the_same_seeds_in_any_order_name_the_same_cluster() {
    let name = |seeds: [&str; 2]| {
        Bootstrap::name(&Wishes { seeds: seeds.map(String::from).into(), ..Wishes::default() })
    };
    assert_eq!(name(["a", "b"]), name(["b", "a"]));
    assert_ne!(name(["a", "b"]), name(["a", "c"]));
}
