//! The subcommands that run in pods. Handing a folder over needs root, so `tests/e2e` checks that.

use std::fs::{self, File};
use std::sync::mpsc;
use std::time::Duration;

use clap::{Args, Command, FromArgMatches};
use tpucache_operator::pod_commands::{StartNode, clean_host, copy_folder, make_node_folders};

fn serve_arguments(ip: &str, domains: &str) -> String {
    let matches = StartNode::augment_args(Command::new("start-node")).get_matches_from([
        "start-node",
        "--host=a1",
        "--ip",
        ip,
    ]);
    StartNode::from_arg_matches(&matches).unwrap().arguments(domains.as_bytes()).join(" ")
}

#[test]
fn a_node_starts_with_its_slice_or_else_its_host_as_failure_domain() {
    assert!(serve_arguments("10.0.0.1", r#"{"a1": "slice"}"#).contains("--failure-domain=slice "));
    assert!(serve_arguments("10.0.0.1", r#"{"b1": "slice"}"#).contains("--failure-domain=a1 "));
    assert!(serve_arguments("10.0.0.1", "").contains("--failure-domain=a1 "));
}

#[test]
fn a_node_listens_in_the_family_of_its_pods_address() {
    let (v4, v6) = (serve_arguments("10.0.0.1", ""), serve_arguments("fd00::1", ""));
    assert!(v4.contains("--advertise=10.0.0.1:7701 --listen=0.0.0.0:7700"), "{v4}");
    assert!(v6.contains("--advertise=[fd00::1]:7701 --listen=[::]:7700"), "{v6}");
}

#[test]
fn preparing_a_host_keeps_this_caches_data_and_deletes_its_predecessors() {
    let host = tempfile::tempdir().unwrap();
    for folder in ["earlier/host/blobs", "UID/c-stable-0/blobs"] {
        fs::create_dir_all(host.path().join(folder)).unwrap();
    }
    let made = make_node_folders(host.path(), "UID", "host").unwrap();
    assert!(!host.path().join("earlier").exists());
    assert!(host.path().join("UID/c-stable-0/blobs").exists());
    assert_eq!(made, ["UID/host", "socket"].map(|folder| host.path().join(folder)));
    assert!(made.iter().all(|folder| folder.is_dir()));
}

#[test]
fn cleaning_a_host_waits_for_its_node_to_stop() {
    let host = tempfile::tempdir().unwrap();
    let folder = &host.path().join("ml.c");
    fs::create_dir_all(folder.join("UID/host")).unwrap();
    let node = File::open(folder.join("UID/host")).unwrap();
    node.lock().unwrap();
    let (done, cleaned) = mpsc::channel();
    std::thread::scope(|scope| {
        scope.spawn(move || done.send(clean_host(folder)));
        assert!(cleaned.recv_timeout(Duration::from_millis(200)).is_err());
        drop(node);
        cleaned.recv().unwrap().unwrap();
    });
    assert!(!folder.exists());
    clean_host(folder).unwrap();
}

#[test]
fn the_package_is_copied_whole_and_again_after_a_restart() {
    let (image, volume) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    fs::create_dir_all(image.path().join("tpucache/jax")).unwrap();
    for text in ["first", "second"] {
        fs::write(image.path().join("tpucache/jax/a.py"), text).unwrap();
        copy_folder(image.path(), volume.path()).unwrap();
        assert_eq!(fs::read_to_string(volume.path().join("tpucache/jax/a.py")).unwrap(), text);
    }
}
