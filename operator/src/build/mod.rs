//! One pure builder for each object that the operator makes.

pub mod data;
pub mod network;
mod pod;
pub mod worker;
pub mod workloads;

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::ResourceExt;
use serde_json::{Value, json};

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

impl Manifest {
    /// Builders may write `null` for a field that is to be absent.
    pub fn new(place: Place, mut body: Value) -> Manifest {
        drop_nulls(&mut body);
        let object = Object::new(&place.name, &place.kind.resource()).within(&place.namespace);
        Manifest { object: object.data(body), place }
    }

    /// Belongs to a cache, but may lie where an owner reference cannot reach.
    fn labelled(cache: &Cache, place: Place, body: Value) -> Manifest {
        let mut manifest = Manifest::new(place, body);
        *manifest.object.labels_mut() = labels(cache, None);
        manifest
    }

    fn child(cache: &Cache, kind: Kind, suffix: &str, body: Value) -> Manifest {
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

fn labels(cache: &Cache, component: Option<Component>) -> BTreeMap<String, String> {
    let usual = [("name", "tpucache"), ("instance", &cache.name), ("managed-by", OPERATOR)];
    let usual = usual.map(|(key, value)| (format!("app.kubernetes.io/{key}"), value.into()));
    selector(cache, component).into_iter().chain(usual).collect()
}

fn variable(name: &str, value: impl ToString) -> Value {
    json!({"name": name, "value": value.to_string()})
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => {
            items.retain(|item| !item.is_null());
            items.iter_mut().for_each(drop_nulls);
        }
        _ => {}
    }
}
