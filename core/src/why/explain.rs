//! From what a worker saw, and what the catalog holds and remembers, to the reasons for a miss.

use std::time::Duration;

use super::differences::has_parts;
use super::nearest::nearest;
use super::reason::{ago, seconds};
use super::{Class, Kind, Miss, Reason};
use crate::catalog::{Catalog, Fate};
use crate::{Entry, Key, PackedNotes, Time, notes};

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
            not_stored: String::new(),
        }
    }

    /// The first reason is the one that matters most.
    pub fn explain(self, catalog: &Catalog, job: &str, node: &str, now: Time) -> Miss {
        let too_quick = self.compiled_in.filter(|&span| span < self.threshold);
        let mut reasons = Vec::from_iter(too_quick.map(|span| {
            let [span, threshold] = [span, self.threshold].map(seconds);
            let text = format!("compiled in {span}, under the threshold of {threshold}");
            Reason::new(Kind::Threshold, text)
        }));
        let told = |text: &str| (!text.is_empty()).then(|| Reason::new(Kind::Worker, text));
        reasons.extend(told(&self.cause));
        let (nearest, found) = self.ask_catalog(catalog, !reasons.is_empty());
        reasons.extend(found);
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
            compiled_in: self.compiled_in,
        }
    }

    /// With a reason in hand already, only what adds to it.
    fn ask_catalog(&self, catalog: &Catalog, has_reason: bool) -> (Option<Key>, Vec<Reason>) {
        let Evidence { key, at, parts, .. } = self;
        let replaced_since = |(when, fate)| fate == Fate::Replaced && when >= *at;
        if catalog.entries().rivals(key).any(|entry| entry.created < *at)
            || catalog.fates().of(key).is_some_and(replaced_since)
        {
            // The key had an entry. The catalog takes some seconds to let go of one that nobody holds.
            let text = "evicted moments ago, or held only by nodes that are out of reach";
            return (None, Vec::from_iter((!has_reason).then(|| Reason::new(Kind::Evicted, text))));
        } else if let Some(departure) = departure(catalog, key, *at) {
            return (None, vec![departure]);
        } else if has_reason && !has_parts(parts) {
            return (None, Vec::new());
        }
        match nearest(siblings(catalog, key, *at), parts) {
            Some((nearest, differences)) => (Some(nearest), differences),
            None if has_reason => (None, Vec::new()),
            None => (None, vec![nothing_to_compare(catalog, key, *at, has_parts(parts))]),
        }
    }
}

/// How a key stands now. For an entry, also what set it apart when it was compiled, unless
/// one of the `misses` that are remembered of it says so.
pub fn state(catalog: &Catalog, key: &Key, misses: &[Miss], now: Time) -> Vec<Reason> {
    let Some(entry) = catalog.entries().rivals(key).next() else {
        let absent = || {
            as_function(catalog, key.prefix(), misses.iter().any(|miss| miss.key != *key), now)
                .unwrap_or_else(|| nothing_to_compare(catalog, key, now, false))
        };
        return vec![departure(catalog, key, now).unwrap_or_else(absent)];
    };
    let by = entry.notes.get(notes::JOB).map(|job| format!(" by job {job:?}")).unwrap_or_default();
    let stored = Reason::new(Kind::Stored, format!("stored {}{by}", ago(now.since(entry.created))));
    let earlier =
        if misses.is_empty() { siblings(catalog, key, entry.created) } else { Vec::new() };
    let differences = nearest(earlier, &entry.notes);
    [stored].into_iter().chain(differences.into_iter().flat_map(|(_, reasons)| reasons)).collect()
}

/// How a function stands, if the name is that of one, with or without JAX's `jit_`.
fn as_function(catalog: &Catalog, name: &str, has_misses: bool, now: Time) -> Option<Reason> {
    let functions = [name.to_owned(), format!("jit_{name}")];
    let entries = functions.iter().flat_map(|function| catalog.entries().of_function(function));
    let created = Vec::from_iter(entries.map(|entry| entry.created));
    if let Some(&latest) = created.iter().max() {
        let (count, when) = (created.len(), ago(now.since(latest)));
        let text = format!("a function with entries: {count}, the latest stored {when}");
        return Some(Reason::new(Kind::Stored, text));
    }
    let fate = functions.iter().find_map(|function| catalog.fates().latest_of_function(function));
    let last = fate.map(|(at, fate)| befell(fate, now.since(at)));
    last.map(|last| {
        Reason::new(last.kind, format!("a function whose last entry was {}", last.text))
    })
    .or_else(|| has_misses.then(|| Reason::new(Kind::Other, "a function with nothing stored")))
}

/// The other entries of the key's function that were there at that time.
fn siblings<'a>(catalog: &'a Catalog, key: &'a Key, at: Time) -> Vec<&'a Entry> {
    catalog.entries().siblings(key).filter(|entry| entry.created <= at).collect()
}

fn departure(catalog: &Catalog, key: &Key, now: Time) -> Option<Reason> {
    catalog.fates().of(key).map(|(at, fate)| befell(fate, now.since(at)))
}

fn befell(fate: Fate, since: Duration) -> Reason {
    let when = ago(since);
    let (kind, text) = match fate {
        Fate::Removed => (Kind::Removed, format!("removed {when}")),
        Fate::Expired => (Kind::Expired, format!("expired {when}, unused for its time to live")),
        Fate::Unheld => (Kind::Evicted, format!("evicted {when}, or lost with its last node")),
        Fate::CrowdedOut => (Kind::Evicted, format!("evicted {when} from a full catalog")),
        Fate::Replaced => (Kind::Other, format!("replaced {when}")),
    };
    Reason::new(kind, text)
}

fn nothing_to_compare(catalog: &Catalog, key: &Key, now: Time, has_parts: bool) -> Reason {
    let never = |text: &str| Reason::new(Kind::NeverStored, text);
    let Some(function) = key.function() else { return never("never stored") };
    match (siblings(catalog, key, now).len(), catalog.fates().latest_of_function(function)) {
        (0, None) => never("never stored, nor any other program of this function"),
        (0, Some((at, fate))) => {
            let befell = befell(fate, now.since(at)).text;
            never(&format!("never stored; the last entry of this function was {befell}"))
        }
        _ if has_parts => never(
            "never stored; the entries of this function do not note the parts of their keys, as after an import",
        ),
        _ => never("never stored, though this function has other entries"),
    }
}
