//! The little that the operator keeps of each Node, namespace, pod and revision.

use std::collections::BTreeMap;
use std::net::IpAddr;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Taint;
use kube::ResourceExt;
use serde::Deserialize;
use serde_json::Value;

use crate::kubernetes::{Kind, Object, Place};
use crate::layout::{Component, label};
use crate::resource::{Finding, Reason};

/// A Kubernetes Node. In this project, "node" means a cache daemon.
#[derive(Clone, Debug, PartialEq)]
pub struct Host {
    pub name: String,
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<Taint>,
    pub up: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Namespace {
    pub name: String,
    pub labels: BTreeMap<String, String>,
    pub terminating: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Pod {
    pub place: Place,
    pub uid: String,
    pub cache: String,
    pub component: Component,
    pub revision: String,
    /// The machine that it is bound to, or for which the DaemonSet has made it.
    pub host: Option<String>,
    pub ip: Option<IpAddr>,
    pub disk: Disk,
    pub ready: bool,
    pub terminating: bool,
    pub succeeded: bool,
    /// Why the pod cannot be scheduled or started.
    pub trouble: Option<Finding>,
}

/// A worker's pod that is bound to a host, and has yet to start.
#[derive(Clone, Debug, PartialEq)]
pub struct Starter {
    pub uid: String,
    pub cache: String,
    pub namespace: String,
    pub host: String,
    pub job: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Disk {
    HostPath,
    EmptyDir,
    Claim,
}

/// One version of a workload's pod template.
#[derive(Clone, Debug, PartialEq)]
pub struct Revision {
    pub name: String,
    pub cache: String,
    pub component: Component,
    pub number: i64,
}

impl Host {
    pub fn read(object: Object) -> Option<Host> {
        let up = is_ready(&object);
        let taints = Vec::deserialize(&object.data["spec"]["taints"]).unwrap_or_default();
        Some(Host { name: object.metadata.name?, labels: object.metadata.labels?, taints, up })
    }
}

impl Namespace {
    pub fn read(Object { metadata, .. }: Object) -> Option<Namespace> {
        let terminating = metadata.deletion_timestamp.is_some();
        Some(Namespace { name: metadata.name?, labels: metadata.labels?, terminating })
    }

    pub fn allows_host_path(&self) -> bool {
        let level = self.labels.get("pod-security.kubernetes.io/enforce");
        level.is_none_or(|level| level == "privileged")
    }
}

impl Starter {
    pub fn read(object: Object) -> Option<Starter> {
        let spec = &object.data["spec"];
        let mut variables = items(&spec["containers"]).iter().flat_map(|it| items(&it["env"]));
        let job = variables.find(|variable| variable["name"] == "TPUCACHE_JOB")?;
        Some(Starter {
            uid: object.uid()?,
            cache: object.labels().get(label::WORKER_OF)?.clone(),
            namespace: object.namespace()?,
            host: spec["nodeName"].as_str()?.into(),
            job: job["value"].as_str()?.into(),
        })
    }
}

impl Pod {
    pub fn read(object: Object) -> Option<Pod> {
        let (labels, spec, status) =
            (object.labels(), &object.data["spec"], &object.data["status"]);
        let data = items(&spec["volumes"]).iter().find(|volume| volume["name"] == "data")?;
        Some(Pod {
            place: Kind::Pod.place_of(&object),
            uid: object.uid()?,
            cache: labels.get(label::UID)?.clone(),
            component: Component::from_label(labels.get(label::COMPONENT)?)?,
            revision: labels.get("controller-revision-hash").cloned().unwrap_or_default(),
            host: spec["nodeName"].as_str().or_else(|| intended_host(&object)).map(String::from),
            ip: status["podIP"].as_str().and_then(|ip| ip.parse().ok()),
            disk: match (data.get("hostPath"), data.get("emptyDir")) {
                (Some(_), _) => Disk::HostPath,
                (_, Some(_)) => Disk::EmptyDir,
                _ => Disk::Claim,
            },
            ready: is_ready(&object),
            terminating: object.metadata.deletion_timestamp.is_some(),
            succeeded: status["phase"] == "Succeeded",
            trouble: unschedulable(&object).or_else(|| failing(&object)),
        })
    }

    /// The name of the cache node in this pod: its host's, or for a stable node the pod's own.
    pub fn node_name(&self) -> &str {
        let host = self.host.as_ref().filter(|_| self.component == Component::Host);
        host.unwrap_or(&self.place.name)
    }
}

impl Revision {
    pub fn read(object: Object) -> Option<Revision> {
        Some(Revision {
            name: object.name_any(),
            cache: object.labels().get(label::UID)?.clone(),
            component: Component::from_label(object.labels().get(label::COMPONENT)?)?,
            number: object.data["revision"].as_i64()?,
        })
    }
}

/// The elements of a list that may be absent.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// The keys of a Secret that hold text.
pub fn secret_data(secret: Option<&Object>) -> BTreeMap<String, String> {
    let data = secret.and_then(|secret| secret.data["data"].as_object()).into_iter().flatten();
    let text = |value| String::from_utf8(ByteString::deserialize(value).ok()?.0).ok();
    data.filter_map(|(key, value)| Some((key.clone(), text(value)?))).collect()
}

fn condition<'a>(object: &'a Object, name: &str) -> Option<&'a Value> {
    items(&object.data["status"]["conditions"]).iter().find(|condition| condition["type"] == name)
}

fn is_ready(object: &Object) -> bool {
    condition(object, "Ready").is_some_and(|ready| ready["status"] == "True")
}

/// A DaemonSet ties each of its pods to one machine by an affinity.
fn intended_host(pod: &Object) -> Option<&str> {
    let affinity = &pod.data["spec"]["affinity"]["nodeAffinity"];
    let term = &affinity["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"][0];
    let is_a_hosts = pod.labels().get(label::COMPONENT)? == Component::Host.label();
    term["matchFields"][0]["values"][0].as_str().filter(|_| is_a_hosts)
}

fn unschedulable(pod: &Object) -> Option<Finding> {
    let refusal = condition(pod, "PodScheduled").filter(|it| it["reason"] == "Unschedulable")?;
    let stable = pod.labels().get(label::COMPONENT)? == Component::Stable.label();
    let part = if stable { "stableNodes" } else { "hosts" };
    let on = intended_host(pod).map(|host| format!(" on {host}")).unwrap_or_default();
    Some(Reason::Unschedulable.because(format!(
        "Pod {} cannot be scheduled{on}. Add a machine that fits, or change the resources, \
         nodeSelector or tolerations in spec.{part}. The scheduler says: {}",
        pod.name_any(),
        refusal["message"].as_str().unwrap_or_default(),
    )))
}

fn failing(pod: &Object) -> Option<Finding> {
    let status = &pod.data["status"];
    let containers = items(&status["initContainerStatuses"]).iter();
    containers.chain(items(&status["containerStatuses"])).find_map(|container| {
        let (name, state) = (pod.name_any(), &container["state"]);
        // A container that keeps crashing alternates between the states `waiting` and `terminated`.
        let crashed = state["terminated"]["exitCode"].as_i64().is_some_and(|code| code != 0)
            && container["restartCount"].as_i64() > Some(1);
        let reason =
            if crashed { "CrashLoopBackOff" } else { state["waiting"]["reason"].as_str()? };
        let advice = match reason {
            "ContainerCreating" | "PodInitializing" => return None,
            "CrashLoopBackOff" => format!("`kubectl logs {name} --all-containers` says why"),
            _ if reason.contains("Image") => "Check the operator's image and pull secrets".into(),
            _ => format!("`kubectl describe pod {name}` says why"),
        };
        Some(Reason::PodFailing.because(format!("Pod {name} does not start: {reason}. {advice}.")))
    })
}
