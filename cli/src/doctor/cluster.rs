//! What a node's status says of the quorum, its disk, the clocks, the bucket and the versions.

use tpucache_client::v1::{InactiveWorker, NodeStatus, StatusResponse};

use super::finding::{Check, Finding};
use crate::output::{count, duration, size};
use crate::why::describe_inactive;

const QUORUM: Check = Check("quorum");
const DISK: Check = Check("disk");
const CLOCK: Check = Check("clock");
const BUCKET: Check = Check("bucket");
const VERSION: Check = Check("version");
const WORKERS: Check = Check("workers");

/// A smaller difference between clocks could be only the delay of the ping that measured it.
const SKEW_MS: i64 = 10_000;
/// A finding names this many nodes, and counts the rest.
const NAMED: usize = 5;

pub fn check(status: &StatusResponse) -> impl Iterator<Item = Finding> {
    [
        Some(quorum(status)),
        Some(disk(status)),
        slow_disks(status),
        clocks(status),
        bucket(status),
        Some(versions(status)),
    ]
    .into_iter()
    .flatten()
}

fn quorum(status: &StatusResponse) -> Finding {
    let nodes = &status.nodes;
    let voters = || nodes.iter().filter(|node| node.votes());
    if let Some(problem) = &status.problem {
        return QUORUM.error(
            format!("the node serves only local hits: {problem}"),
            "mend that cause; the node's log says more",
        );
    } else if status.cluster.is_none() {
        return QUORUM.error(
            "the node has not joined a cluster",
            "check that it can reach the nodes of its --join; \
             to found a cluster, give the nodes --bootstrap-expect",
        );
    }
    let Some(NodeStatus { name: leader, .. }) = status.leader() else {
        let voters = names(voters().map(|node| node.name.clone()));
        return QUORUM.error(
            "no leader is in reach, so only local hits are served",
            format!(
                "bring back a majority of the voters ({voters}); \
                 if they are gone for good, run `tpucache recover`"
            ),
        );
    };
    let down: Vec<&NodeStatus> = nodes.iter().filter(|node| !node.up).collect();
    let (up, all) = (voters().filter(|node| node.up).count(), voters().count());
    let text = format!("{leader} leads, with {up} of {} up", count(all as u64, "voter", "voters"));
    match down.is_empty() {
        true => QUORUM.ok(text),
        false => QUORUM.warning(
            format!("{text}; down: {}", names(down.iter().map(|node| node.name.clone()))),
            "start those nodes again, or others in their place",
        ),
    }
}

fn disk(status: &StatusResponse) -> Finding {
    let (used, capacity) = (status.used_bytes, status.capacity);
    let text = format!("programs take {} of the node's {}", size(used), size(capacity));
    match status.disk_free_bytes {
        None => DISK.warning(
            format!("{text}, and it cannot say what its disk has free"),
            "check its --data-dir, and see its log",
        ),
        Some(0) => DISK.error(
            format!("the disk is full; {text}"),
            "free some space, or move the node's --data-dir",
        ),
        Some(free) if free < capacity.saturating_sub(used) => DISK.warning(
            format!("{text}, but its disk has room for only {} more", size(free)),
            "free some space, lower --capacity, or move --data-dir",
        ),
        Some(free) => DISK.ok(format!("{text}, and its disk has {} free", size(free))),
    }
}

fn slow_disks(status: &StatusResponse) -> Option<Finding> {
    let slow = status.nodes.iter().filter(|node| node.up && node.slow_disk);
    let slow = Some(names(slow.map(|node| node.name.clone()))).filter(|it| !it.is_empty())?;
    Some(DISK.warning(
        format!("writes take over a second each on {slow}"),
        "see what else uses that disk, or move the node's --data-dir",
    ))
}

/// The wrong clock may be the leader's, so each is compared with the median.
fn clocks(status: &StatusResponse) -> Option<Finding> {
    let up = status.nodes.iter().filter(|node| node.up);
    let mut clocks: Vec<_> =
        up.filter_map(|node| Some((node.clock_ahead_ms?, &node.name))).collect();
    clocks.sort();
    let (median, reference) = *clocks.get(clocks.len().checked_sub(1)? / 2)?;
    let describe = |&(ahead, name): &(i64, &String)| {
        let (skew, way) = (ahead - median, if ahead > median { "ahead of" } else { "behind" });
        let span = duration((skew.unsigned_abs() + 500) / 1000);
        (skew.abs() > SKEW_MS).then(|| format!("{name}'s clock is {span} {way} {reference}'s"))
    };
    let skews = Some(names(clocks.iter().filter_map(describe))).filter(|it| !it.is_empty())?;
    Some(CLOCK.warning(
        format!("clock skew: {skews}"),
        "set that clock; nothing expires early, but times are shown wrongly and TLS may fail",
    ))
}

fn bucket(status: &StatusResponse) -> Option<Finding> {
    let bucket = status.object_store.as_ref()?;
    Some(match &bucket.problem {
        None => BUCKET.ok(format!("no trouble with {}", bucket.url)),
        Some(problem) => BUCKET.warning(
            format!("{}: {problem}", bucket.url),
            "check --object-store and the store's variables on the leader",
        ),
    })
}

fn versions(status: &StatusResponse) -> Finding {
    let own = env!("CARGO_PKG_VERSION");
    let describe = |node: &NodeStatus| match node.version.as_str() {
        "" => format!("{} has an earlier one", node.name),
        version => format!("{} has {version}", node.name),
    };
    let others: Vec<String> =
        status.nodes.iter().filter(|node| node.up && node.version != own).map(describe).collect();
    match others.is_empty() {
        true => VERSION.ok(format!("this program and the nodes have {own}")),
        false => VERSION.warning(
            format!("this program has version {own}, but {}", names(others.into_iter())),
            "upgrade the older ones, a node at a time; they work together meanwhile",
        ),
    }
}

/// A warning about workers that have lately told their node that they run without the cache.
pub fn workers(newest_first: &[InactiveWorker]) -> Option<Finding> {
    let latest = describe_inactive(newest_first.first()?);
    Some(WORKERS.warning(
        latest,
        "`tpucache why --recent` lists all such; run `tpucache doctor` where they run",
    ))
}

fn names(names: impl Iterator<Item = String>) -> String {
    let mut names: Vec<String> = names.collect();
    if names.len() > NAMED {
        let rest = names.split_off(NAMED).len();
        names.push(format!("and {rest} more"));
    }
    names.join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nodes_of_other_versions_are_named_unless_they_are_down() {
        let node = |name: &str, version: &str, up| NodeStatus {
            name: name.into(),
            version: version.into(),
            up,
            ..NodeStatus::default()
        };
        let nodes = vec![
            node("same", env!("CARGO_PKG_VERSION"), true),
            node("newer", "99.0.0", true),
            node("older", "", true),
            node("gone", "0.0.1", false),
        ];

        let finding = versions(&StatusResponse { nodes, ..StatusResponse::default() }).as_json();

        assert_eq!(finding["level"], "warning");
        let text = finding["text"].as_str().unwrap();
        assert!(text.ends_with("but newer has 99.0.0, older has an earlier one"), "{text}");
    }
}
