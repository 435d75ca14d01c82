//! Whose an object is, and whether someone else has changed it.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{FieldsV1, ManagedFieldsEntry};
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::kubernetes::Object;
use crate::layout::{OPERATOR, label};

/// Labels and annotations that others add are their business.
const GUARDED: [&str; 3] = ["f:spec", "f:data", "f:binaryData"];

#[derive(Debug, PartialEq)]
pub enum Ownership {
    Ours,
    /// Left by an earlier cache of the same name.
    Predecessor,
    Stranger,
}

pub fn ownership(live: &Object, uid: &str) -> Ownership {
    let made_here = live.managed_fields().iter().any(|it| it.manager.as_deref() == Some(OPERATOR));
    match live.labels().get(label::UID) {
        _ if live.owner_references().iter().any(|owner| owner.uid == uid) => Ownership::Ours,
        Some(label) if label == uid => Ownership::Ours,
        Some(_) => Ownership::Predecessor,
        None if made_here => Ownership::Ours,
        None => Ownership::Stranger,
    }
}

/// Changes with all that an apply could put right, and not with the status.
///
/// The API server fills in defaults and respells quantities, so an object cannot be compared with
/// its manifest. It is compared with what the last apply returned.
pub fn digest(object: &Object) -> blake3::Hash {
    let fields = object.data.as_object().into_iter().flatten();
    let body: Vec<_> = fields.filter(|(name, _)| *name != "status").collect();
    let essence = json!([object.uid(), object.labels(), object.owner_references(), body]);
    blake3::hash(essence.to_string().as_bytes())
}

/// An apply removes only fields that its own manager set. This gives the operator those that
/// others added, if there are any, so that the next apply removes them.
pub fn reclaim(live: &Object) -> Option<Vec<ManagedFieldsEntry>> {
    let is_ours = |entry: &ManagedFieldsEntry| {
        entry.manager.as_deref() == Some(OPERATOR) && entry.operation.as_deref() == Some("Apply")
    };
    let (mut entries, mut taken) = (live.managed_fields().to_vec(), json!({}));
    for entry in entries.iter_mut().filter(|entry| !is_ours(entry)) {
        let Some(FieldsV1(Value::Object(fields))) = &mut entry.fields_v1 else { continue };
        for name in GUARDED {
            if let Some(part) = fields.remove(name).filter(|part| !is_restart(part)) {
                json_patch::merge(&mut taken, &json!({name: part}));
            }
        }
    }
    let ours = entries.iter_mut().find(|entry| is_ours(entry))?.fields_v1.as_mut()?;
    json_patch::merge(&mut ours.0, &taken);
    (taken != json!({})).then_some(entries)
}

/// Whether these fields of a spec are only the mark that `kubectl rollout restart` leaves.
fn is_restart(fields: &Value) -> bool {
    match fields.as_object() {
        Some(fields) if !fields.is_empty() => fields.iter().all(|(name, inner)| {
            name == "." || name == "f:kubectl.kubernetes.io/restartedAt" || is_restart(inner)
        }),
        _ => false,
    }
}
