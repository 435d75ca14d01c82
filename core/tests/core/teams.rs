//! What a token grants, and how teams divide what is bounded.

use tpucache_core::access::{Access, Bearer, Grant, Keyring, Terms};
use tpucache_core::catalog::Command;
use tpucache_core::sharing::{Bound, Shares};
use tpucache_core::*;

use crate::world::{World, blob, key, put, team};

/// Each token is its bearer's name.
fn keyring(bearers: &[&str]) -> Keyring {
    let mut keyring = Keyring::locked();
    for &name in bearers {
        let bearer = if name == "admin" { Bearer::Admin } else { Bearer::Member(team(name)) };
        keyring.add_token(Digest::of(name.as_bytes()), bearer, Access::Write).unwrap();
        if let Bearer::Member(team) = bearer {
            keyring.add_team(team, Terms::default());
        }
    }
    keyring
}

fn divide<const N: usize>(wishes: [Option<u64>; N], capacities: &[u64]) -> [u64; N] {
    let teams: [Team; N] = std::array::from_fn(|place| team(&format!("t{place}")));
    let shares = Shares::divide(&teams.into_iter().zip(wishes).collect(), capacities);
    teams.map(|team| shares.of(team))
}

#[test]
fn only_an_admin_acts_for_another_team_or_sees_all() {
    let keyring = keyring(&["admin", "a", "b"]);
    let scope = |token, team| keyring.authorize(token, team, Access::Write).map(|it| it.scope).ok();
    assert_eq!(scope("a", None), Some(Scope::Team(team("a"))));
    assert_eq!(scope("a", Some("b")), None);
    assert_eq!(scope("admin", Some("b")), Some(Scope::Team(team("b"))));
    assert_eq!(scope("admin", None), Some(Scope::All));
}

#[test]
fn the_default_team_recovers_only_where_there_is_no_admin() {
    let operators = |bearers: &[&'static str]| {
        let keyring = keyring(bearers);
        let may = |token: &&str| keyring.authorize(token, None, Access::Operate).is_ok();
        Vec::from_iter(bearers.iter().copied().filter(may))
    };
    assert_eq!(operators(&["default", "a"]), ["default"]);
    assert_eq!(operators(&["default", "a", "admin"]), ["admin"]);
}

#[test]
fn one_request_id_is_another_in_each_team() {
    let ids = ["default", "a", "b"].map(|it| Grant::of(team(it)).request_id(RequestId([7; 16])));
    assert!(ids[0] == RequestId([7; 16]) && ids[0] != ids[1] && ids[1] != ids[2]);
}

#[test]
fn a_key_and_a_uid_find_only_what_the_team_may_read() {
    let mut world = World::with_nodes(1);
    world.apply(Command::Upgrade(3));
    world.apply(put(key("step").in_team(team("a")), 1, blob("same")));
    world.apply(put(key("step").in_team(team("b")), 2, blob("same")));
    let found = |grant: &Grant| {
        [Locator::Key(key("step")), Locator::Uid(Uid(1)), Locator::Uid(Uid(2))]
            .map(|at| grant.find(&world.catalog, &at).map(|entry| entry.uid.0))
    };
    assert_eq!(found(&Grant::of(team("b"))), [Some(2), None, Some(2)]);
    assert_eq!(found(&Grant::default()), [None; 3]);
    let reader = Grant { reads: [team("a")].into(), ..Grant::default() };
    assert_eq!(found(&reader), [Some(1), Some(1), None]);
    assert_eq!(world.catalog.blobs().bytes(), blob("same").size, "equal bytes are stored once");
}

#[test]
fn teams_without_a_share_divide_what_is_left_and_all_shrink_alike_if_it_is_too_little() {
    assert_eq!(divide([None, None], &[600, 600]), [600, 600]);
    assert_eq!(divide([Some(200), None, None], &[600, 600]), [200, 500, 500]);
    assert_eq!(divide([Some(3000), Some(1000)], &[600, 600]), [900, 300]);
    assert_eq!(divide([Some(1 << 40), None], &[600, 600]), [1050, 150]);
    assert!(divide([Some(u64::MAX), Some(u64::MAX), None], &[600]).iter().sum::<u64>() <= 600);
}

#[test]
fn a_team_that_holds_all_it_may_of_a_bound_leaves_room_for_another() {
    let shares = Shares::divide(&[(team("a"), None), (team("b"), None)].into(), &[1]);
    let greedy = (1..).take_while(|&held| Bound(160).allows(held, || held, &shares)).count() as u64;
    let modest = (1..).take_while(|&held| Bound(160).allows(greedy + held, || held, &shares));
    assert_eq!((greedy, modest.count()), (120, 10));
    assert!(Bound(160).allows(160, || 160, &Shares::default()), "without teams it has all");
}
