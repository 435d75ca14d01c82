//! A rollout goes on only while the quorum and the last copies are safe.

use serde_json::{Value, json};
use tpucache_client::v1::{ObjectStoreStatus, Role};
use tpucache_operator::decide::rollout::{Step, next_step, stable_replicas};
use tpucache_operator::resource::{Reason, Storage};

use crate::scene::Scene;

fn outdated(spec: Value, hosts: &[&str]) -> Scene {
    let mut scene = Scene::new(spec, hosts);
    scene.pods.iter_mut().for_each(|pod| pod.revision = "old".into());
    scene
}

fn step(scene: &Scene) -> Step {
    next_step(&scene.cache, &scene.fleet(), scene.led().overview.as_ref())
}

#[track_caller]
fn replaced(scene: &Scene) -> Vec<String> {
    match step(scene) {
        Step::Replace(pods) => pods.into_iter().map(|pod| pod.place.name).collect(),
        other => panic!("{other:?}"),
    }
}

#[track_caller]
fn assert_waits(scene: &Scene, words: &str) {
    let step = step(scene);
    assert!(matches!(&step, Step::Wait(what) if what.contains(words)), "{step:?}");
}

#[test]
fn mirrors_go_first_and_the_leader_last_one_at_a_time() {
    let mut scene = outdated(json!({}), &["a1", "a2"]);
    for name in ["a1", "a2", "c-stable-1", "c-stable-2", "c-stable-0"] {
        assert_eq!(replaced(&scene), [name]);
        scene.pod(name).revision = "new".into();
    }
    assert_eq!(step(&scene), Step::Done);
}

#[test]
fn the_next_pod_waits_until_the_last_has_stopped_returned_and_joined() {
    let mut scene = outdated(json!({}), &["a1", "a2"]);
    scene.pod("a1").terminating = true;
    assert_waits(&scene, "a1 to stop");
    let mut pod = scene.pods.remove(3);
    assert_waits(&scene, "a pod to be made");

    // The leader still lists the node that was at the old address.
    (pod.terminating, pod.revision, pod.ip) = (false, "new".into(), Some([10, 0, 0, 99].into()));
    scene.pods.push(pod);
    assert_waits(&scene, "a1 to join");
    scene.node("a1").address = "10.0.0.99:7701".into();
    assert_eq!(replaced(&scene), ["a2"]);
}

#[test]
fn a_second_change_during_a_rollout_stops_no_other_node_while_one_is_still_starting() {
    let starting = |spec| {
        let mut scene = outdated(spec, &["a1", "a2"]);
        (scene.pod("a2").ready, scene.node("a2").up) = (false, false);
        scene
    };
    assert_eq!(replaced(&starting(json!({}))), ["a2"]);
    assert_waits(&starting(json!({"hosts": {"storage": "EmptyDir"}})), "a2 to join");
}

#[test]
fn nothing_goes_while_a_voter_lags_or_is_away_or_none_leads() {
    let mut scene = outdated(json!({}), &["a1"]);
    scene.node("c-stable-1").caught_up = false;
    assert_waits(&scene, "c-stable-1 to catch up");
    scene.node("c-stable-1").up = false;
    assert_waits(&scene, "c-stable-1 to return");
    assert_eq!(next_step(&scene.cache, &scene.fleet(), None), Step::Wait("a quorum".into()));
}

#[test]
fn a_pod_whose_restart_is_a_wipe_waits_for_its_last_copies() {
    let mut scene = outdated(json!({"hosts": {"storage": "EmptyDir"}}), &["a1", "a2"]);
    scene.nodes.iter_mut().for_each(|node| node.last_copies = 2);
    assert_waits(&scene, "2 blobs of a1");
    scene.node("a2").last_copies = 0;
    assert_eq!(replaced(&scene), ["a2"]);
}

#[test]
fn last_copies_on_a_host_path_are_safe_unless_the_pod_may_come_back_without_it() {
    let mut scene = outdated(json!({}), &["a1"]);
    scene.nodes.iter_mut().for_each(|node| node.last_copies = 2);
    assert_eq!(replaced(&scene), ["a1"]);
    scene.cache.spec.hosts.storage = Storage::EmptyDir;
    assert_waits(&scene, "blobs of a1");

    scene.cache.spec.hosts.storage = Storage::HostPath;
    scene.pod("a1").revision = "new".into();
    assert_waits(&scene, "blobs of c-stable-1");
}

#[test]
fn the_only_node_is_not_wiped_unless_a_bucket_has_all_it_knows() {
    let spec = json!({"hosts": {"storage": "EmptyDir"}, "stableNodes": {"replicas": 0}});
    let scene = outdated(spec, &["a1"]);
    assert_waits(&scene, "a second node");
    let mut overview = scene.led().overview.unwrap();
    overview.bucket = Some(ObjectStoreStatus { loaded: true, ..ObjectStoreStatus::default() });
    assert!(matches!(next_step(&scene.cache, &scene.fleet(), Some(&overview)), Step::Replace(_)));
}

#[test]
fn a_large_fleet_restarts_mirrors_of_one_slice_together_if_they_keep_their_data() {
    let names: Vec<String> = (0..27).map(|at| format!("{}{at}", ["a", "b"][at % 2])).collect();
    let names: Vec<&str> = names.iter().map(String::as_str).collect();
    assert_eq!(replaced(&outdated(json!({}), &names)), ["a0", "a2", "a4"]);
    assert_eq!(replaced(&outdated(json!({"hosts": {"storage": "EmptyDir"}}), &names)), ["a0"]);
}

#[test]
fn a_bad_spec_stops_at_its_first_pod_and_its_correction_mends_that_without_a_quorum() {
    let mut scene = outdated(json!({}), &["a1", "a2"]);
    let pod = scene.pod("a1");
    (pod.revision, pod.ready) = ("new".into(), false);
    pod.trouble = Some(Reason::PodFailing.because(""));
    assert_waits(&scene, "a1 to join");

    scene.pod("a1").revision = "old".into();
    let mend = Step::Replace(vec![scene.pod("a1").clone()]);
    assert_eq!(next_step(&scene.cache, &scene.fleet(), None), mend);
}

#[test]
fn one_full_host_does_not_hold_up_the_rest_but_two_do() {
    let mut scene = outdated(json!({}), &["a1", "a2", "b1"]);
    let leave_pending = |scene: &mut Scene, name| {
        let pod = scene.pod(name);
        (pod.revision, pod.ready, pod.host, pod.ip) = ("new".into(), false, None, None);
        pod.trouble = Some(Reason::Unschedulable.because(""));
    };
    leave_pending(&mut scene, "a1");
    assert_eq!(replaced(&scene), ["a2"]);
    leave_pending(&mut scene, "a2");
    assert_waits(&scene, "a1 to join");
}

#[test]
fn a_mirror_whose_host_is_down_is_passed_over() {
    let mut scene = outdated(json!({}), &["a1", "a2"]);
    (scene.machine("a1").up, scene.node("a1").up) = (false, false);
    assert_eq!(replaced(&scene), ["a2"]);
}

#[test]
fn a_node_that_guessed_its_failure_domain_is_restarted() {
    let mut scene = Scene::new(json!({}), &["a1", "a2"]);
    scene.node("a2").failure_domain = "a2".into();
    assert_eq!(replaced(&scene), ["a2"]);
}

#[test]
fn surplus_stable_nodes_go_one_at_a_time_once_their_blobs_are_safe() {
    let mut scene = Scene::new(json!({}), &["a1", "a2"]);
    scene.cache.spec.stable_nodes.replicas = 0;
    assert_eq!(stable_replicas(&scene.cache, &scene.fleet()), 3);
    scene.node("c-stable-2").last_copies = 1;
    assert_waits(&scene, "blobs of c-stable-2");
    scene.node("c-stable-2").last_copies = 0;
    assert_eq!(step(&scene), Step::Shrink(2));

    scene.workloads[1].desired = 2;
    assert_eq!(stable_replicas(&scene.cache, &scene.fleet()), 2);
    assert_waits(&scene, "c-stable-2 to stop");
}

#[test]
fn shrinking_stops_before_it_would_cost_the_quorum() {
    let mut scene = Scene::new(json!({}), &[]);
    (scene.cache.spec.stable_nodes.replicas, scene.workloads[1].desired) = (1, 2);
    scene.pods.pop();
    scene.node("c-stable-2").up = false;
    assert_eq!(scene.node("c-stable-2").role(), Role::Voter);
    assert_waits(&scene, "another node to take its vote");
}
