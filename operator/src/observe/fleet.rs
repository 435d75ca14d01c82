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
    /// The machines that the spec picks as hosts.
    pub hosts: BTreeSet<String>,
    /// Those of them that are up and have no pod.
    pub vacancies: Vec<Vacancy>,
    pub daemon_set: Workload,
    pub stateful_set: Workload,
}

#[derive(Clone, Debug)]
pub struct Vacancy {
    pub host: String,
    /// What keeps the DaemonSet from making a pod for it, if that is a taint.
    pub taint: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Member {
    pub pod: Pod,
    /// The pod's host is not Ready, so the pod's status is stale.
    pub stranded: bool,
    /// The pod was made from an earlier template.
    pub outdated: bool,
    /// The failure domain that the pod's node should have.
    pub domain: String,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Workload {
    pub desired: usize,
    /// Whether the workload's controller has seen the latest spec.
    pub observed: bool,
}

impl Workload {
    pub fn read(object: &Object) -> Workload {
        let (spec, status) = (&object.data["spec"], &object.data["status"]);
        Workload {
            desired: spec["replicas"].as_u64().unwrap_or_default() as usize,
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
                // A DaemonSet labels its pods with the hash that ends the revision's name, and a
                // StatefulSet with the whole name.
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
        let members = Vec::from_iter(pods.into_iter().filter(|pod| !has_left(pod)).map(member));
        let on_hosts = members.iter().filter(|it| it.pod.component == Component::Host);
        let served = BTreeSet::from_iter(on_hosts.map(|it| it.pod.node_name()));
        let up = Vec::from_iter(cache.matching(hosts).filter(|host| host.up));
        let vacancy = |host: &&Host| Vacancy {
            host: host.name.clone(),
            taint: cache.barring_taint(host).map(|it| format!("{}:{}", it.key, it.effect)),
        };
        let vacancies = up.iter().filter(|it| !served.contains(&*it.name)).map(vacancy).collect();
        // The DaemonSet's own count takes in dead hosts, since its pods tolerate their taints.
        daemon_set.desired = up.len();
        let hosts = cache.matching(hosts).map(|host| host.name.clone()).collect();
        Fleet { members, machines, hosts, vacancies, daemon_set, stateful_set }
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

    /// Whether a workload has yet to make a pod.
    pub fn is_short(&self) -> bool {
        self.vacancies.iter().any(|vacancy| vacancy.taint.is_none())
            || self.stable().count() < self.stateful_set.desired
    }

    pub fn stable(&self) -> impl Iterator<Item = &Member> + Clone {
        self.members.iter().filter(|member| member.pod.component == Component::Stable)
    }
}

impl Member {
    pub fn serves(&self) -> bool {
        self.pod.ready && !self.pod.terminating && !self.stranded
    }

    /// The pod's ordinal in the StatefulSet, if it holds a stable node.
    pub fn ordinal(&self) -> Option<usize> {
        let (_, ordinal) = self.pod.place.name.rsplit_once('-')?;
        ordinal.parse().ok().filter(|_| self.pod.component == Component::Stable)
    }
}
