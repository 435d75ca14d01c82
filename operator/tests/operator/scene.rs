//! A made-up cluster for the decisions to look at: Nodes, pods, and what the nodes answer.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use tpucache_client::v1::{NodeStatus, Role, StatusResponse};
use tpucache_core::Epoch;
use tpucache_operator::cache::Cache;
use tpucache_operator::kubernetes::{Kind, Object};
use tpucache_operator::layout::{Component, label};
use tpucache_operator::observe::{Census, Fleet, Host, Namespace, Pod, Revision, Workload};
use tpucache_operator::settings::Settings;

pub const EPOCH: Epoch = Epoch { counter: 1, id: 7 };

pub fn object(json: Value) -> Object {
    serde_json::from_value(json).unwrap()
}

/// The cache `c` in the namespace `ml`.
pub fn cache(spec: Value) -> Cache {
    let metadata = json!({"name": "c", "namespace": "ml", "uid": "UID"});
    Cache::validate(&object(json!({"metadata": metadata, "spec": spec}))).unwrap()
}

pub fn settings() -> Settings {
    Settings {
        image: "tpucache:1".into(),
        image_pull_policy: "IfNotPresent".into(),
        image_pull_secrets: vec![String::new()],
        namespace: "system".into(),
        trusted_namespaces: vec!["platform".into()],
        namespaces: Vec::new(),
        name: "tpucache-operator".into(),
    }
}

pub fn labels(pairs: &[(&str, &str)]) -> BTreeMap<String, String> {
    pairs.iter().map(|&(key, value)| (key.into(), value.into())).collect()
}

pub fn namespace(name: &str, pairs: &[(&str, &str)]) -> Namespace {
    Namespace { name: name.into(), labels: labels(pairs), terminating: false }
}

pub struct Scene {
    pub cache: Cache,
    pub machines: Vec<Host>,
    pub pods: Vec<Pod>,
    pub nodes: Vec<NodeStatus>,
    pub workloads: [Workload; 2],
}

impl Scene {
    /// A healthy cache. A host's slice is the first letter of its name, and stable nodes are on
    /// `cpu`. The first three nodes vote, stable ones first, and the very first leads.
    pub fn new(spec: Value, hosts: &[&str]) -> Scene {
        let cache = cache(spec);
        let stable = cache.spec.stable_nodes.replicas as usize;
        let mut scene = Scene {
            cache,
            machines: vec![ordinary("cpu")],
            pods: Vec::new(),
            nodes: Vec::new(),
            workloads: [hosts.len(), stable].map(|desired| Workload { desired, observed: true }),
        };
        for ordinal in 0..stable {
            scene.add(&format!("c-stable-{ordinal}"), "cpu", "cpu", Component::Stable);
        }
        for &host in hosts {
            let pool = ("cloud.google.com/gke-nodepool", &host[..1]);
            let labels = labels(&[(label::TPU_HOST, "v5e"), pool]);
            scene.machines.push(Host { name: host.into(), labels, taints: Vec::new(), up: true });
            scene.add(host, host, &host[..1], Component::Host);
        }
        let voters = if scene.nodes.len() < 3 { 1 } else { 3 };
        for (place, node) in scene.nodes.iter_mut().take(voters).enumerate() {
            node.set_role(if place == 0 { Role::Leader } else { Role::Voter });
        }
        scene
    }

    /// The same, with a machine for each stable node.
    pub fn spread(spec: Value, hosts: &[&str]) -> Scene {
        let mut scene = Scene::new(spec, hosts);
        for ordinal in 1..scene.cache.spec.stable_nodes.replicas {
            let (name, machine) = (format!("c-stable-{ordinal}"), format!("cpu{ordinal}"));
            scene.machines.push(ordinary(&machine));
            scene.pod(&name).host = Some(machine.clone());
            scene.node(&name).failure_domain = machine;
        }
        scene
    }

    fn add(&mut self, name: &str, host: &str, domain: &str, component: Component) {
        let id = self.nodes.len() as u64 + 1;
        self.pods.push(Pod {
            place: Kind::Pod.at("ml", name),
            uid: name.into(),
            cache: "UID".into(),
            component,
            revision: "new".into(),
            host: Some(host.into()),
            ip: Some([10, 0, 0, id as u8].into()),
            disk: self.cache.disk(component),
            ready: true,
            terminating: false,
            succeeded: false,
            trouble: None,
        });
        self.nodes.push(NodeStatus {
            name: name.into(),
            id,
            up: true,
            caught_up: true,
            role: Role::Mirror.into(),
            address: format!("10.0.0.{id}:7701"),
            failure_domain: domain.into(),
            stable: component == Component::Stable,
            ..NodeStatus::default()
        });
    }

    pub fn pod(&mut self, name: &str) -> &mut Pod {
        self.pods.iter_mut().find(|pod| pod.place.name == name).unwrap()
    }

    pub fn node(&mut self, name: &str) -> &mut NodeStatus {
        self.nodes.iter_mut().find(|node| node.name == name).unwrap()
    }

    pub fn machine(&mut self, name: &str) -> &mut Host {
        self.machines.iter_mut().find(|machine| machine.name == name).unwrap()
    }

    /// Their pods linger, as happens for a minute.
    pub fn delete_machines(&mut self, names: &[&str]) {
        self.machines.retain(|machine| !names.contains(&machine.name.as_str()));
    }

    pub fn fleet(&self) -> Fleet {
        let revisions = [Component::Host, Component::Stable].map(|component| {
            let revision = |name: &str, number| Revision {
                name: name.into(),
                cache: "UID".into(),
                component,
                number,
            };
            [revision("c-new", 2), revision("c-old", 1)]
        });
        let (pods, revisions) = (self.pods.clone(), revisions.as_flattened());
        Fleet::new(&self.cache, pods, revisions, &self.machines, self.workloads)
    }

    /// What the leader answers.
    pub fn led(&self) -> Census {
        self.led_at(3, None)
    }

    /// What the leader answers at this protocol, perhaps during an upgrade's trial.
    pub fn led_at(&self, protocol: u32, commits_upgrade_in_ms: Option<u64>) -> Census {
        let leader = self.nodes.iter().find(|node| node.role() == Role::Leader).unwrap();
        let (nodes, rest) = (self.nodes.clone(), self.survivor(&leader.name, 100));
        census([StatusResponse { nodes, protocol, commits_upgrade_in_ms, ..rest }])
    }

    /// What a node answers that has its data and no leader.
    pub fn survivor(&self, name: &str, applied: u64) -> StatusResponse {
        let mut nodes = self.nodes.clone();
        for leader in nodes.iter_mut().filter(|node| node.role() == Role::Leader) {
            leader.set_role(Role::Voter);
        }
        let id = nodes.iter().find(|node| node.name == name).unwrap().id;
        let epoch = Some(EPOCH.into());
        StatusResponse { id, epoch, nodes, applied, entries: 5, ..StatusResponse::default() }
    }
}

fn ordinary(name: &str) -> Host {
    Host { name: name.into(), labels: BTreeMap::new(), taints: Vec::new(), up: true }
}

/// What a node answers that has never been in a cluster.
pub fn empty(name: &str, id: u64) -> StatusResponse {
    let me = NodeStatus { name: name.into(), id, role: Role::Mirror.into(), ..Default::default() };
    StatusResponse { id, nodes: vec![me], ..StatusResponse::default() }
}

pub fn census(answers: impl IntoIterator<Item = StatusResponse>) -> Census {
    let mut census = Census::default();
    answers.into_iter().for_each(|answer| census.count(answer));
    census
}
