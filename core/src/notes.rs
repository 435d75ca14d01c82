//! An entry's notes: where it came from, for people and tools to read.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use internment::ArcIntern;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// How long the program took to compile, which each hit counts as saved.
pub const COMPILE_SECONDS: &str = "compile_seconds";
/// The job that stored the entry.
pub const JOB: &str = "job";
/// The directory that `import` took the entry from.
pub const IMPORTED_FROM: &str = "jax_directories";

pub type Notes = BTreeMap<String, String>;

/// By the note `compile_seconds`, or zero if that is absent or makes no sense.
pub fn compile_time(notes: &Notes) -> Duration {
    seconds(notes.get(COMPILE_SECONDS).map(String::as_str))
}

pub(crate) fn seconds(note: Option<&str>) -> Duration {
    let seconds = note.and_then(|note| note.parse().ok());
    let plausible = seconds.filter(|seconds| (0.0..=f64::from(u32::MAX)).contains(seconds));
    plausible.map(Duration::from_secs_f64).unwrap_or_default()
}

/// Every node keeps the notes of every entry, and most of them are the same from one entry to the
/// next: versions, flags, devices. So a process keeps each note once, however many entries have it.
/// They are stored and sent as a map all the same.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct PackedNotes(Box<[ArcIntern<Note>]>);

#[derive(PartialEq, Eq, Hash)]
struct Note {
    name: ArcIntern<String>,
    text: Box<str>,
}

impl PackedNotes {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.iter().find(|&(other, _)| other == name).map(|(_, note)| note)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|note| (note.name.as_str(), &*note.text))
    }

    pub fn unpack(&self) -> Notes {
        self.iter().map(|(name, note)| (name.into(), note.into())).collect()
    }
}

impl From<Notes> for PackedNotes {
    fn from(notes: Notes) -> PackedNotes {
        let note = |(name, text): (String, String)| Note { name: name.into(), text: text.into() };
        PackedNotes(notes.into_iter().map(note).map(ArcIntern::new).collect())
    }
}

impl Serialize for PackedNotes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl<'de> Deserialize<'de> for PackedNotes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<PackedNotes, D::Error> {
        Notes::deserialize(deserializer).map(PackedNotes::from)
    }
}

impl fmt::Debug for PackedNotes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}
