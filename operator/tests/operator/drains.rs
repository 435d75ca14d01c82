//! When a stable node may be evicted.

use std::time::Duration;

use serde_json::json;
use tpucache_operator::decide::drains::Drains;

use crate::scene::Scene;

fn may_go(drains: &mut Drains, scene: &Scene, seconds: u64) -> bool {
    let (overview, now) = (scene.led().overview, Duration::from_secs(seconds));
    drains.one_may_go(&scene.cache, &scene.fleet(), overview.as_ref(), now)
}

#[test]
fn the_next_eviction_waits_for_the_replacement_and_then_for_the_copies() {
    let (mut scene, drains) = (Scene::new(json!({}), &[]), &mut Drains::default());
    assert!(may_go(drains, &scene, 0));
    scene.pod("c-stable-1").terminating = true;
    assert!(!may_go(drains, &scene, 1000));

    (scene.pod("c-stable-1").terminating, scene.pod("c-stable-1").uid) = (false, "next".into());
    for (seconds, last_copies) in [(1010, 900), (1100, 500), (1200, 1)] {
        scene.node("c-stable-0").last_copies = last_copies;
        assert!(!may_go(drains, &scene, seconds));
    }

    scene.node("c-stable-0").last_copies = 0;
    assert!(may_go(drains, &scene, 1201));
}

#[test]
fn copies_that_never_come_hold_a_drain_for_two_minutes_unless_the_node_is_alone() {
    for (replicas, in_the_end) in [(3, true), (1, false)] {
        let mut scene = Scene::new(json!({"stableNodes": {"replicas": replicas}}), &[]);
        let drains = &mut Drains::default();

        let answers = [(0, 5), (100, 7), (121, 6)].map(|(seconds, last_copies)| {
            scene.node("c-stable-0").last_copies = last_copies;
            may_go(drains, &scene, seconds)
        });

        assert_eq!(answers, [false, false, in_the_end]);
    }
}
