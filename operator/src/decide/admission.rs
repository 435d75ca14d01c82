//! Which cache a pod gets. A label only asks; it is the cache's `workers` that grant.

use kube::ResourceExt;
use serde_json::Value;

use crate::cache::{Cache, Grant};
use crate::kubernetes::Object;
use crate::layout::{TPU, TPU_CLASS, label};
use crate::observe::{Namespace, items};
use crate::settings::Settings;

#[derive(Debug, PartialEq)]
pub enum Choice<'a> {
    Use(&'a Cache, Grant),
    /// The pod asked in vain, and its creator is told why.
    Refuse(String),
    Ignore,
}

/// `claims` are the pod's ResourceClaims and their templates.
pub fn choose<'a>(
    pod: &Object,
    claims: &[Object],
    namespace: &Namespace,
    caches: &'a [Cache],
    settings: &Settings,
) -> Choice<'a> {
    let asked = pod.labels().get(label::CACHE).or(namespace.labels.get(label::CACHE));
    if pod.labels().contains_key(label::UID) || asked.is_some_and(|name| name == "none") {
        return Choice::Ignore;
    }
    let is_named = |cache: &&Cache| {
        let full_name = format!("{}.{}", cache.name, cache.namespace);
        asked.is_none_or(|name| *name == cache.name || *name == full_name)
    };
    let may_impose =
        |cache: &Cache| cache.namespace == namespace.name || settings.trusts(&cache.namespace);
    let mut named = caches.iter().filter(|cache| !cache.deleted).filter(is_named);
    // The oldest wins, so that a new cache cannot take another's workers.
    let offer = named
        .clone()
        .filter_map(|cache| Some((cache, cache.grant(namespace)?)))
        .filter(|(cache, grant)| {
            asked.is_some() || (grant.all_pods && may_impose(cache) && wants_tpus(pod, claims))
        })
        .min_by_key(|(cache, _)| (cache.namespace != namespace.name, cache.created));
    match (offer, asked) {
        (Some((cache, grant)), _) => Choice::Use(cache, grant),
        (None, None) => Choice::Ignore,
        (None, Some(name)) => Choice::Refuse(match named.next() {
            None => format!("there is no TpuCompilationCache {name:?}"),
            Some(_) => format!("spec.workers of {name:?} leaves out namespace {}", namespace.name),
        }),
    }
}

fn wants_tpus(pod: &Object, claims: &[Object]) -> bool {
    claims.iter().any(|claim| names_tpus(&claim.data["spec"]))
        || items(&pod.data["spec"]["containers"]).iter().any(|container| {
            container["resources"]["limits"].get(TPU).is_some_and(|chips| chips != "0")
        })
}

/// Each version of the API has the class at another depth, and a request may list alternatives.
fn names_tpus(claim: &Value) -> bool {
    match claim {
        Value::Object(fields) => {
            claim["deviceClassName"] == TPU_CLASS || fields.values().any(names_tpus)
        }
        _ => items(claim).iter().any(names_tpus),
    }
}
