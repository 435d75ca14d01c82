//! Which pods may be replaced or removed now, so that the quorum and every last copy survive.

use tpucache_client::v1::{NodeStatus, Role};

use crate::cache::Cache;
use crate::layout::Component;
use crate::observe::{Disk, Fleet, Member, Overview, Pod};
use crate::resource::Reason;

#[derive(Debug, PartialEq)]
pub enum Step {
    Done,
    /// There is work, and `spec.paused` holds it back.
    Paused,
    /// Do nothing yet. The text completes "Waiting for".
    Wait(String),
    Replace(Vec<Pod>),
    /// Lower the StatefulSet to this many replicas.
    Shrink(usize),
}

/// How many replicas the StatefulSet has for now: it loses them only by [`Step::Shrink`].
pub fn stable_replicas(cache: &Cache, fleet: &Fleet) -> usize {
    let kept = fleet.members.iter().filter(|it| !it.pod.terminating && it.pod.trouble.is_none());
    let running = kept.filter_map(Member::ordinal).max().map_or(0, |highest| highest + 1);
    running.min(fleet.stateful_set.desired).max(cache.spec.stable_nodes.replicas as usize)
}

pub fn next_step(cache: &Cache, fleet: &Fleet, overview: Option<&Overview>) -> Step {
    let node = |member: &Member| overview?.node_in(&member.pod);
    // A node that started while the operator was down may have had to guess its failure domain.
    let is_due = |member: &&Member| {
        let misplaced = node(member).is_some_and(|node| node.failure_domain != member.domain);
        (member.outdated || misplaced) && !member.stranded && !member.pod.terminating
    };
    let mut due: Vec<&Member> = fleet.members.iter().filter(is_due).collect();
    let surplus = fleet.stateful_set.desired > cache.spec.stable_nodes.replicas as usize;
    if due.is_empty() && !surplus {
        return Step::Done;
    }
    if cache.spec.paused {
        return Step::Paused;
    }
    if !fleet.is_observed() {
        return Step::Wait("Kubernetes to take in the new spec".into());
    }
    // Pods that cannot start are replaced at once: they serve nobody, and the new spec may mend
    // them.
    let broken = due.iter().filter(|member| member.pod.trouble.is_some());
    let broken: Vec<Pod> = broken.map(|member| member.pod.clone()).collect();
    if !broken.is_empty() {
        return Step::Replace(broken);
    }
    let Some(overview) = overview else { return Step::Wait("a quorum".into()) };
    if let Some(unrest) = unrest(fleet, overview) {
        return Step::Wait(unrest);
    }
    if surplus {
        let replicas = fleet.stateful_set.desired - 1;
        let last = fleet.members.iter().find(|member| member.ordinal() == Some(replicas));
        let risk = last.and_then(node).and_then(|node| risk_of_removing(node, overview));
        return risk.map_or(Step::Shrink(replicas), Step::Wait);
    }

    // If the template changes during a rollout, the last replacement is outdated before it has joined.
    // It comes first, so that no other node stops while it is away.
    if due.iter().any(|member| node(member).is_none()) {
        due.retain(|member| node(member).is_none());
    }
    // The leader is replaced last, so that the leadership moves only once.
    let role = |member: &Member| node(member).map_or(Role::Mirror, NodeStatus::role);
    due.sort_by_key(|&member| (role(member) == Role::Leader, role(member) != Role::Mirror));
    let risk = |member: &Member| match node(member) {
        _ if keeps_data(cache, member) => None,
        Some(node) => risk_of_wiping(node, overview),
        None => Some(format!("{} to join", member.pod.node_name())),
    };
    let Some(&first) = due.iter().find(|member| risk(member).is_none()) else {
        let (risk, pod) = (risk(due[0]).unwrap_or_default(), &due[0].pod.place.name);
        return Step::Wait(format!("{risk} (`kubectl delete pod {pod}` gives up its data)"));
    };
    // Second copies are in other failure domains, so one domain's mirrors can be replaced together.
    let is_harmless = |member: &Member| role(member) == Role::Mirror && keeps_data(cache, member);
    let batch = due.iter().filter(|member| is_harmless(member) && member.domain == first.domain);
    let batch = batch.take(a_few(fleet));
    Step::Replace(match is_harmless(first) {
        true => batch.map(|member| member.pod.clone()).collect(),
        false => vec![first.pod.clone()],
    })
}

fn a_few(fleet: &Fleet) -> usize {
    (fleet.members.len() / 10).max(1)
}

/// Whatever has not settled since the last step.
fn unrest(fleet: &Fleet, overview: &Overview) -> Option<String> {
    // A few unschedulable pods may only mean full hosts, and are not waited for. More than a few
    // suggest that the new spec is at fault.
    let has_no_room = |Member { pod, .. }: &Member| {
        pod.component == Component::Host
            && pod.trouble.as_ref().is_some_and(|it| it.reason == Reason::Unschedulable)
    };
    let are_few = fleet.members.iter().filter(|it| has_no_room(it)).count() <= a_few(fleet);
    let reachable = fleet.members.iter().filter(|it| !(it.stranded || are_few && has_no_room(it)));
    let mut unsettled = reachable.filter_map(|member| {
        let Member { pod, outdated, .. } = member;
        let dismissed = member.ordinal() >= Some(fleet.stateful_set.desired);
        let is_back = pod.ready && overview.node_in(pod).is_some_and(|node| node.caught_up);
        match pod.terminating || dismissed {
            true => Some(format!("{} to stop", pod.place.name)),
            false => (!outdated && !is_back).then(|| format!("{} to join", pod.place.name)),
        }
    });
    let lagging = overview.voters().find(|voter| !voter.up || !voter.caught_up || voter.leaving);
    let lagging = lagging.map(|voter| match voter.up {
        true => format!("the voter {} to catch up", voter.name),
        false => format!("the voter {} to return, or another node to take its vote", voter.name),
    });
    unsettled.next().or_else(|| fleet.is_short().then(|| "a pod to be made".into())).or(lagging)
}

/// Whether the pod's replacement will find its data. A stable node's on a hostPath may not, since
/// it may be scheduled on another machine.
fn keeps_data(cache: &Cache, Member { pod, .. }: &Member) -> bool {
    let bound = pod.disk == Disk::HostPath && pod.component == Component::Host;
    (bound || pod.disk == Disk::Claim) && pod.disk == cache.disk(pod.component)
}

pub(super) fn risk_of_wiping(node: &NodeStatus, overview: &Overview) -> Option<String> {
    let alone = overview.nodes.iter().all(|other| other.id == node.id || !other.up);
    let backed_up = overview.bucket.as_ref().is_some_and(|it| it.loaded && it.pending == 0);
    let name = &node.name;
    match node.last_copies {
        0 if !alone || backed_up || overview.entries == 0 => None,
        0 => Some(format!("a second node to copy the catalog of {name}")),
        last => Some(format!("other nodes to copy, if they have room, {last} blobs of {name}")),
    }
}

/// What to wait for before a node is removed for good. Besides its data being safe, a majority of
/// the voters must remain, or another node must be there to take its vote.
fn risk_of_removing(node: &NodeStatus, overview: &Overview) -> Option<String> {
    let has_heir = overview.nodes.iter().any(|other| other.up && !other.votes());
    let is_needed = node.votes() && !has_heir && overview.voters().count() < 3;
    let for_heir = || is_needed.then(|| format!("another node to take the vote of {}", node.name));
    risk_of_wiping(node, overview).or_else(for_heir)
}
