//! What the status says, and that it says it steadily.

use std::time::Duration;

use k8s_openapi::api::core::v1::Taint;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use serde_json::json;
use tpucache_client::v1::ObjectStoreStatus;
use tpucache_operator::decide::conditions::Report;
use tpucache_operator::decide::recovery::Evidence;
use tpucache_operator::decide::rollout;
use tpucache_operator::observe::{Census, Pod};
use tpucache_operator::resource::{Finding, Reason, Status};

use crate::scene::{Scene, census, object};

fn report(scene: &Scene, census: &Census, obstacle: Option<Finding>, old: &Status) -> Status {
    report_after(60, scene, census, obstacle, old)
}

fn report_after(
    seconds: u64,
    scene: &Scene,
    census: &Census,
    obstacle: Option<Finding>,
    old: &Status,
) -> Status {
    let (cache, fleet, overview) = (&scene.cache, &scene.fleet(), census.overview.as_ref());
    let verdict = &Evidence { cache, fleet, census, ledger: None, waited: Duration::ZERO }.judge(1);
    let step = &rollout::next_step(cache, fleet, overview);
    let [unwell_for, held_for] = [Duration::from_secs(seconds); 2];
    let report = Report { cache, fleet, overview, verdict, step, obstacle, unwell_for, held_for };
    report.status(old, Some(4), &Time(Timestamp::now()))
}

fn summary(scene: &Scene, census: &Census) -> String {
    let conditions = report(scene, census, None, &Status::default()).conditions.into_iter();
    conditions.map(|it| format!("{}:{}", it.status, it.reason)).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_healthy_cache_reports_its_figures_and_then_nothing_new() {
    let mut scene = Scene::spread(json!({}), &["a1", "a2"]);
    (scene.node("a1").hits, scene.node("a2").hits, scene.node("a2").misses) = (1, 2, 1);
    assert_eq!(summary(&scene, &scene.led()), "True:Ready True:LeaderElected False:AsExpected");
    let status = report(&scene, &scene.led(), None, &Status::default());
    assert_eq!((status.ready_nodes, status.desired_nodes), (Some(5), Some(5)));
    assert_eq!(status.leader.as_deref(), Some("c-stable-0"));
    assert_eq!(status.hit_rate.as_deref(), Some("75%"));
    assert!(status.conditions.iter().all(|it| it.observed_generation == Some(4)));
    assert_eq!(report(&scene, &scene.led(), None, &status), status);
}

#[test]
fn the_protocol_and_the_end_of_a_trial_are_shown_steadily_and_outlast_silence() {
    const HOUR_MS: u64 = 3_600_000;
    let scene = Scene::spread(json!({}), &["a1"]);
    let after = |old: &Status, census: Census| report(&scene, &census, None, old);
    let unstated = after(&Status::default(), scene.led_at(0, None));
    assert_eq!((unstated.protocol, &unstated.commits_upgrade_at), (Some(2), &None));

    let trial = after(&unstated, scene.led_at(2, Some(HOUR_MS)));
    let left = Timestamp::now().duration_until(trial.commits_upgrade_at.as_ref().unwrap().0);
    assert!((3540..=3600).contains(&left.as_secs()), "{left}");
    assert_eq!(after(&trial, scene.led_at(2, Some(HOUR_MS - 5000))), trial);
    let prolonged = after(&trial, scene.led_at(2, Some(2 * HOUR_MS)));
    assert!(prolonged.commits_upgrade_at > trial.commits_upgrade_at);

    let committed = after(&trial, scene.led_at(3, None));
    assert_eq!((committed.protocol, &committed.commits_upgrade_at), (Some(3), &None));
    assert_eq!(after(&committed, census([])).protocol, Some(3));
}

#[test]
fn it_is_not_ready_until_every_node_has_joined_and_is_current() {
    let mut scene = Scene::spread(json!({}), &["a1"]);
    assert_eq!(summary(&scene, &census([])), "False:Starting False:Founding False:AsExpected");
    scene.node("a1").up = false;
    assert_eq!(summary(&scene, &scene.led()), "False:Starting True:LeaderElected False:AsExpected");
    scene.pod("a1").revision = "old".into();
    assert!(summary(&scene, &scene.led()).starts_with("False:RollingOut"));

    let mut unseen = Scene::spread(json!({}), &["a1"]);
    unseen.workloads[0].observed = false;
    assert!(summary(&unseen, &unseen.led()).starts_with("False:Starting"));
}

#[test]
fn a_pool_scaled_to_zero_is_not_an_error() {
    let mut scene = Scene::spread(json!({}), &["a1"]);
    scene.delete_machines(&["a1"]);
    assert_eq!(summary(&scene, &scene.led()), "True:Ready True:LeaderElected False:AsExpected");

    let mut scene = Scene::spread(json!({"stableNodes": {"replicas": 0}}), &["a1"]);
    scene.delete_machines(&["a1"]);
    assert_eq!(summary(&scene, &census([])), "True:ScaledToZero False:NoNodes False:AsExpected");
}

#[test]
fn hosts_that_are_down_degrade_it_and_voters_that_are_down_stop_it() {
    let mut scene = Scene::spread(json!({"stableNodes": {"replicas": 0}}), &["a1", "a2", "b1"]);
    scene.machine("a2").up = false;
    assert_eq!(summary(&scene, &scene.led()), "True:Ready True:LeaderElected True:HostsDown");

    let alone = census([scene.survivor("b1", 100)]);
    assert_eq!(summary(&scene, &alone), "False:NoQuorum False:VotersUnreachable True:NoQuorum");
    let message = &report(&scene, &alone, None, &Status::default()).conditions[2].message;
    assert!(message.contains("a1, a2") && message.contains("delete those Nodes"), "{message}");
}

#[test]
fn a_leader_is_not_enough_while_kubernetes_sends_workers_to_no_node() {
    let mut scene = Scene::spread(json!({"stableNodes": {"replicas": 0}}), &["a1"]);
    (scene.machine("a1").up, scene.pod("a1").ready) = (false, false);
    assert!(summary(&scene, &scene.led()).starts_with("False:HostsDown"));
    scene.machine("a1").up = true;
    assert!(summary(&scene, &scene.led()).starts_with("False:Starting"));
}

#[test]
fn a_failing_object_store_degrades_it_but_leaves_it_ready() {
    let scene = Scene::spread(json!({}), &["a1"]);
    let (mut census, problem) = (scene.led(), Some("403".into()));
    census.overview.as_mut().unwrap().bucket =
        Some(ObjectStoreStatus { problem, ..Default::default() });
    assert_eq!(summary(&scene, &census), "True:Ready True:LeaderElected True:ObjectStoreFailing");
}

#[test]
fn only_what_lasts_is_a_fault() {
    let fault_after = |seconds, scene: &Scene| {
        let status = report_after(seconds, scene, &scene.led(), None, &Status::default());
        status.condition("Degraded").unwrap().clone()
    };
    let mut scene = Scene::spread(json!({}), &["a1"]);
    scene.pod("c-stable-1").trouble = Some(Reason::Unschedulable.because("an unbound claim"));
    assert_eq!(fault_after(3, &scene).reason, "AsExpected");
    assert_eq!(fault_after(30, &scene).reason, "Unschedulable");

    let mut scene = Scene::spread(json!({}), &["a1"]);
    (scene.pod("c-stable-1").revision, scene.node("c-stable-1").last_copies) = ("old".into(), 9);
    assert_eq!(fault_after(30, &scene).reason, "AsExpected");
    let stalled = fault_after(600, &scene);
    assert_eq!(stalled.reason, "RolloutStalled");
    assert!(stalled.message.contains("kubectl delete pod c-stable-1"), "{}", stalled.message);
}

#[test]
fn an_obstacle_is_named_before_its_effects() {
    let mut scene = Scene::spread(json!({}), &["a1"]);
    scene.pods.pop();
    assert!(summary(&scene, &scene.led()).ends_with("True:PodsMissing"));
    let obstacle = Some(Reason::HostPathForbidden.because(""));
    let status = report(&scene, &scene.led(), obstacle, &Status::default());
    assert_eq!(status.condition("Degraded").unwrap().reason, "HostPathForbidden");
}

#[test]
fn a_pod_that_cannot_run_says_why_and_what_to_do() {
    let trouble = |status| {
        let labels = json!({"tpucache.dev/uid": "UID", "app.kubernetes.io/component": "stable"});
        let pod = json!({
            "metadata": {"name": "p", "uid": "p", "labels": labels},
            "spec": {"volumes": [{"name": "data", "emptyDir": {}}]},
            "status": status,
        });
        Pod::read(object(pod)).unwrap().trouble
    };
    let waiting =
        |reason| json!({"initContainerStatuses": [{"state": {"waiting": {"reason": reason}}}]});
    assert_eq!(trouble(waiting("PodInitializing")), None);
    assert!(trouble(waiting("ImagePullBackOff")).unwrap().message.contains("pull secrets"));
    assert!(trouble(waiting("CrashLoopBackOff")).unwrap().message.contains("kubectl logs p"));

    let refusal = json!({"type": "PodScheduled", "reason": "Unschedulable", "message": "no cpu"});
    let Finding { reason, message } = trouble(json!({"conditions": [refusal]})).unwrap();
    assert_eq!(reason, Reason::Unschedulable);
    assert!(message.contains("spec.stableNodes") && message.contains("no cpu"), "{message}");
}

#[test]
fn a_matching_host_without_a_node_is_named_with_its_taint_and_holds_up_no_rollout() {
    let with_taint = |spec, effect: &str| {
        let mut scene = Scene::spread(spec, &["a1", "a2"]);
        let (key, effect) = ("cloud.google.com/gke-queued".into(), effect.into());
        scene.machine("a2").taints.push(Taint { key, effect, ..Taint::default() });
        scene.pods.pop();
        scene
    };
    let fault = |scene: &Scene| {
        let status = report(scene, &scene.led(), None, &Status::default());
        assert!(!status.is("Ready") && status.desired_nodes == Some(5));
        status.condition("Degraded").map(|it| format!("{} {}", it.reason, it.message)).unwrap()
    };
    let own_only = json!({"hosts": {"defaultTolerations": false}});

    assert!(fault(&with_taint(json!({}), "NoSchedule")).contains("make the pods for a2"));
    assert!(fault(&with_taint(json!({}), "NoExecute")).contains("gke-queued:NoExecute: a2"));
    let mut scene = with_taint(own_only, "NoSchedule");
    assert!(fault(&scene).starts_with("HostsTainted"));
    scene.pod("a1").revision = "old".into();
    let step = rollout::next_step(&scene.cache, &scene.fleet(), scene.led().overview.as_ref());
    assert!(matches!(step, rollout::Step::Replace(_)), "{step:?}");
}

#[test]
fn voters_on_one_machine_degrade_it_but_leave_it_ready() {
    let mut scene = Scene::spread(json!({}), &["a1"]);
    scene.pod("c-stable-2").host = Some("cpu".into());
    scene.node("c-stable-2").failure_domain = "cpu".into();

    let status = report(&scene, &scene.led(), None, &Status::default());

    assert_eq!(
        summary(&scene, &scene.led()),
        "True:Ready True:LeaderElected True:VotersShareMachine"
    );
    assert!(status.conditions[2].message.contains("c-stable-0, c-stable-2 share the machine cpu"));
}

#[test]
fn a_paused_cache_is_neither_rolled_out_nor_recovered() {
    let spec = json!({"paused": true, "stableNodes": {"replicas": 0}});
    let mut scene = Scene::spread(spec, &["a1", "a2", "b1"]);
    assert!(summary(&scene, &scene.led()).starts_with("True:Ready"));
    scene.pod("b1").revision = "old".into();
    assert_eq!(summary(&scene, &scene.led()), "False:Paused True:LeaderElected False:AsExpected");

    scene.delete_machines(&["a1", "a2"]);

    let alone = census([scene.survivor("b1", 100)]);
    assert!(summary(&scene, &alone).starts_with("False:NoQuorum False:Paused"));
}
