//! Whether the operator may be replaced by an older one.
//!
//! An operator restarts every node with its own image, and a cache refuses nodes that are older than
//! the peer protocol to which it has committed.

use kube::ResourceExt;

use super::listed;
use super::recovery::Ledger;
use crate::kubernetes::{Object, Place};
use crate::layout::{PROTOCOL_ANNOTATION, UNSTATED_PROTOCOL};

/// The reason to refuse an update of the operator's Deployment. Only one that lowers the protocol
/// can have a reason.
pub fn of_update(old: &Object, new: &Object, caches: &[(Place, Ledger)]) -> Option<String> {
    let spoken = spoken_by(new);
    of_version(spoken, caches).filter(|_| spoken < spoken_by(old))
}

/// The reason to refuse a version that speaks this protocol.
pub fn of_version(spoken: u32, caches: &[(Place, Ledger)]) -> Option<String> {
    let ahead = caches.iter().filter(|(_, ledger)| ledger.protocol > Some(spoken));
    let needed = ahead.clone().filter_map(|(_, ledger)| ledger.protocol).max()?;
    let names = Vec::from_iter(ahead.map(|(it, _)| format!("{}/{}", it.namespace, it.name)));
    Some(format!(
        "this version of tpucache speaks protocol {spoken}, and its nodes would be refused by the \
         caches that have committed to protocol {needed}: {}. No node was stopped. Stay on a version \
         that speaks protocol {needed}: `helm rollback` to the revision that runs mends the release. \
         To go back all the same, first delete those caches, which drops their programs",
        listed(names.iter().map(String::as_str)),
    ))
}

fn spoken_by(deployment: &Object) -> u32 {
    let stated = deployment.annotations().get(PROTOCOL_ANNOTATION);
    stated.and_then(|text| text.parse().ok()).unwrap_or(UNSTATED_PROTOCOL)
}
