//! What the conditions and the rest of the status say.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

use super::recovery::Verdict;
use super::rollout::Step;
use super::{cleanup, listed};
use crate::cache::Cache;
use crate::observe::{Fleet, Member, Overview};
use crate::resource::{Finding, Reason, Status};

/// Time for a pod to be made, a claim to be bound or a lone voter to restart, without an alarm.
const PASSES_WITHIN: Duration = Duration::from_secs(10);
const STALLED_AFTER: Duration = Duration::from_secs(300);
/// Nodes report a trial's end as the time left, so each reading gives a slightly different end. The
/// status is not rewritten for a difference below this.
const SAME_TIME_WITHIN: Duration = Duration::from_secs(60);

/// All that one reconcile found.
pub struct Report<'a> {
    pub cache: &'a Cache,
    pub fleet: &'a Fleet,
    pub overview: Option<&'a Overview>,
    pub verdict: &'a Verdict,
    pub step: &'a Step,
    /// Something that the spec needs and the cluster lacks.
    pub obstacle: Option<Finding>,
    /// For how long there has been a [`symptom`].
    pub unwell_for: Duration,
    /// For how long the rollout has been waiting.
    pub held_for: Duration,
}

impl Report<'_> {
    pub fn status(&self, old: &Status, generation: Option<i64>, now: &Time) -> Status {
        let Report { cache, fleet, .. } = self;
        let known = old.other_machines.as_deref().unwrap_or_default();
        let others = Vec::from_iter(cleanup::other_machines(cache, fleet, known));
        let mut status = Status {
            observed_generation: generation,
            leader: self.overview.map(|overview| overview.leader.clone()),
            ready_nodes: Some(fleet.members.iter().filter(|it| it.serves()).count() as i64),
            desired_nodes: Some(fleet.desired() as i64),
            other_machines: Some(others).filter(|others| !others.is_empty()),
            ..old.clone()
        };
        if let Some(overview) = self.overview {
            status.voters = Some(overview.voters().map(|voter| voter.name.clone()).collect());
            status.hit_rate = overview.hit_rate().map(|share| format!("{share}%"));
            status.epoch = Some(overview.epoch.to_string());
            (status.entries, status.bytes) =
                (Some(overview.entries as i64), Some(overview.bytes as i64));
            status.commits_upgrade_at =
                overview.commits_upgrade_in.and_then(|left| trial_end(old, left, now));
        }
        if let Verdict::Led(ledger) = self.verdict {
            status.protocol = ledger.protocol.map(i64::from);
        }

        let quorum = self.quorum(old);
        let fault = self.fault();
        let ready = self.readiness(&quorum, fault.as_ref());
        let is_ready = matches!(ready.reason, Reason::Ready | Reason::ScaledToZero);
        set(&mut status, "Ready", is_ready, ready, now);
        set(&mut status, "Quorum", self.overview.is_some(), quorum, now);
        let fine = || Reason::AsExpected.because("Nothing needs attention.");
        set(&mut status, "Degraded", fault.is_some(), fault.unwrap_or_else(fine), now);
        status
    }

    fn quorum(&self, old: &Status) -> Finding {
        match self.verdict {
            Verdict::Led(_) => {
                Reason::LeaderElected.because("A majority of the voters is in touch.")
            }
            _ if self.fleet.members.is_empty() => Reason::NoNodes.because("No node runs."),
            Verdict::AwaitVoters(silent) => Reason::VotersUnreachable.because(without(silent)),
            Verdict::Paused => Reason::Paused
                .because("Most voters are gone. A new epoch begins once spec.paused is unset."),
            _ if old.epoch.is_none() => Reason::Founding.because("The first nodes are starting."),
            _ => Reason::Recovering
                .because("Most voters are gone. A new epoch begins from the best replica left."),
        }
    }

    /// The fault to report. Of several, it is the one most likely to cause the others.
    fn fault(&self) -> Option<Finding> {
        let symptom = symptom(self.cache, self.fleet, self.verdict);
        let lasting = symptom.filter(|_| self.unwell_for > PASSES_WITHIN);
        let stalled = match self.step {
            Step::Wait(what) if self.held_for > STALLED_AFTER => {
                Some(Reason::RolloutStalled.because(format!("The rollout still waits for {what}.")))
            }
            _ => None,
        };
        let stranded = self.fleet.members.iter().filter(|member| member.stranded);
        let down = listed(BTreeSet::from_iter(stranded.filter_map(|it| it.pod.host.as_deref())));
        let down = (!down.is_empty()).then(|| {
            Reason::HostsDown.because(format!(
                "Machines are not Ready: {down}. Bring them back, or delete their Nodes."
            ))
        });
        let bucket = self.overview.and_then(|it| it.bucket.as_ref()?.problem.as_ref());
        let bucket = bucket.map(|problem| {
            Reason::ObjectStoreFailing.because(format!(
                "Check the url and the credentials in spec.objectStore. The leader says: {problem}"
            ))
        });
        self.obstacle
            .clone()
            .or(lasting)
            .or(stalled)
            .or(down)
            .or(bucket)
            .or_else(|| self.crowding())
    }

    fn crowding(&self) -> Option<Finding> {
        let mut by_machine = BTreeMap::<_, Vec<&str>>::new();
        for voter in self.overview?.voters() {
            let machine = self.fleet.member(&voter.name).and_then(|it| it.pod.host.as_ref());
            by_machine.entry(machine).or_default().push(&voter.name);
        }
        let shared = by_machine.into_iter().filter(|(_, voters)| voters.len() > 1);
        let (machine, voters) = shared.filter_map(|(it, voters)| Some((it?, voters))).next()?;
        Some(Reason::VotersShareMachine.because(format!(
            "The voters {} share the machine {machine}, and would be lost together. Keep a machine \
             for each stable node, and then delete all but one of these pods, one at a time.",
            listed(voters),
        )))
    }

    fn readiness(&self, quorum: &Finding, fault: Option<&Finding>) -> Finding {
        let fleet = self.fleet;
        // A host that no longer matches keeps its pod for a moment.
        let present = fleet.members.iter().filter(|it| !it.stranded && !it.pod.terminating);
        let desired = fleet.desired().max(present.count());
        let has_joined = |member: &&Member| {
            member.serves() && self.overview.is_some_and(|it| it.node_in(&member.pod).is_some())
        };
        let joined = fleet.members.iter().filter(has_joined).count();
        let complete = fleet.is_observed() && joined >= desired;
        let is_bearable = |fault: &Finding| match fault.reason {
            // Hosts come and go, and one that is down counts for nothing.
            Reason::HostsDown => complete && joined > 0,
            Reason::ObjectStoreFailing | Reason::VotersShareMachine => true,
            _ => false,
        };
        match (fault, self.step) {
            (Some(fault), _) if !is_bearable(fault) => fault.clone(),
            _ if complete && fleet.members.is_empty() => Reason::ScaledToZero.because(
                "There are no stable nodes, and no host fits the nodeSelector and affinity in \
                 spec.hosts.",
            ),
            _ if matches!(
                quorum.reason,
                Reason::Recovering | Reason::VotersUnreachable | Reason::Paused
            ) =>
            {
                Reason::NoQuorum.because(&quorum.message)
            }
            (_, Step::Paused) => {
                Reason::Paused.because("Nodes are to be replaced once spec.paused is unset.")
            }
            (_, Step::Wait(what)) => Reason::RollingOut.because(format!("Waiting for {what}.")),
            (_, Step::Replace(_) | Step::Shrink(_)) => {
                Reason::RollingOut.because("The nodes are being brought in line with the spec.")
            }
            _ if complete && self.overview.is_some() => {
                Reason::Ready.because("Every node serves workers.")
            }
            _ => Reason::Starting.because(format!("{joined} of {desired} nodes have joined.")),
        }
    }
}

fn trial_end(old: &Status, left: Duration, now: &Time) -> Option<Time> {
    let end = now.0.checked_add(left).ok()?;
    let is_same = |old: &Time| old.0.duration_until(end).unsigned_abs() < SAME_TIME_WITHIN;
    old.commits_upgrade_at.clone().filter(is_same).or(Some(Time(end)))
}

/// A fault that often passes by itself.
pub fn symptom(cache: &Cache, fleet: &Fleet, verdict: &Verdict) -> Option<Finding> {
    let mut present = fleet.members.iter().filter(|it| !it.pod.terminating && !it.stranded);
    let trouble = present.find_map(|member| member.pod.trouble.clone());
    trouble.or_else(|| match verdict {
        Verdict::AwaitVoters(silent) if !fleet.members.is_empty() && !fleet.is_short() => {
            Some(Reason::NoQuorum.because(without(silent)))
        }
        _ if fleet.is_short() => Some(pods_missing(cache, fleet)),
        _ => tainted(fleet),
    })
}

fn pods_missing(cache: &Cache, fleet: &Fleet) -> Finding {
    let hosts = fleet.vacancies.iter().filter(|it| it.taint.is_none()).map(|it| it.host.as_str());
    let hosts = Some(listed(hosts)).filter(|it| !it.is_empty()).map(|it| format!(" for {it}"));
    Reason::PodsMissing.because(format!(
        "Kubernetes does not make the pods{}. `kubectl describe daemonset/{} statefulset/{}` says why.",
        hosts.unwrap_or_default(),
        cache.child("hosts"),
        cache.child("stable"),
    ))
}

fn tainted(fleet: &Fleet) -> Option<Finding> {
    let taint = fleet.vacancies.iter().find_map(|vacancy| vacancy.taint.as_ref())?;
    let barred = fleet.vacancies.iter().filter(|it| it.taint.as_ref() == Some(taint));
    Some(Reason::HostsTainted.because(format!(
        "Hosts have no node, because of the untolerated taint {taint}: {}. Add it to \
         spec.hosts.tolerations, or leave them out with a nodeSelector or an affinity.",
        listed(barred.map(|vacancy| vacancy.host.as_str())),
    )))
}

fn without(silent_voters: &[String]) -> String {
    match silent_voters {
        [] => "The voters answer, but have no leader. Check the network between them.".into(),
        _ => format!(
            "Voters do not answer, and may only be cut off: {}. If their machines are gone for \
             good, delete those Nodes, and the cache recovers by itself.",
            listed(silent_voters.iter().map(String::as_str)),
        ),
    }
}

/// The status when a reconcile could not get as far as the nodes.
pub fn blocked(old: &Status, fault: Finding, generation: Option<i64>, now: &Time) -> Status {
    let mut status = Status { observed_generation: generation, ..old.clone() };
    set(&mut status, "Ready", false, fault.clone(), now);
    set(&mut status, "Degraded", true, fault, now);
    status
}

fn set(status: &mut Status, name: &str, holds: bool, finding: Finding, now: &Time) {
    let truth = if holds { "True" } else { "False" };
    let unchanged = status.condition(name).filter(|old| old.status == truth);
    let condition = Condition {
        type_: name.into(),
        status: truth.into(),
        reason: format!("{:?}", finding.reason),
        message: finding.message,
        observed_generation: status.observed_generation,
        last_transition_time: unchanged.map_or(now, |old| &old.last_transition_time).clone(),
    };
    match status.conditions.iter_mut().find(|old| old.type_ == name) {
        Some(old) => *old = condition,
        None => status.conditions.push(condition),
    }
}
