//! One cache, validated: the names of its parts, its hosts, and who may use it.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow};
use bytesize::ByteSize;
use k8s_openapi::api::core::v1::{
    NodeSelector, NodeSelectorRequirement, NodeSelectorTerm, Taint, Toleration,
};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kube::ResourceExt;
use kube::core::{Selector, SelectorExt};
use serde::Deserialize;

use crate::decide::teams::{DEFAULT_TEAM, Terms};
use crate::kubernetes::Object;
use crate::layout::{Component, ROTATION_ANNOTATION, TPU, label, path};
use crate::observe::{Disk, Host, Namespace};
use crate::resource::{Access, Spec, Storage, Workers};

#[derive(Clone, Debug, PartialEq)]
pub struct Cache {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    pub created: i64,
    pub deleted: bool,
    /// A new value has the teams' tokens replaced.
    pub rotation: String,
    pub spec: Spec,
    pub host_capacity: u64,
    pub stable_capacity: u64,
}

/// What the `workers` rules give one namespace.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Grant {
    pub access: Access,
    pub all_pods: bool,
    pub inject_package: bool,
}

impl Cache {
    pub fn validate(object: &Object) -> Result<Cache> {
        let spec = Spec::deserialize(&object.data["spec"]).context("spec")?;
        let host_capacity = bytes(&spec.hosts.capacity).context("spec.hosts.capacity")?;
        let stable = &spec.stable_nodes;
        let claimed = stable.volume_claim_template.as_ref().and_then(|claim| {
            bytes(claim.spec.resources.as_ref()?.requests.as_ref()?.get("storage")?).ok()
        });
        let stable_capacity = match &stable.capacity {
            Some(capacity) => bytes(capacity).context("spec.stableNodes.capacity")?,
            // A fifth of the claim is left for the catalog, and for programs on their way in.
            None => claimed.map_or(host_capacity, |claimed| claimed / 5 * 4),
        };
        Ok(Cache {
            name: object.name_any(),
            namespace: object.namespace().unwrap_or_default(),
            uid: object.uid().unwrap_or_default(),
            created: object.creation_timestamp().map_or(0, |time| time.0.as_second()),
            deleted: object.metadata.deletion_timestamp.is_some(),
            rotation: object.annotations().get(ROTATION_ANNOTATION).cloned().unwrap_or_default(),
            spec,
            host_capacity,
            stable_capacity,
        })
    }

    /// The name of one of the cache's objects. No suffix has a dash, so two caches never want the
    /// same name.
    pub fn child(&self, suffix: &str) -> String {
        format!("{}-{suffix}", self.name)
    }

    pub fn service_name(&self, suffix: &str) -> String {
        format!("{}.{}.svc", self.child(suffix), self.namespace)
    }

    pub fn service_address(&self, suffix: &str, port: u16) -> String {
        format!("{}:{port}", self.service_name(suffix))
    }

    pub fn worker_secret(&self) -> String {
        format!("tpucache.{}", self.folder())
    }

    /// The name of the user's Secret for the object store.
    pub fn bucket_secret(&self) -> Option<&str> {
        Some(&self.spec.object_store.as_ref()?.secret_ref.as_ref()?.name)
    }

    pub fn folder(&self) -> String {
        format!("{}.{}", self.namespace, self.name)
    }

    pub fn folder_on_host(&self) -> String {
        format!("{}/{}", path::ON_HOST, self.folder())
    }

    pub fn disk(&self, component: Component) -> Disk {
        let claims = self.spec.stable_nodes.volume_claim_template.is_some();
        match self.spec.hosts.storage {
            _ if claims && component == Component::Stable => Disk::Claim,
            Storage::HostPath => Disk::HostPath,
            Storage::EmptyDir => Disk::EmptyDir,
        }
    }

    /// The required node affinity of the hosts: the spec's, or the default if it picks none.
    pub fn host_affinity(&self) -> Option<NodeSelector> {
        let scheduling = &self.spec.hosts.scheduling;
        let given = scheduling.affinity.as_ref().and_then(|all| all.node_affinity.clone());
        let tpu_hosts = || {
            let (key, operator) = (label::TPU_HOST.into(), "Exists".into());
            let match_expressions =
                Some(vec![NodeSelectorRequirement { key, operator, values: None }]);
            let term = NodeSelectorTerm { match_expressions, match_fields: None };
            NodeSelector { node_selector_terms: vec![term] }
        };
        given
            .and_then(|affinity| affinity.required_during_scheduling_ignored_during_execution)
            .or_else(|| scheduling.node_selector.is_empty().then(tpu_hosts))
    }

    /// GKE adds taints of its own, by how a pool was made: spot, queued, flex-start, compute class.
    pub fn host_tolerations(&self) -> Vec<Toleration> {
        let any = Toleration { operator: Some("Exists".into()), ..Toleration::default() };
        let defaults = [
            Toleration { key: Some(TPU.into()), ..any.clone() },
            Toleration { effect: Some("NoSchedule".into()), ..any },
        ];
        let hosts = &self.spec.hosts;
        let defaults = defaults.into_iter().filter(|_| hosts.default_tolerations);
        hosts.scheduling.tolerations.iter().cloned().chain(defaults).collect()
    }

    /// A taint that keeps the nodes off this host. Kubernetes' own come and go, and every DaemonSet
    /// tolerates most of them.
    pub fn barring_taint<'a>(&self, host: &'a Host) -> Option<&'a Taint> {
        let tolerations = self.host_tolerations();
        host.taints.iter().find(|taint| {
            taint.effect != "PreferNoSchedule"
                && !taint.key.starts_with("node.kubernetes.io/")
                && !tolerations.iter().any(|it| tolerates(it, taint))
        })
    }

    /// The machines that the spec picks as hosts, whatever their taints.
    pub fn matching<'a>(&self, machines: &'a [Host]) -> impl Iterator<Item = &'a Host> {
        let (wanted, affinity) = (&self.spec.hosts.scheduling.node_selector, self.host_affinity());
        machines.iter().filter(move |host| {
            let admitted = |affinity: &NodeSelector| {
                affinity.node_selector_terms.iter().any(|term| fits_term(term, host))
            };
            wanted.iter().all(|(key, value)| host.labels.get(key) == Some(value))
                && affinity.as_ref().is_none_or(admitted)
        })
    }

    /// The failure domain of each host that has one.
    pub fn domains<'a>(&self, machines: &'a [Host]) -> BTreeMap<&'a str, &'a str> {
        let domain = |host: &'a Host| {
            let value = host.labels.get(&self.spec.hosts.failure_domain_label)?;
            (!value.is_empty()).then_some((host.name.as_str(), value.as_str()))
        };
        self.matching(machines).filter_map(domain).collect()
    }

    pub fn grant(&self, namespace: &Namespace) -> Option<Grant> {
        let (team, rules) = (self.team_of(namespace), self.rules_for(namespace));
        // What a rule allows in one team is no right in another.
        let of_team = rules.clone().filter(|rule| self.team_by(rule, namespace) == team);
        Some(Grant {
            access: of_team.map(|rule| rule.access).max()?,
            all_pods: rules.clone().any(|rule| rule.all_pods),
            inject_package: rules.clone().any(|rule| rule.inject_package),
        })
    }

    pub fn team_of(&self, namespace: &Namespace) -> String {
        let naming =
            self.rules_for(namespace).find(|it| it.team.is_some() || it.team_per_namespace);
        naming.map_or(DEFAULT_TEAM.into(), |rule| self.team_by(rule, namespace))
    }

    /// Every team that a rule names, or gives to one of these namespaces, with its terms.
    pub fn teams(&self, namespaces: &[Namespace]) -> BTreeMap<String, Terms> {
        let mut teams = BTreeMap::<String, Terms>::new();
        let mut add = |team: String, rule: &Workers| {
            let terms = teams.entry(team).or_default();
            terms.reads.extend(rule.reads.iter().cloned());
            terms.share = terms.share.max(rule.share.as_ref().and_then(|it| bytes(it).ok()));
        };
        for rule in self.spec.workers.iter().filter(|rule| !rule.team_per_namespace) {
            if rule.team.is_some() || rule.share.is_some() || !rule.reads.is_empty() {
                add(rule.team.clone().unwrap_or(DEFAULT_TEAM.into()), rule);
            }
        }
        for namespace in namespaces {
            let team = self.team_of(namespace);
            let own = self.rules_for(namespace).filter(|it| it.team_per_namespace);
            own.filter(|it| self.team_by(it, namespace) == team)
                .for_each(|it| add(team.clone(), it));
        }
        teams
    }

    fn rules_for(&self, namespace: &Namespace) -> impl Iterator<Item = &Workers> + Clone {
        self.spec.workers.iter().filter(|rule| match rule.namespace_selector.clone() {
            None => namespace.name == self.namespace,
            Some(selector) => Selector::try_from(selector)
                .is_ok_and(|selector| selector.matches(&namespace.labels)),
        })
    }

    /// Whoever may make a namespace must not join a team by its choice of a name.
    fn team_by(&self, rule: &Workers, Namespace { name, .. }: &Namespace) -> String {
        let mut named = self.spec.workers.iter().filter_map(|rule| rule.team.as_ref());
        match &rule.team {
            Some(team) => team.clone(),
            None if !rule.team_per_namespace => DEFAULT_TEAM.into(),
            None if name == DEFAULT_TEAM || named.any(|it| it == name) => {
                format!("namespace.{name}")
            }
            None => name.clone(),
        }
    }
}

fn bytes(Quantity(text): &Quantity) -> Result<u64> {
    let size = text.parse::<ByteSize>().ok().filter(|size| size.0 > 0);
    size.map(|size| size.0).ok_or_else(|| anyhow!("{text:?} is not a size such as 20Gi"))
}

fn tolerates(toleration: &Toleration, taint: &Taint) -> bool {
    let covers = |given: &Option<String>, actual: &str| {
        given.as_deref().is_none_or(|given| given.is_empty() || given == actual)
    };
    let [ours, theirs] =
        [&toleration.value, &taint.value].map(|it| it.as_deref().unwrap_or_default());
    let numbers = theirs.parse::<i64>().ok().zip(ours.parse::<i64>().ok());
    covers(&toleration.key, &taint.key)
        && covers(&toleration.effect, &taint.effect)
        && match toleration.operator.as_deref() {
            Some("Exists") => true,
            Some("Gt") => numbers.is_some_and(|(value, bound)| value > bound),
            Some("Lt") => numbers.is_some_and(|(value, bound)| value < bound),
            _ => ours == theirs,
        }
}

fn fits_term(term: &NodeSelectorTerm, host: &Host) -> bool {
    let labels = term.match_expressions.iter().flatten();
    let labels = labels.map(|wanted| fits(wanted, host.labels.get(&wanted.key)));
    // The name is the only field that a term may ask about.
    let fields = term.match_fields.iter().flatten().map(|wanted| fits(wanted, Some(&host.name)));
    labels.chain(fields).reduce(|a, b| a && b).unwrap_or(false)
}

fn fits(wanted: &NodeSelectorRequirement, value: Option<&String>) -> bool {
    let values = wanted.values.as_deref().unwrap_or_default();
    let number = |text: Option<&String>| text?.parse::<i64>().ok();
    let numbers = number(value).zip(number(values.first()));
    match wanted.operator.as_str() {
        "In" => value.is_some_and(|value| values.contains(value)),
        "NotIn" => value.is_none_or(|value| !values.contains(value)),
        "Exists" => value.is_some(),
        "DoesNotExist" => value.is_none(),
        "Gt" => numbers.is_some_and(|(value, bound)| value > bound),
        "Lt" => numbers.is_some_and(|(value, bound)| value < bound),
        _ => false,
    }
}
