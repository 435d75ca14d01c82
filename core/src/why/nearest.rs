//! Which entry of its function a missed key is compared with.

use std::cmp::Reverse;

use super::differences::{compare, has_parts, rough_distance};
use super::{Kind, Reason};
use crate::catalog::{Catalog, Listing};
use crate::{Key, Notes, Time};

/// The entries of one function that are looked at, and those that are compared in full.
const CANDIDATES: usize = 10_000;
const FINALISTS: usize = 16;

/// The other entries of the key's function that were there at that time.
pub(super) fn siblings<'a>(catalog: &'a Catalog, key: &Key, at: Time) -> Vec<&'a Listing> {
    let Some(function) = key.function() else { return Vec::new() };
    let prefix = format!("{function}-");
    let candidates = catalog.entries().with_prefix(&prefix).take(CANDIDATES);
    let is_sibling = |Listing { entry, .. }: &&Listing| {
        entry.created <= at && entry.key != *key && entry.key.function() == Some(function)
    };
    candidates.filter(is_sibling).collect()
}

/// The sibling that differs least, and of those the latest, with what sets it apart.
///
/// Unrelated functions share names such as `<lambda>`, so one with the same program goes first.
pub(super) fn nearest(mut siblings: Vec<&Listing>, parts: &Notes) -> Option<(Key, Vec<Reason>)> {
    siblings.retain(|listing| has_parts(&listing.entry.notes) && has_parts(parts));
    siblings.sort_by_cached_key(|Listing { entry, .. }| {
        (rough_distance(&entry.notes, parts), Reverse(entry.created))
    });
    let compared = siblings.into_iter().take(FINALISTS).map(|Listing { entry, .. }| {
        let (reasons, distance) = compare(&entry.notes, parts);
        let other_code = reasons.iter().any(|reason| reason.kind == Kind::Program);
        ((other_code, distance, Reverse(entry.created)), &entry.key, reasons)
    });
    let (_, key, mut reasons) = compared.min_by_key(|(rank, ..)| *rank)?;
    if reasons.is_empty() {
        reasons.push(Reason::new(Kind::Other, "its key differs in a part that is not noted"));
    }
    Some((key.clone(), reasons))
}
