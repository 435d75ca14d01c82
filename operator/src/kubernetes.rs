//! Calls to the API server. Every kind takes one untyped path, and errors name the object.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::api::{admissionregistration, apps, coordination, core, networking, policy};
use kube::api::{
    ApiResource, DeleteParams, GroupVersionKind, Patch, PatchParams, PostParams, Preconditions,
};
use kube::runtime::events::{Event, EventType, Recorder, Reporter};
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::{Value, json};

use crate::layout::OPERATOR;
use crate::metrics::Metrics;
use crate::resource::TpuCompilationCache;
use crate::settings::replica_name;

const ANSWER_WITHIN: Duration = Duration::from_secs(15);
const EVENT_NOTE_BYTES: usize = 1024;

pub type Object = kube::api::DynamicObject;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Cache,
    ConfigMap,
    ControllerRevision,
    DaemonSet,
    Lease,
    MutatingWebhookConfiguration,
    Namespace,
    NetworkPolicy,
    Node,
    Pod,
    PodDisruptionBudget,
    Secret,
    Service,
    ServiceAccount,
    StatefulSet,
    ValidatingWebhookConfiguration,
}

impl Kind {
    pub fn resource(self) -> ApiResource {
        fn of<K: Resource<DynamicType = ()>>() -> ApiResource {
            ApiResource::erase::<K>(&())
        }
        match self {
            Kind::Cache => of::<TpuCompilationCache>(),
            Kind::ConfigMap => of::<core::v1::ConfigMap>(),
            Kind::ControllerRevision => of::<apps::v1::ControllerRevision>(),
            Kind::DaemonSet => of::<apps::v1::DaemonSet>(),
            Kind::Lease => of::<coordination::v1::Lease>(),
            Kind::MutatingWebhookConfiguration => {
                of::<admissionregistration::v1::MutatingWebhookConfiguration>()
            }
            Kind::Namespace => of::<core::v1::Namespace>(),
            Kind::NetworkPolicy => of::<networking::v1::NetworkPolicy>(),
            Kind::Node => of::<core::v1::Node>(),
            Kind::Pod => of::<core::v1::Pod>(),
            Kind::PodDisruptionBudget => of::<policy::v1::PodDisruptionBudget>(),
            Kind::Secret => of::<core::v1::Secret>(),
            Kind::Service => of::<core::v1::Service>(),
            Kind::ServiceAccount => of::<core::v1::ServiceAccount>(),
            Kind::StatefulSet => of::<apps::v1::StatefulSet>(),
            Kind::ValidatingWebhookConfiguration => {
                of::<admissionregistration::v1::ValidatingWebhookConfiguration>()
            }
        }
    }

    /// The namespace is empty for a kind that has none.
    pub fn at(self, namespace: &str, name: &str) -> Place {
        Place { kind: self, namespace: namespace.into(), name: name.into() }
    }

    pub fn place_of(self, object: &Object) -> Place {
        self.at(&object.namespace().unwrap_or_default(), &object.name_any())
    }
}

/// Where an object is, or would be.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{:?} {}{slash}{}", self.kind, self.namespace, self.name)
    }
}

#[derive(Clone)]
pub struct Kubernetes {
    client: Client,
    pub metrics: Arc<Metrics>,
}

impl Kubernetes {
    pub async fn connect() -> Result<Kubernetes> {
        let client = Client::try_default().await.context("cannot find a Kubernetes cluster")?;
        Ok(Kubernetes { client, metrics: Arc::default() })
    }

    pub fn api(&self, kind: Kind, namespace: &str) -> Api<Object> {
        match namespace {
            "" => Api::all_with(self.client.clone(), &kind.resource()),
            _ => Api::namespaced_with(self.client.clone(), namespace, &kind.resource()),
        }
    }

    pub async fn get(&self, place: &Place) -> Result<Option<Object>> {
        call("read", place, self.api(place.kind, &place.namespace).get_opt(&place.name)).await
    }

    /// A server-side apply. A `resourceVersion` in the object makes it a compare-and-swap.
    pub async fn apply(&self, place: &Place, object: &Object) -> Result<Object> {
        let (how, patch) = (PatchParams::apply(OPERATOR).force(), Patch::Apply(json!(object)));
        call("apply", place, self.writer(place).patch(&place.name, &how, &patch)).await
    }

    /// A JSON merge patch, which fails if the object is no longer as it was `seen`.
    pub async fn amend(&self, kind: Kind, seen: &Object, mut patch: Value) -> Result<Object> {
        patch["metadata"]["resourceVersion"] = json!(seen.resource_version());
        let (place, how) = (&kind.place_of(seen), PatchParams::default());
        call("patch", place, self.writer(place).patch(&place.name, &how, &Patch::Merge(patch)))
            .await
    }

    pub async fn set_status(&self, cache: &Object, status: Value) -> Result<Object> {
        let patch = Patch::Merge(json!({"metadata": {"uid": cache.uid()}, "status": status}));
        let (place, how) = (&Kind::Cache.place_of(cache), PatchParams::default());
        call("report on", place, self.writer(place).patch_status(&place.name, &how, &patch)).await
    }

    pub async fn create(&self, place: &Place, object: &Object) -> Result<Object> {
        let how = PostParams { field_manager: Some(OPERATOR.into()), ..PostParams::default() };
        call("create", place, self.writer(place).create(&how, object)).await
    }

    /// Whether the API server would admit this pod. `None` is for any other answer, or none.
    pub async fn would_admit(&self, namespace: &str, pod: &Object) -> Option<bool> {
        let how = PostParams { dry_run: true, field_manager: None };
        let (place, api) =
            (Kind::Pod.at(namespace, &pod.name_any()), self.api(Kind::Pod, namespace));
        match call("try", &place, api.create(&how, pod)).await.map_err(|error| refusal(&error)) {
            Ok(_) | Err(Some(409)) => Some(true),
            Err(Some(400 | 403 | 422)) => Some(false),
            Err(_) => None,
        }
    }

    /// A ResourceClaim or its template, in whichever version of their API the cluster has.
    pub async fn claim(&self, kind: &str, namespace: &str, name: &str) -> Option<Object> {
        for version in ["v1", "v1beta2", "v1beta1"] {
            let resource =
                ApiResource::from_gvk(&GroupVersionKind::gvk("resource.k8s.io", version, kind));
            let api = Api::namespaced_with(self.client.clone(), namespace, &resource);
            if let Ok(found) = api.get(name).await {
                return Some(found);
            }
        }
        None
    }

    pub async fn replace(&self, place: &Place, object: &Object) -> Result<Object> {
        let how = PostParams::default();
        call("update", place, self.writer(place).replace(&place.name, &how, object)).await
    }

    /// Deletes the object with this UID, if it is still there.
    pub async fn delete(&self, place: &Place, uid: Option<String>) -> Result<()> {
        self.delete_with(place, uid, DeleteParams::background()).await
    }

    /// Deletes the pod with this UID without waiting for its kubelet, which may be gone.
    pub async fn delete_at_once(&self, place: &Place, uid: Option<String>) -> Result<()> {
        self.delete_with(place, uid, DeleteParams::background().grace_period(0)).await
    }

    async fn delete_with(
        &self,
        place: &Place,
        uid: Option<String>,
        how: DeleteParams,
    ) -> Result<()> {
        let how = how.preconditions(Preconditions { uid, resource_version: None });
        match call("delete", place, self.writer(place).delete(&place.name, &how)).await {
            Err(error) if !matches!(refusal(&error), Some(404 | 409)) => Err(error),
            _ => Ok(()),
        }
    }

    /// Logs what happened, and records it as an event on the cache.
    pub async fn announce(&self, cache: &Object, type_: EventType, reason: &str, note: &str) {
        let place = &Kind::Cache.place_of(cache);
        tracing::info!("{place}: {reason}: {note}");
        let note = Some(note[..note.floor_char_boundary(EVENT_NOTE_BYTES)].into());
        let action = "Reconcile".into();
        let event = Event { type_, reason: reason.into(), note, action, secondary: None };
        let regarding = cache.object_ref(&Kind::Cache.resource());
        // A recorder that was kept would fold events that differ only in their note into the first.
        let reporter = Reporter { controller: OPERATOR.into(), instance: Some(replica_name()) };
        let recorder = Recorder::new(self.client.clone(), reporter);
        let published = recorder.publish(&event, &regarding);
        self.metrics.writes.inc();
        if let Err(error) = call("record an event on", place, published).await {
            tracing::warn!("{error:#}");
        }
    }

    fn writer(&self, place: &Place) -> Api<Object> {
        self.metrics.writes.inc_by(u64::from(place.kind != Kind::Lease));
        self.api(place.kind, &place.namespace)
    }
}

#[derive(Debug)]
struct Refused(Box<kube::core::Status>);

impl fmt::Display for Refused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl std::error::Error for Refused {}

/// The HTTP status, if it was the API server that said no.
pub fn refusal(error: &anyhow::Error) -> Option<u16> {
    error.downcast_ref::<Refused>().map(|refused| refused.0.code)
}

async fn call<T>(
    action: &str,
    place: &Place,
    request: impl Future<Output = kube::Result<T>>,
) -> Result<T> {
    let error: anyhow::Error = match tokio::time::timeout(ANSWER_WITHIN, request).await {
        Ok(Ok(answer)) => return Ok(answer),
        Ok(Err(kube::Error::Api(status))) => Refused(status).into(),
        Ok(Err(error)) => error.into(),
        Err(elapsed) => elapsed.into(),
    };
    Err(error.context(format!("cannot {action} {place}")))
}
