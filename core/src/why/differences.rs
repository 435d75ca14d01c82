//! What sets the parts of one key apart from those of another.
//!
//! A part is a note whose name starts with `key.`. The JAX plugin writes them.

use std::collections::{BTreeMap, BTreeSet};

use super::operations;
use super::reason::{Kind, Reason};
use super::sketch::Sketch;
use crate::PackedNotes;

pub(super) const ARGUMENTS: &str = "key.arguments";
pub(super) const PROGRAM: &str = "key.program";
const OPTIONS: &str = "key.options";
const TOPOLOGY: &str = "key.topology";
/// The ids of the program's devices. They are in the key only through the options or the topology.
const DEVICES: &str = "key.devices";

/// How many differences within one part are spelt out.
const LISTED: usize = 3;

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
    /// show as much of that as can be shown. The text says what else the digest covers.
    Table(&'static str),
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
    part(
        "key.xla_flags",
        Kind::Flags,
        "XLA flags differ",
        Form::Table("the order of their values"),
    ),
    Part {
        follows: &["key.jaxlib", "key.libtpu", "key.platform", DEVICES],
        ..part(
            TOPOLOGY,
            Kind::Topology,
            "the topology differs",
            Form::Table("how the devices are connected"),
        )
    },
    part(ARGUMENTS, Kind::Arguments, "the arguments differ", Form::Arguments),
    Part {
        follows: &["key.jaxlib", "key.platform", "key.xla_flags", TOPOLOGY, DEVICES, PROGRAM],
        ..part(OPTIONS, Kind::Options, "compile options differ", Form::Table("XLA's defaults"))
    },
    Part {
        follows: &["key.jaxlib", ARGUMENTS],
        ..part(
            PROGRAM,
            Kind::Program,
            "the program differs, and there is no sketch of the earlier one to say how",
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
    compare_with(was, now, |_| None)
}

/// The reasons, with arguments by their paths and the program by its operations.
pub(super) fn compare_sketches(was: &Sketch, now: &Sketch) -> Vec<Reason> {
    let [old, new] = [was, now].map(|sketch| {
        let parts = sketch.0.iter().filter(|(name, _)| name.starts_with("key."));
        PackedNotes::from(BTreeMap::from_iter(parts.map(|(name, it)| (name.clone(), it.clone()))))
    });
    let [before, after] = [was, now].map(|sketch| Rows::from_iter(sketch.arguments()));
    let is_retyped = before.iter().any(|(path, kind)| after.get(path).is_some_and(|it| it != kind));
    let in_detail = |note: &str| match note {
        ARGUMENTS => Some(named_argument_differences(now, &before, &after)),
        PROGRAM if !is_retyped && !differ("key.jaxlib", &old, &new) => {
            Some(operations::differences(was, now))
        }
        _ => None,
    };
    compare_with(&old, &new, in_detail).0
}

fn compare_with(
    was: &PackedNotes,
    now: &PackedNotes,
    in_detail: impl Fn(&str) -> Option<Vec<Reason>>,
) -> (Vec<Reason>, usize) {
    let differs = |note: &&str| differ(note, was, now);
    let devices = was.get(DEVICES).zip(now.get(DEVICES)).filter(|(old, new)| old != new);
    let moved = devices.filter(|_| [OPTIONS, TOPOLOGY].iter().any(differs));
    let mut reasons = Vec::new();
    let mut distance = 0;
    for part in PARTS.iter().filter(|part| differs(&part.note)) {
        let [old, new] = [was, now].map(|notes| notes.get(part.note));
        let mut found = in_detail(part.note).unwrap_or_else(|| part.readable_differences(old, new));
        let explains = |note: &&str| if *note == DEVICES { moved.is_some() } else { differs(note) };
        if found.is_empty() && !part.follows.iter().any(explains) {
            found.extend(part.opaque_difference());
        }
        distance += found.len();
        if found.len() > LISTED && part.note != PROGRAM {
            let more = found.split_off(LISTED).len();
            found.push(Reason::new(part.kind, format!("{} in {more} more", part.differs)));
        }
        reasons.extend(found);
    }
    // Another number of devices has had its mention, as a sharding or as the topology.
    if let Some((old, new)) = moved.filter(|_| reasons.is_empty()) {
        let text = format!("the program was for {old}, is now for {new}");
        let change = Reason::change(Kind::Topology, "", "devices", Some(old), Some(new));
        (reasons, distance) = (vec![Reason { text, ..change }], 1);
    }
    if reasons.is_empty() {
        let text =
            "the key was made by another version of JAX or of tpucache, from the same inputs";
        reasons.push(Reason::new(Kind::Other, text));
    }
    (reasons, distance)
}

fn named_argument_differences(now: &Sketch, before: &Rows, after: &Rows) -> Vec<Reason> {
    let lone = |path: &str, what: &str| Reason {
        subject: path.into(),
        ..Reason::new(Kind::Arguments, format!("argument {path} {what}"))
    };
    let changed = now.arguments().into_iter().filter_map(|(path, kind)| match before.get(path) {
        None => Some(lone(path, &format!("is new, or newly used: {kind}"))),
        Some(&old) => (old != kind).then(|| {
            Reason::change(
                Kind::Arguments,
                &format!("argument {path}"),
                path,
                Some(old),
                Some(kind),
            )
        }),
    });
    let gone = before.keys().filter(|path| !after.contains_key(*path));
    changed.chain(gone.map(|path| lone(path, "is gone, or no longer used"))).collect()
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
            Form::Table(_) => self.table_differences(&table(old), &table(new)),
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
        Reason::change(self.kind, opening, subject, was, now)
    }

    fn opaque_difference(&self) -> Option<Reason> {
        match self.form {
            Form::Table(rest) => {
                Some(Reason::new(self.kind, format!("{} in {rest}", self.differs)))
            }
            Form::Digest => Some(Reason::new(self.kind, self.differs)),
            // Arguments that only change places show in the program.
            Form::Text | Form::Arguments => None,
        }
    }
}

type Rows<'a> = BTreeMap<&'a str, &'a str>;

fn table(part: &str) -> Rows<'_> {
    part.lines().filter_map(|line| line.split_once('=')).collect()
}

/// Splits each line at its last `=`, since a sharding may contain one.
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
