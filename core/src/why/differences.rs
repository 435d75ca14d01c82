//! What sets the parts of one key apart from those of another.
//!
//! A part is a note whose name starts with `key.`. The JAX plugin writes them.

use std::collections::{BTreeMap, BTreeSet};

use super::{Kind, Reason};
use crate::{PackedNotes, limits};

pub(super) const ARGUMENTS: &str = "key.arguments";
pub(super) const PROGRAM: &str = "key.program";

/// The differences within one part that are spelt out.
const LISTED: usize = 3;
const VALUE_CHARACTERS: usize = 200;

struct Part {
    note: &'static str,
    kind: Kind,
    /// How its sentence opens.
    differs: &'static str,
    form: Form,
    /// A change in any of these changes this part's digest too, which then needs no mention.
    follows: &'static [&'static str],
}

enum Form {
    Text,
    Digest,
    /// Lines of `NAME=VALUE`. A first one named `digest` is what the key depends on, and the rest
    /// show as much of that as can be shown.
    Table,
    /// Lines of `TYPE=POSITION,POSITION,…`, and `count=N`.
    Arguments,
}

const fn part(note: &'static str, kind: Kind, differs: &'static str, form: Form) -> Part {
    Part { note, kind, differs, form, follows: &[] }
}

/// In the order in which they are told.
const PARTS: [Part; 10] = [
    part("key.jaxlib", Kind::Versions, "the jaxlib version differs", Form::Text),
    part("key.libtpu", Kind::Versions, "the libtpu version differs", Form::Text),
    part("key.platform", Kind::Versions, "the platform differs", Form::Text),
    part("key.xla_flags", Kind::Flags, "XLA flags differ", Form::Table),
    Part {
        follows: &["key.jaxlib", "key.libtpu", "key.platform"],
        ..part("key.topology", Kind::Topology, "the topology differs", Form::Table)
    },
    part(ARGUMENTS, Kind::Arguments, "the arguments differ", Form::Arguments),
    Part {
        follows: &["key.jaxlib", "key.platform", "key.xla_flags", "key.topology", PROGRAM],
        ..part("key.options", Kind::Options, "compile options differ", Form::Table)
    },
    Part {
        follows: &["key.jaxlib", ARGUMENTS],
        ..part(
            PROGRAM,
            Kind::Program,
            "the program differs: its code has changed, or a constant or static argument in it",
            Form::Digest,
        )
    },
    part("key.compression", Kind::Other, "JAX's compression differs", Form::Text),
    part("key.custom_hook", Kind::Other, "the value of JAX's custom hook differs", Form::Digest),
];

pub(super) fn has_parts(notes: &PackedNotes) -> bool {
    PARTS.iter().any(|part| notes.get(part.note).is_some())
}

/// How many parts differ. It parses none, so it can be asked of many entries.
pub(super) fn rough_distance(was: &PackedNotes, now: &PackedNotes) -> usize {
    PARTS.iter().filter(|part| differ(part.note, was, now)).count()
}

pub(super) fn differ(note: &str, was: &PackedNotes, now: &PackedNotes) -> bool {
    let [was, now] = [was, now].map(|notes| {
        let part = notes.get(note)?;
        part.lines().next().filter(|first| first.starts_with("digest=")).or(Some(part))
    });
    was != now
}

/// The reasons, and how many single values differ in all.
pub(super) fn compare(was: &PackedNotes, now: &PackedNotes) -> (Vec<Reason>, usize) {
    let differs = |note: &&str| differ(note, was, now);
    let (mut reasons, mut distance) = (Vec::new(), 0);
    for part in PARTS.iter().filter(|part| differs(&part.note)) {
        let [was, now] = [was, now].map(|notes| notes.get(part.note));
        let mut found = part.readable_differences(was, now);
        if found.is_empty() && !part.follows.iter().any(differs) {
            found.push(part.opaque_difference());
        }
        distance += found.len();
        if found.len() > LISTED {
            let more = found.split_off(LISTED).len();
            found.push(Reason::new(part.kind, format!("{} in {more} more", part.differs)));
        }
        reasons.extend(found);
    }
    (reasons, distance)
}

impl Part {
    fn readable_differences(&self, was: Option<&str>, now: Option<&str>) -> Vec<Reason> {
        let [old, new] = [was, now].map(Option::unwrap_or_default);
        match self.form {
            Form::Digest => Vec::new(),
            Form::Text => {
                let subject = self.note.trim_start_matches("key.");
                vec![self.difference(&format!("{}: it", self.differs), subject, was, now)]
            }
            Form::Table => self.table_differences(&table(old), &table(new)),
            Form::Arguments => self.argument_differences(&arguments(old), &arguments(new)),
        }
    }

    fn table_differences(&self, was: &Rows, now: &Rows) -> Vec<Reason> {
        let names: BTreeSet<&str> = was.keys().chain(now.keys()).copied().collect();
        let changed = names.into_iter().filter(|&name| was.get(name) != now.get(name));
        let difference = |name| {
            let opening = format!("{}: {name}", self.differs);
            self.difference(&opening, name, was.get(name).copied(), now.get(name).copied())
        };
        changed.filter(|&name| name != "digest").map(difference).collect()
    }

    fn argument_differences(&self, was: &Rows, now: &Rows) -> Vec<Reason> {
        let [old, new] = [was, now].map(|rows| rows.get("count").copied());
        if old != new {
            // The positions have shifted, so comparing them would only mislead.
            return vec![self.difference("the number of arguments", "count", old, new)];
        }
        // A long list leaves some out, and those cannot be compared.
        let (was, now) = (by_position(was), by_position(now));
        let difference = |(position, &old)| {
            let new = *now.get(position).filter(|&&new| new != old)?;
            let subject = format!("argument {position}");
            Some(self.difference(&subject, &subject, Some(old), Some(new)))
        };
        was.iter().filter_map(difference).collect()
    }

    fn difference(
        &self,
        opening: &str,
        subject: &str,
        was: Option<&str>,
        now: Option<&str>,
    ) -> Reason {
        let short = |text| limits::abridge_to(VALUE_CHARACTERS, text);
        let (was, now) = (was.map(short), now.map(short));
        let [old, new] = [&was, &now].map(|value| match value.as_deref() {
            None => "not set",
            Some("") => "empty",
            Some(value) => value,
        });
        let text = format!("{opening} was {old}, is now {new}");
        Reason { subject: short(subject), was, now, ..Reason::new(self.kind, text) }
    }

    fn opaque_difference(&self) -> Reason {
        match self.form {
            Form::Digest => Reason::new(self.kind, self.differs),
            _ => Reason::new(self.kind, format!("{} in a detail that is not noted", self.differs)),
        }
    }
}

type Rows<'a> = BTreeMap<&'a str, &'a str>;

fn table(part: &str) -> Rows<'_> {
    part.lines().filter_map(|line| line.split_once('=')).collect()
}

/// A sharding may have an `=` of its own.
fn arguments(part: &str) -> Rows<'_> {
    part.lines().filter_map(|line| line.rsplit_once('=')).collect()
}

fn by_position<'a>(arguments: &Rows<'a>) -> BTreeMap<u32, &'a str> {
    let types = arguments.iter().filter(|&(&name, _)| name != "count");
    let positions = types.flat_map(|(&name, list)| {
        list.split(',').filter_map(move |position| Some((position.parse().ok()?, name)))
    });
    positions.collect()
}
