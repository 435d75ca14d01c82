//! Which entry of its function a missed key is compared with.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::differences::{ARGUMENTS, PROGRAM, compare, differ, has_parts, rough_distance};
use super::reason::Reason;
use crate::access::Grant;
use crate::catalog::Catalog;
use crate::{Entry, Key, PackedNotes, Time, notes};

/// How many entries are compared in full.
const FINALISTS: usize = 16;

pub(super) struct Nearest<'a> {
    pub entry: &'a Entry,
    /// The job that stored it, unless the job in question has stored or used it.
    pub other_job: Option<&'a str>,
    pub reasons: Vec<Reason>,
}

/// The other entries of the key's function that were there at that time, and that may be read.
pub(super) fn siblings<'a>(
    (catalog, grant): (&'a Catalog, &Grant),
    key: &'a Key,
    at: Time,
) -> Vec<&'a Entry> {
    let all = grant.sources().flat_map(|team| catalog.entries().siblings(team, key));
    all.filter(|entry| entry.created <= at).collect()
}

/// The sibling that differs least, and of those the one that the job used last.
///
/// The job's own go first, since everybody's function is called `train_step`. Then come those with
/// the same arguments, and those with the same program: after a change of flags, a job's second
/// shape must not be blamed on its differing from the first.
pub(super) fn nearest<'a>(
    (catalog, grant): (&'a Catalog, &Grant),
    (key, at): (&'a Key, Time),
    job: &str,
    parts: &PackedNotes,
) -> Option<Nearest<'a>> {
    let mut siblings = siblings((catalog, grant), key, at);
    siblings.retain(|entry| has_parts(&entry.notes) && has_parts(parts));
    let mut runs_ago = HashMap::new();
    let runs = catalog.jobs().get(grant.team, job).into_iter().flat_map(|job| job.runs());
    for (ago, run) in runs.enumerate() {
        let of_function = run.programs.iter().filter(|it| it.key.function() == key.function());
        of_function.for_each(|it| _ = runs_ago.entry(it.key.prefix()).or_insert(ago));
    }
    let author = |entry: &'a Entry| entry.notes.get(notes::JOB).unwrap_or_default();
    let is_foreign =
        |entry: &'a Entry| author(entry) != job && !runs_ago.contains_key(entry.key.prefix());
    let kinship = |entry: &'a Entry| {
        (is_foreign(entry), [ARGUMENTS, PROGRAM].map(|note| differ(note, &entry.notes, parts)))
    };
    siblings.sort_by_cached_key(|&entry| {
        let ago = runs_ago.get(entry.key.prefix()).copied().unwrap_or(usize::MAX);
        (kinship(entry), rough_distance(&entry.notes, parts), ago, Reverse(entry.created))
    });
    let compared =
        siblings.into_iter().take(FINALISTS).map(|entry| (entry, compare(&entry.notes, parts)));
    let (entry, (reasons, _)) =
        compared.min_by_key(|&(entry, (_, distance))| (kinship(entry), distance))?;
    let other_job = Some(author(entry)).filter(|name| is_foreign(entry) && !name.is_empty());
    Some(Nearest { entry, other_job, reasons })
}
