//! From what a worker saw, and what the catalog holds and remembers, to the reasons for a miss.

use std::time::Duration;

use super::differences::{compare_sketches, has_parts};
use super::nearest::{Nearest, nearest, siblings};
use super::reason::{Kind, Reason, ago, seconds};
use super::recent::{Class, Miss};
use super::sketch::Sketch;
use crate::access::Grant;
use crate::catalog::{Block, Catalog, RemovalCause};
use crate::{Entry, Key, Locator, PackedNotes, Time, notes};

/// The catalog, and how much of it the one who asks may see.
pub type View<'a> = (&'a Catalog, &'a Grant);

/// What a worker says of a miss. Of a plain lookup there is only the key and the time.
#[derive(Clone, Debug)]
pub struct Evidence {
    pub key: Key,
    pub at: Time,
    /// Whether the worker compiles the program, and tells of that.
    pub compiles: bool,
    pub parts: PackedNotes,
    /// What the worker itself knows of why it has to compile.
    pub cause: String,
    pub compiled_in: Option<Duration>,
    /// A quicker compile is not stored.
    pub threshold: Duration,
    /// Whether the worker keeps it all the same, in a pack of small programs.
    pub packed: bool,
    /// Any other reason for which it is not stored.
    pub not_stored: String,
}

impl Evidence {
    pub fn of_lookup(key: Key, at: Time) -> Evidence {
        Evidence {
            key,
            at,
            compiles: false,
            parts: PackedNotes::default(),
            cause: String::new(),
            compiled_in: None,
            threshold: Duration::ZERO,
            packed: false,
            not_stored: String::new(),
        }
    }

    /// The miss with its reasons, of which the first matters most.
    pub fn explain(self, view: View, job: &str, node: &str, now: Time) -> Miss {
        let too_quick = self.compiled_in.filter(|&span| span < self.threshold);
        let mut reasons = Vec::from_iter(too_quick.map(|span| {
            let [span, threshold] = [span, self.threshold].map(seconds);
            let text = match self.packed {
                true => format!("compiled in {span}, and kept in a pack of small programs"),
                false => format!("compiled in {span}, under the threshold of {threshold}"),
            };
            Reason::new(Kind::Threshold, text)
        }));
        let told = |text: &str| (!text.is_empty()).then(|| Reason::new(Kind::Worker, text));
        reasons.extend(told(&self.cause));
        let (mut nearest, mut nearest_job) = (None, String::new());
        match self.ask_catalog(view, job, !reasons.is_empty()) {
            Ok(Nearest { entry, other_job, reasons: differences }) => {
                (nearest, nearest_job) =
                    (Some(entry.key.clone()), other_job.unwrap_or_default().into());
                reasons.extend(differences);
            }
            Err(reason) => reasons.extend(reason),
        }
        reasons.extend(told(&self.not_stored));
        Miss {
            class: match too_quick {
                Some(_) => Class::Trivial,
                None if self.compiles => Class::Compile,
                None => Class::Lookup,
            },
            key: self.key,
            job: job.into(),
            node: node.into(),
            at: self.at,
            reported: now,
            reasons,
            nearest,
            nearest_job,
            compiled_in: self.compiled_in,
            packed: self.packed,
        }
    }

    /// The nearest entry, or else the reason that the catalog can give. If the worker `has_reason`
    /// already, a vague one is left out.
    fn ask_catalog<'a>(
        &'a self,
        view @ (catalog, _): View<'a>,
        job: &str,
        has_reason: bool,
    ) -> Result<Nearest<'a>, Option<Reason>> {
        let Evidence { key, at, parts, .. } = self;
        let replaced_since = |(when, cause)| cause == RemovalCause::Replaced && when >= *at;
        let has_entry = catalog.entries().rivals(key).next().is_some();
        if let Some(block) = blocks(view, key, *at).pop().filter(|_| !has_entry) {
            return Err(Some(block));
        } else if catalog.entries().rivals(key).any(|entry| entry.created < *at)
            || catalog.removals().of(key).is_some_and(replaced_since)
        {
            // The key had an entry. The catalog takes some seconds to let go of one that nobody holds.
            let text = "evicted moments ago, or held only by nodes that are out of reach";
            return Err((!has_reason).then(|| Reason::new(Kind::Evicted, text)));
        } else if let Some(removal) = removal_of(catalog, key, *at) {
            return Err(Some(removal));
        } else if has_reason && !has_parts(parts) {
            return Err(None);
        }
        nearest(view, (key, *at), job, parts).ok_or_else(|| {
            (!has_reason).then(|| nothing_to_compare(view, key, *at, has_parts(parts)))
        })
    }
}

/// Replaces the differences among the reasons by those that the two programs' sketches show.
pub fn refine(reasons: &mut Vec<Reason>, was: &Sketch, now: &Sketch) {
    let is_difference = |it: &Reason| {
        ![Kind::Threshold, Kind::Worker, Kind::Stored, Kind::Blocked].contains(&it.kind)
    };
    if let Some(first) = reasons.iter().position(is_difference) {
        reasons.retain(|reason| !is_difference(reason));
        reasons.splice(first..first, compare_sketches(was, now));
    }
}

/// The entry of a key, or the latest of a function, and the earlier one that it is compared with.
pub fn comparison(view @ (catalog, grant): View, key: &Key, misses: &[Miss]) -> Option<[Key; 2]> {
    let functions = function_names(key.prefix());
    let latest = || of_functions(view, &functions).max_by_key(|it| it.created);
    let found = grant.find(catalog, &Locator::Key(key.clone()));
    let entry = found.map(|entry| &**entry).or_else(latest)?;
    let told = misses.iter().filter(|miss| miss.key == entry.key).find_map(|it| it.nearest.clone());
    let told = told.filter(|earlier| grant.sources().any(|team| team == earlier.team()));
    let earlier = told.or_else(|| Some(nearest_before(view, entry)?.entry.key.clone()))?;
    Some([earlier, entry.key.clone()])
}

/// What a person may mean by a function's name, who may have left out JAX's `jit_`.
fn function_names(name: &str) -> [String; 2] {
    [name.to_owned(), format!("jit_{name}")]
}

fn of_functions<'a>(
    (catalog, grant): View<'a>,
    functions: &'a [String],
) -> impl Iterator<Item = &'a Entry> {
    let of_team =
        move |team| functions.iter().flat_map(move |it| catalog.entries().of_function(team, it));
    grant.sources().flat_map(of_team)
}

fn nearest_before<'a>(view: View<'a>, entry: &'a Entry) -> Option<Nearest<'a>> {
    let job = entry.notes.get(notes::JOB).unwrap_or_default();
    nearest(view, (&entry.key, entry.created), job, &entry.notes)
}

/// How a key stands now. For an entry, also what set it apart when it was compiled, unless
/// one of the `misses` that are remembered of it says so.
pub fn state(view @ (catalog, grant): View, key: &Key, misses: &[Miss], now: Time) -> Vec<Reason> {
    let blocks = blocks(view, key, now);
    let Some(entry) = grant.find(catalog, &Locator::Key(key.clone())) else {
        let absent = || {
            as_function(view, key.prefix(), misses.iter().any(|miss| miss.key != *key), now)
                .unwrap_or_else(|| nothing_to_compare(view, key, now, false))
        };
        let removal = || vec![removal_of(catalog, key, now).unwrap_or_else(absent)];
        return if blocks.is_empty() { removal() } else { blocks };
    };
    let by = entry.notes.get(notes::JOB).map(|job| format!(" by job {job:?}")).unwrap_or_default();
    let of = Some(entry.key.team()).filter(|&team| team != grant.team);
    let of = of.map(|team| format!(", in team {team}")).unwrap_or_default();
    let stored = format!("stored {}{by}{of}", ago(now.since(entry.created)));
    let earlier = misses.is_empty().then(|| nearest_before(view, entry)).flatten();
    let differences = earlier.into_iter().flat_map(|it| it.reasons);
    [Reason::new(Kind::Stored, stored)].into_iter().chain(differences).chain(blocks).collect()
}

/// The blocks on bytes that the key has had in any team that is read, the latest last.
fn blocks((catalog, grant): View, key: &Key, now: Time) -> Vec<Reason> {
    let places = Vec::from_iter(grant.places(key));
    let mut blocks = Vec::from_iter(places.iter().flat_map(|key| catalog.blocks().of_key(key)));
    blocks.sort_by_key(|block| block.at);
    // A bundle has no times.
    let text = |Block { at, reason, .. }: &Block| match *at {
        Time(0) => format!("blocked: {reason}"),
        at => format!("blocked {}: {reason}", ago(now.since(at))),
    };
    blocks.into_iter().map(|block| Reason::new(Kind::Blocked, text(block))).collect()
}

/// How a function stands, if the name is that of one.
fn as_function(view: View, name: &str, has_misses: bool, now: Time) -> Option<Reason> {
    let ((catalog, grant), functions) = (view, function_names(name));
    let created = Vec::from_iter(of_functions(view, &functions).map(|entry| entry.created));
    if let Some(&latest) = created.iter().max() {
        let (count, when) = (created.len(), ago(now.since(latest)));
        let text = format!("a function with entries: {count}, the latest stored {when}");
        return Some(Reason::new(Kind::Stored, text));
    }
    let removal =
        functions.iter().find_map(|it| catalog.removals().latest_of_function(grant.team, it));
    let last = removal.map(|(at, cause)| describe_removal(cause, now.since(at)));
    last.map(|last| {
        Reason::new(last.kind, format!("a function whose last entry was {}", last.text))
    })
    .or_else(|| has_misses.then(|| Reason::new(Kind::Other, "a function with nothing stored")))
}

fn removal_of(catalog: &Catalog, key: &Key, now: Time) -> Option<Reason> {
    catalog.removals().of(key).map(|(at, cause)| describe_removal(cause, now.since(at)))
}

fn describe_removal(cause: RemovalCause, since: Duration) -> Reason {
    let when = ago(since);
    let (kind, text) = match cause {
        RemovalCause::Removed => (Kind::Removed, format!("removed {when}")),
        RemovalCause::Blocked => {
            (Kind::Blocked, format!("removed {when}, as its bytes were blocked"))
        }
        RemovalCause::Expired => {
            (Kind::Expired, format!("expired {when}, unused for its time to live"))
        }
        RemovalCause::Unheld => {
            (Kind::Evicted, format!("evicted {when}, or lost with its last node"))
        }
        RemovalCause::CrowdedOut => (Kind::Evicted, format!("evicted {when} from a full catalog")),
        RemovalCause::Replaced => (Kind::Other, format!("replaced {when}")),
    };
    Reason::new(kind, text)
}

fn nothing_to_compare(view @ (catalog, _): View, key: &Key, now: Time, has_parts: bool) -> Reason {
    let never = |text: &str| Reason::new(Kind::NeverStored, text);
    let Some(function) = key.function() else { return never("never stored") };
    let last = catalog.removals().latest_of_function(key.team(), function);
    match (siblings(view, key, now).len(), last) {
        (0, None) => never("never stored, nor any other program of this function"),
        (0, Some((at, cause))) => {
            let ending = describe_removal(cause, now.since(at)).text;
            never(&format!("never stored; the last entry of this function was {ending}"))
        }
        _ if has_parts => never(
            "never stored; the entries of this function do not note the parts of their keys, as after an import",
        ),
        _ => never("never stored, though this function has other entries"),
    }
}
