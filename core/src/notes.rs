//! An entry's notes: where it came from, for people and tools to read.

use std::collections::BTreeMap;
use std::fmt::{self, Write};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// How long the program took to compile, which each hit counts as saved.
pub const COMPILE_SECONDS: &str = "compile_seconds";
/// The job that stored the entry.
pub const JOB: &str = "job";

pub type Notes = BTreeMap<String, String>;

/// Notes in one allocation, since every node keeps those of every entry. A map of a dozen would
/// take three times their text. They are stored and sent as a map all the same.
///
/// Names and values take turns, in the order of the names, each as `LENGTH:TEXT`.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct PackedNotes(Box<str>);

impl PackedNotes {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.iter().find(|&(other, _)| other == name).map(|(_, note)| note)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        let mut rest = &*self.0;
        let mut next = move || {
            let (length, tail) = rest.split_once(':')?;
            let (text, tail) = tail.split_at(length.parse().expect("`from` has written it"));
            rest = tail;
            Some(text)
        };
        std::iter::from_fn(move || next().zip(next()))
    }

    pub fn unpack(&self) -> Notes {
        self.iter().map(|(name, note)| (name.into(), note.into())).collect()
    }
}

impl From<Notes> for PackedNotes {
    fn from(notes: Notes) -> PackedNotes {
        let mut packed = String::new();
        for text in notes.iter().flat_map(|(name, note)| [name, note]) {
            write!(packed, "{}:{text}", text.len()).expect("a string takes any text");
        }
        // A copy, since an allocator need not give back what a shrunken buffer has spare.
        PackedNotes(packed.as_str().into())
    }
}

impl Serialize for PackedNotes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        // MessagePack gives a map's length first.
        serializer.collect_map(Vec::from_iter(self.iter()))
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
