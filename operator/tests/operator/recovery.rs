//! Founding and recovery happen when they must, once, and never for mere silence.

use std::time::Duration;

use serde_json::json;
use tpucache_client::v1::Role;
use tpucache_core::Epoch;
use tpucache_operator::decide::recovery::{Evidence, Ledger, Verdict};
use tpucache_operator::observe::Census;

use crate::scene::{EPOCH, Scene, census, empty};

const LONG: Duration = Duration::from_secs(3600);

fn judge(scene: &Scene, census: &Census, ledger: Option<&Ledger>, waited: Duration) -> Verdict {
    Evidence { cache: &scene.cache, fleet: &scene.fleet(), census, ledger, waited }.judge(99)
}

fn ledger_of(scene: &Scene) -> Ledger {
    let Verdict::Led(ledger) = judge(scene, &scene.led(), None, LONG) else { panic!("not led") };
    ledger
}

/// a1, a2 and b1 vote, and b2 is a mirror.
fn hosts_alone() -> (Scene, Ledger) {
    let scene = Scene::new(json!({"stableNodes": {"replicas": 0}}), &["a1", "a2", "b1", "b2"]);
    let ledger = ledger_of(&scene);
    (scene, ledger)
}

#[track_caller]
fn assert_begins(verdict: &Verdict, counter: u64, founder: &str) -> Ledger {
    let Verdict::Begin(ledger) = verdict else { panic!("{verdict:?}") };
    assert_eq!((ledger.epoch.counter, ledger.voters[0].name.as_str()), (counter, founder));
    ledger.clone()
}

fn awaiting(names: &[&str]) -> Verdict {
    Verdict::AwaitVoters(names.iter().map(|&name| name.into()).collect())
}

#[test]
fn a_stable_node_founds_unless_none_starts() {
    let scene = Scene::new(json!({}), &["a1"]);
    let host = census([empty("a1", 10)]);
    assert_eq!(judge(&scene, &census([]), None, LONG), Verdict::AwaitFounder);
    assert_eq!(judge(&scene, &host, None, Duration::ZERO), Verdict::AwaitFounder);
    assert_begins(&judge(&scene, &host, None, LONG), 1, "a1");
    let both = census([empty("a1", 10), empty("c-stable-1", 11)]);
    assert_begins(&judge(&scene, &both, None, Duration::ZERO), 1, "c-stable-1");
}

#[test]
fn an_interrupted_founding_is_repeated_on_the_same_node_with_the_same_epoch() {
    let (scene, _) = hosts_alone();
    let mut first = assert_begins(&judge(&scene, &census([empty("a1", 10)]), None, LONG), 1, "a1");
    first.epoch.id = 1234;
    let all = census([empty("a1", 10), empty("b2", 11)]);
    assert_eq!(judge(&scene, &all, Some(&first), LONG), Verdict::Begin(first.clone()));

    let silent = census([empty("b2", 11)]);
    assert_eq!(judge(&scene, &silent, Some(&first), LONG), awaiting(&["a1"]));
    let wiped = census([empty("a1", 12)]);
    assert_begins(&judge(&scene, &wiped, Some(&first), LONG), 2, "a1");
}

#[test]
fn the_ledger_changes_with_the_voters_and_not_with_the_log() {
    let (mut scene, ledger) = hosts_alone();
    let mut later = scene.led();
    later.overview.as_mut().unwrap().applied += 50;
    assert_eq!(judge(&scene, &later, Some(&ledger), LONG), Verdict::Led(ledger.clone()));

    scene.node("a2").set_role(Role::Mirror);
    scene.node("b2").set_role(Role::Voter);
    assert_ne!(ledger_of(&scene), ledger);
    assert_eq!(judge(&scene, &scene.led(), Some(&ledger), LONG), Verdict::Led(ledger_of(&scene)));
}

#[test]
fn voters_that_are_cut_off_are_waited_for_however_long() {
    let (mut scene, ledger) = hosts_alone();
    (scene.machine("a1").up, scene.machine("a2").up) = (false, false);
    let rest = census([scene.survivor("b1", 100), scene.survivor("b2", 100)]);
    assert_eq!(judge(&scene, &rest, Some(&ledger), LONG), awaiting(&["a1", "a2"]));

    scene.delete_machines(&["a1"]);
    assert_eq!(judge(&scene, &rest, Some(&ledger), LONG), awaiting(&["a2"]));
}

#[test]
fn deleted_nodes_lead_to_recovery_from_the_best_replica_even_a_mirrors() {
    let (mut scene, ledger) = hosts_alone();
    scene.delete_machines(&["a1", "a2"]);
    let rest = census([scene.survivor("b1", 100), scene.survivor("b2", 101)]);
    assert_begins(&judge(&scene, &rest, Some(&ledger), Duration::ZERO), 2, "b2");
}

#[test]
fn a_voter_is_gone_when_its_pod_answers_with_another_id() {
    let (scene, ledger) = hosts_alone();
    let back_empty = census([empty("a1", 10), empty("a2", 11), scene.survivor("b1", 100)]);
    assert_begins(&judge(&scene, &back_empty, Some(&ledger), LONG), 2, "b1");
}

#[test]
fn an_empty_node_gives_one_that_is_starting_time_to_show_its_catalog() {
    let (scene, ledger) = hosts_alone();
    let early = census([empty("a1", 10), empty("a2", 11)]);
    assert_eq!(judge(&scene, &early, Some(&ledger), Duration::ZERO), Verdict::AwaitFounder);
    assert_begins(&judge(&scene, &early, Some(&ledger), LONG), 2, "a2");
}

#[test]
fn a_pool_that_scales_to_zero_and_back_gets_the_next_epoch() {
    let (mut scene, ledger) = hosts_alone();
    scene.delete_machines(&["a1", "a2", "b1", "b2"]);
    assert_eq!(judge(&scene, &census([]), Some(&ledger), LONG), Verdict::AwaitFounder);
    let back = Scene::new(json!({"stableNodes": {"replicas": 0}}), &["z1"]);
    assert_begins(
        &judge(&back, &census([empty("z1", 10)]), Some(&ledger), Duration::ZERO),
        2,
        "z1",
    );
}

#[test]
fn a_survivor_that_knows_later_voters_overrules_the_ledger() {
    let (mut scene, stale) = hosts_alone();
    scene.node("a2").set_role(Role::Mirror);
    scene.node("b2").set_role(Role::Voter);
    scene.delete_machines(&["a1", "a2"]);
    let rest = census([scene.survivor("b1", 200)]);
    assert_eq!(judge(&scene, &rest, Some(&stale), LONG), awaiting(&["b2"]));
}

#[test]
fn a_node_of_an_earlier_epoch_does_not_set_off_another_recovery() {
    let (mut scene, ledger) = hosts_alone();
    scene.delete_machines(&["a1", "a2"]);
    let first = judge(&scene, &census([scene.survivor("b1", 100)]), Some(&ledger), LONG);
    let begun = assert_begins(&first, 2, "b1");
    let straggler = census([scene.survivor("b2", 500)]);
    assert_eq!(judge(&scene, &straggler, Some(&begun), LONG), awaiting(&["b1"]));
}

#[test]
fn a_lost_ledger_neither_founds_again_nor_reuses_an_epoch() {
    let (mut scene, _) = hosts_alone();
    let mut survivor = scene.survivor("b1", 100);
    survivor.epoch = Some(Epoch { counter: 5, ..EPOCH }.into());
    let rest = census([survivor, empty("b2", 10)]);
    assert_eq!(judge(&scene, &rest, None, LONG), awaiting(&["a1", "a2"]));
    scene.delete_machines(&["a1", "a2"]);
    assert_begins(&judge(&scene, &rest, None, LONG), 6, "b1");
}

#[test]
fn voters_that_the_spec_no_longer_wants_are_gone_once_their_pods_are() {
    let (mut scene, ledger) = hosts_alone();
    scene.cache.spec.hosts.scheduling.node_selector =
        crate::scene::labels(&[("cloud.google.com/gke-nodepool", "b")]);
    let rest = census([scene.survivor("b1", 100)]);
    assert_eq!(judge(&scene, &rest, Some(&ledger), LONG), awaiting(&["a1", "a2"]));
    scene.pods.drain(..2);
    assert_begins(&judge(&scene, &rest, Some(&ledger), LONG), 2, "b1");
}

#[test]
fn a_stable_voter_goes_with_its_machine_unless_it_has_a_claim() {
    let verdict = |stable| {
        let mut scene = Scene::new(json!({"stableNodes": stable}), &["a1"]);
        let ledger = ledger_of(&scene);
        scene.delete_machines(&["cpu"]);
        scene.pods.drain(..3);
        judge(&scene, &census([scene.survivor("a1", 100)]), Some(&ledger), LONG)
    };
    assert_begins(&verdict(json!({})), 2, "a1");
    assert_eq!(
        verdict(json!({"volumeClaimTemplate": {"spec": {}}})),
        awaiting(&["c-stable-0", "c-stable-1", "c-stable-2"])
    );
}

#[test]
fn the_ledger_keeps_the_protocol_until_a_new_epoch_reports_its_own() {
    let (mut scene, _) = hosts_alone();
    let led = |scene: &Scene, protocol, old: Option<&Ledger>| {
        let verdict = judge(scene, &scene.led_at(protocol, None), old, LONG);
        let Verdict::Led(ledger) = verdict else { panic!("not led") };
        ledger
    };
    let committed = led(&scene, 3, Some(&led(&scene, 2, None)));
    assert_eq!(committed.protocol, Some(3));
    assert_eq!(led(&scene, 2, Some(&committed)), committed, "from a node that lags");

    scene.delete_machines(&["a1", "a2"]);
    let verdict = judge(&scene, &census([scene.survivor("b1", 100)]), Some(&committed), LONG);
    let begun = assert_begins(&verdict, 2, "b1");
    assert_eq!(begun.protocol, Some(3));
    assert_eq!(led(&scene, 2, Some(&Ledger { epoch: EPOCH, ..begun })).protocol, Some(2));
}
