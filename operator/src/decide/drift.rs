//! Which cache an object belongs to, and whether someone else has changed it.

use kube::ResourceExt;
use serde_json::json;

use crate::kubernetes::Object;
use crate::layout::{OPERATOR, label};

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

/// A hash of all the parts of an object that an apply could put right, which leaves out the status.
///
/// The API server fills in defaults and respells quantities, so an object cannot be compared with
/// its manifest. It is compared with what the last apply returned.
pub fn digest(object: &Object) -> blake3::Hash {
    let fields = object.data.as_object().into_iter().flatten();
    let body: Vec<_> = fields.filter(|(name, _)| *name != "status").collect();
    let essence = json!([object.uid(), object.labels(), object.owner_references(), body]);
    blake3::hash(essence.to_string().as_bytes())
}
