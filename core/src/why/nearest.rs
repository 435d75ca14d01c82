//! Which entry of its function a missed key is compared with.

use std::cmp::Reverse;

use super::differences::{ARGUMENTS, PROGRAM, compare, differ, has_parts, rough_distance};
use super::{Kind, Reason};
use crate::{Entry, Key, PackedNotes};

/// The entries that are compared in full.
const FINALISTS: usize = 16;

/// The sibling that differs least, and of those the latest, with what sets it apart.
///
/// One with the same arguments goes first, and then one with the same program. After a change of
/// flags, a job's second shape must not be blamed on its differing from the first.
pub(super) fn nearest(
    mut siblings: Vec<&Entry>,
    parts: &PackedNotes,
) -> Option<(Key, Vec<Reason>)> {
    siblings.retain(|entry| has_parts(&entry.notes) && has_parts(parts));
    let kinship =
        |entry: &Entry| [ARGUMENTS, PROGRAM].map(|note| differ(note, &entry.notes, parts));
    siblings.sort_by_cached_key(|entry| {
        (kinship(entry), rough_distance(&entry.notes, parts), Reverse(entry.created))
    });
    let compared =
        siblings.into_iter().take(FINALISTS).map(|entry| (entry, compare(&entry.notes, parts)));
    let (entry, (mut reasons, _)) =
        compared.min_by_key(|(entry, (_, distance))| (kinship(entry), *distance))?;
    if reasons.is_empty() {
        reasons.push(Reason::new(Kind::Other, "its key differs in a part that is not noted"));
    }
    Some((entry.key.clone(), reasons))
}
