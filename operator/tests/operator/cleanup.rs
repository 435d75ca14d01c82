//! Deletion cleans every machine that is up and may hold data, and waits for no other.

use serde_json::json;
use tpucache_operator::decide::cleanup::{Cleanup, other_machines, plan};
use tpucache_operator::layout::Component;
use tpucache_operator::resource::Storage;

use crate::scene::Scene;

#[test]
fn it_ends_when_the_machines_that_are_up_are_clean() {
    let mut scene = Scene::new(json!({"stableNodes": {"replicas": 1}}), &["a1", "a2"]);
    scene.machine("a2").up = false;
    let first = plan(&scene.cache, &scene.fleet(), &[]);
    assert_eq!((first.start, first.skipped), (vec!["a1".into(), "cpu".into()], vec!["a2".into()]));

    scene.pods[..2].iter_mut().for_each(|pod| pod.component = Component::Cleaner);
    scene.pod("a1").succeeded = true;
    let second = plan(&scene.cache, &scene.fleet(), &[]);
    assert_eq!((second.start, second.waiting), (vec![], ["cpu".into()].into()));

    scene.pod("c-stable-0").succeeded = true;
    let done = Cleanup { skipped: vec!["a2".into()], ..Cleanup::default() };
    assert_eq!(plan(&scene.cache, &scene.fleet(), &[]), done);
}

#[test]
fn empty_dirs_need_no_cleaner_but_their_nodes_are_waited_for() {
    let scene = Scene::new(json!({"hosts": {"storage": "EmptyDir"}}), &["a1"]);
    let waiting = ["a1".into(), "cpu".into()].into();
    assert_eq!(plan(&scene.cache, &scene.fleet(), &[]), Cleanup { waiting, ..Cleanup::default() });
}

#[test]
fn machines_that_the_spec_has_left_behind_are_remembered_while_they_exist() {
    let mut scene = Scene::new(json!({}), &["a1", "a2"]);
    assert_eq!(other_machines(&scene.cache, &scene.fleet(), &[]), ["cpu".into()].into());
    scene.cache.spec.hosts.storage = Storage::EmptyDir;
    let known = Vec::from_iter(other_machines(&scene.cache, &scene.fleet(), &[]));

    scene.pods.clear();
    scene.delete_machines(&["a2"]);
    assert_eq!(plan(&scene.cache, &scene.fleet(), &known).start, ["a1", "cpu"]);
}
