//! The pods of one cache, joined with their hosts and their workloads.

use std::collections::{BTreeMap, BTreeSet};

use super::{Host, Pod, Revision};
use crate::cache::Cache;
use crate::kubernetes::Object;
use crate::layout::Component;

#[derive(Clone, Debug)]
pub struct Fleet {
    pub members: Vec<Member>,
    /// Every Node that exists, and whether it is up.
    pub machines: BTreeMap<String, bool>,
    /// Those that the spec picks as hosts.
    pub hosts: BTreeSet<String>,
    pub daemon_set: Workload,
    pub stateful_set: Workload,
}

#[derive(Clone, Debug)]
pub struct Member {
    pub pod: Pod,
    /// Its host is not Ready, so what the pod's status says is stale.
    pub stranded: bool,
    /// It was made from an earlier template.
    pub outdated: bool,
    /// The failure domain that its node should have.
    pub domain: String,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Workload {
    pub desired: usize,
    /// Whether its controller has seen its latest spec.
    pub observed: bool,
}

impl Workload {
    pub fn read(object: &Object) -> Workload {
        let (spec, status) = (&object.data["spec"], &object.data["status"]);
        let desired = spec["replicas"].as_u64().or(status["desiredNumberScheduled"].as_u64());
        Workload {
            desired: desired.unwrap_or_default() as usize,
            observed: status["observedGeneration"].as_i64() >= object.metadata.generation,
        }
    }
}

impl Fleet {
    pub fn new(
        cache: &Cache,
        pods: Vec<Pod>,
        revisions: &[Revision],
        hosts: &[Host],
        [mut daemon_set, stateful_set]: [Workload; 2],
    ) -> Fleet {
        let machines: BTreeMap<_, _> = hosts.iter().map(|it| (it.name.clone(), it.up)).collect();
        let domains = cache.domains(hosts);
        let member = |pod: Pod| {
            let own = revisions.iter().filter(|revision| revision.component == pod.component);
            let latest = own.max_by_key(|revision| revision.number);
            let host = pod.host.as_deref().unwrap_or_default();
            let domain = domains.get(host).filter(|_| pod.component == Component::Host);
            Member {
                stranded: pod.host.is_some() && machines.get(host) != Some(&true),
                // A DaemonSet's pods bear the end of the name, and a StatefulSet's all of it.
                outdated: latest.is_some_and(|latest| !latest.name.ends_with(&pod.revision)),
                domain: domain.unwrap_or(&host).to_string(),
                pod,
            }
        };
        // The pod of a deleted Node lingers for a minute, and nothing will take its place.
        let has_left = |pod: &Pod| {
            pod.component == Component::Host
                && pod.host.as_ref().is_some_and(|host| !machines.contains_key(host))
        };
        let (left, pods): (Vec<Pod>, Vec<Pod>) = pods.into_iter().partition(has_left);
        let members: Vec<Member> = pods.into_iter().map(member).collect();
        // Until such a pod is gone, the DaemonSet may go on counting its host.
        let present =
            members.iter().filter(|it| it.pod.component == Component::Host && !it.stranded);
        daemon_set.desired -= left.len().min(daemon_set.desired.saturating_sub(present.count()));
        let hosts = cache.matching(hosts).map(|host| host.name.clone()).collect();
        Fleet { members, machines, hosts, daemon_set, stateful_set }
    }

    pub fn member(&self, node_name: &str) -> Option<&Member> {
        self.members.iter().find(|member| member.pod.node_name() == node_name)
    }

    pub fn desired(&self) -> usize {
        self.daemon_set.desired + self.stateful_set.desired
    }

    pub fn is_observed(&self) -> bool {
        self.daemon_set.observed && self.stateful_set.observed
    }

    /// Whether a workload has yet to make a pod. A DaemonSet wants none on a host that is down.
    pub fn is_short(&self) -> bool {
        let of = |component| self.members.iter().filter(move |it| it.pod.component == component);
        of(Component::Host).filter(|member| !member.stranded).count() < self.daemon_set.desired
            || of(Component::Stable).count() < self.stateful_set.desired
    }
}

impl Member {
    pub fn serves(&self) -> bool {
        self.pod.ready && !self.pod.terminating && !self.stranded
    }

    /// Its place in the StatefulSet.
    pub fn ordinal(&self) -> Option<usize> {
        let (_, ordinal) = self.pod.place.name.rsplit_once('-')?;
        ordinal.parse().ok().filter(|_| self.pod.component == Component::Stable)
    }
}
