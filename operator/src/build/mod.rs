//! One pure builder for each object that the operator makes.

mod code_version;
mod container;
pub mod data;
pub mod network;
mod pod;
pub mod worker;
pub mod workloads;

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, OwnerReference};
use kube::ResourceExt;
use serde::{Deserialize, Serialize};
use serde_json::json;

pub use self::pod::cleaner;
use crate::cache::Cache;
use crate::kubernetes::{Kind, Object, Place};
use crate::layout::{Component, OPERATOR, label};

/// An object as it should be.
#[derive(Clone, Debug)]
pub struct Manifest {
    pub place: Place,
    pub object: Object,
}

/// One of Kubernetes' own types.
pub trait Body: k8s_openapi::Resource + Serialize {}

impl<T: k8s_openapi::Resource + Serialize> Body for T {}

impl Manifest {
    pub fn new(place: Place, body: impl Body) -> Manifest {
        let mut object = Object::deserialize(json!(body)).expect("a resource is an object");
        object.metadata.name = Some(place.name.clone());
        Manifest { object: object.within(&place.namespace), place }
    }

    /// An object with a cache's labels and no owner reference, which could not reach another
    /// namespace.
    fn labelled(cache: &Cache, place: Place, body: impl Body) -> Manifest {
        let mut manifest = Manifest::new(place, body);
        *manifest.object.labels_mut() = labels(cache, None);
        manifest
    }

    fn child(cache: &Cache, kind: Kind, suffix: &str, body: impl Body) -> Manifest {
        let mut manifest = Manifest::labelled(cache, place(cache, kind, suffix), body);
        manifest.object.owner_references_mut().push(OwnerReference {
            controller: Some(true),
            block_owner_deletion: Some(true),
            ..owner(Kind::Cache, &cache.name, &cache.uid)
        });
        manifest
    }
}

pub fn place(cache: &Cache, kind: Kind, suffix: &str) -> Place {
    kind.at(&cache.namespace, &cache.child(suffix))
}

pub fn owner(kind: Kind, name: &str, uid: &str) -> OwnerReference {
    let (resource, name, uid) = (kind.resource(), name.into(), uid.into());
    let (api_version, kind) = (resource.api_version, resource.kind);
    OwnerReference { api_version, kind, name, uid, ..OwnerReference::default() }
}

/// Picks the pods of one component, or of all.
fn selector(cache: &Cache, component: Option<Component>) -> BTreeMap<String, String> {
    let component = component.map(|it| (label::COMPONENT.into(), it.label().into()));
    component.into_iter().chain([(label::UID.into(), cache.uid.clone())]).collect()
}

fn pods_of(cache: &Cache, component: Option<Component>) -> LabelSelector {
    LabelSelector { match_labels: Some(selector(cache, component)), ..default() }
}

fn labels(cache: &Cache, component: Option<Component>) -> BTreeMap<String, String> {
    let usual = [("name", "tpucache"), ("instance", &cache.name), ("managed-by", OPERATOR)];
    let usual = usual.map(|(key, value)| (format!("app.kubernetes.io/{key}"), value.into()));
    selector(cache, component).into_iter().chain(usual).collect()
}

fn default<T: Default>() -> T {
    T::default()
}

/// A list in which each item is optional. It is itself absent if it is empty.
fn list<T>(items: impl IntoIterator<Item = Option<T>>) -> Option<Vec<T>> {
    Some(Vec::from_iter(items.into_iter().flatten())).filter(|it| !it.is_empty())
}
