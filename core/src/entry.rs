//! Entries: the programs that a key stands for, and the ways to point at one of them.

use std::fmt;
use std::time::Duration;

use internment::ArcIntern;
use serde::{Deserialize, Serialize};

use crate::{Digest, Error, Key, PackedNotes, Result, Time, Uid, limits, notes};

/// Bytes in some node's store. The default is the empty blob, which is never stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Blob {
    pub digest: Digest,
    pub size: u64,
}

/// One core's program. Its parts are blobs in the catalog, sizes in a header and bytes in a worker.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, bound = "T: Default + PartialEq + Serialize + serde::de::DeserializeOwned")]
pub struct Program<T> {
    pub executable: T,
    #[serde(skip_serializing_if = "is_default")]
    pub compiler_metadata: T,
    #[serde(skip_serializing_if = "is_default")]
    pub host_compute_metadata: T,
    #[serde(skip_serializing_if = "is_default")]
    pub may_modify_variables: bool,
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl<T> Program<T> {
    /// The parts in the order in which they travel.
    pub fn parts(&self) -> [&T; 3] {
        [&self.executable, &self.compiler_metadata, &self.host_compute_metadata]
    }

    /// Converts the parts, in that order.
    pub fn map<U>(&self, convert: impl FnMut(&T) -> U) -> Program<U> {
        let [executable, compiler_metadata, host_compute_metadata] = self.parts().map(convert);
        let may_modify_variables = self.may_modify_variables;
        Program { executable, compiler_metadata, host_compute_metadata, may_modify_variables }
    }
}

/// One program for each core, and optionally as many again for sharding and for unsharding.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, bound = "T: Default + PartialEq + Serialize + serde::de::DeserializeOwned")]
pub struct Programs<T> {
    pub main: Vec<Program<T>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sharding: Vec<Program<T>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unsharding: Vec<Program<T>>,
}

impl<T> Programs<T> {
    pub fn single(executable: T) -> Self
    where
        T: Default,
    {
        Programs { main: vec![Program { executable, ..Program::default() }], ..Programs::default() }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Program<T>> {
        self.main.iter().chain(&self.sharding).chain(&self.unsharding)
    }

    /// Every part of every program, in the order in which they travel.
    pub fn parts(&self) -> impl Iterator<Item = &T> {
        self.iter().flat_map(Program::parts)
    }

    /// Converts the parts, in that order.
    pub fn map<U>(&self, mut convert: impl FnMut(&T) -> U) -> Programs<U> {
        let [main, sharding, unsharding] = [&self.main, &self.sharding, &self.unsharding]
            .map(|programs| programs.iter().map(|program| program.map(&mut convert)).collect());
        Programs { main, sharding, unsharding }
    }
}

impl Programs<u64> {
    /// Checks the shape and the sizes of an entry before any of its bytes move.
    pub fn check(&self) -> Result<()> {
        let cores = self.main.len();
        limits::CORES.check_nonempty(cores as u64)?;
        for (name, programs) in [("sharding", &self.sharding), ("unsharding", &self.unsharding)] {
            let count = programs.len();
            if count != 0 && count != cores {
                return Err(Error::invalid(format!(
                    "{name} has {count} programs but main has {cores}: each needs one for every core"
                )));
            }
        }
        self.iter().try_for_each(|program| {
            limits::PROGRAM.check(program.parts().into_iter().copied().fold(0, u64::saturating_add))
        })
    }
}

/// An entry never changes once it is in the catalog.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub uid: Uid,
    pub key: Key,
    pub programs: Programs<Blob>,
    #[serde(default, skip_serializing_if = "PackedNotes::is_empty")]
    pub notes: PackedNotes,
    pub created: Time,
    /// Where the put came from, as its node saw that. No outcome depends on it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<ArcIntern<String>>,
}

impl Entry {
    /// The blobs that must be held somewhere for the entry to be whole, with repeats.
    pub fn blobs(&self) -> impl Iterator<Item = Blob> {
        self.programs.parts().copied().filter(|blob| blob.size > 0)
    }

    pub fn size(&self) -> u64 {
        self.blobs().map(|blob| blob.size).sum()
    }

    /// Stands for its executables, whatever its metadata. For only one, it is that one's digest.
    pub fn content(&self) -> Digest {
        match &self.programs {
            Programs { main, sharding, unsharding }
                if main.len() + sharding.len() + unsharding.len() == 1 =>
            {
                main[0].executable.digest
            }
            all => Digest::of(&Vec::from_iter(all.iter().flat_map(|it| it.executable.digest.0))),
        }
    }

    /// By its note `compile_seconds`, or zero if that is absent or makes no sense.
    pub fn compile_time(&self) -> Duration {
        notes::seconds(self.notes.get(notes::COMPILE_SECONDS))
    }

    /// The sketch that the JAX plugin has stored beside the executable, if any.
    pub fn sketch(&self) -> Option<Blob> {
        let metadata = self.programs.main.first()?.compiler_metadata;
        (metadata.size > 0 && self.key.function().is_some()).then_some(metadata)
    }

    pub fn is_imported(&self) -> bool {
        self.notes.get(notes::IMPORTED_FROM).is_some()
    }

    pub fn cores(&self) -> u32 {
        self.programs.main.len() as u32
    }

    /// The program for a core, or `None` if the entry has no such sub-entry.
    pub fn program(&self, core: u32, target: Target) -> Result<Option<&Program<Blob>>> {
        if core >= self.cores() {
            return Err(Error::NotFound(format!(
                "index {core} is out of range: entry {} has {} programs",
                self.uid,
                self.cores()
            )));
        }
        let programs = match target {
            Target::Main => &self.programs.main,
            Target::Sharding => &self.programs.sharding,
            Target::Unsharding => &self.programs.unsharding,
        };
        Ok(programs.get(core as usize))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Target {
    #[default]
    Main,
    Sharding,
    Unsharding,
}

impl std::str::FromStr for Target {
    type Err = Error;

    fn from_str(name: &str) -> Result<Target> {
        match name {
            "main" => Ok(Target::Main),
            "sharding" => Ok(Target::Sharding),
            "unsharding" => Ok(Target::Unsharding),
            _ => Err(Error::invalid(format!(
                "unknown target {name:?}: expected \"main\", \"sharding\" or \"unsharding\""
            ))),
        }
    }
}

/// Points at an entry.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Locator {
    Key(Key),
    Uid(Uid),
}

impl Locator {
    pub fn not_found(&self) -> Error {
        Error::NotFound(format!("no entry for {self}"))
    }
}

impl fmt::Display for Locator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Locator::Key(key) => write!(f, "key {:?}", key.to_string()),
            Locator::Uid(uid) => write!(f, "uid {uid}"),
        }
    }
}

/// Points at one program.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ProgramRef {
    pub entry: Locator,
    pub core: u32,
    pub target: Target,
}

impl ProgramRef {
    /// The first main program, which is the value of a key.
    pub fn first(entry: Locator) -> ProgramRef {
        ProgramRef { entry, core: 0, target: Target::Main }
    }

    pub fn from_proto_key(proto_key: &str, target: Target) -> Result<ProgramRef> {
        let (key, core) = Key::from_proto_key(proto_key)?;
        Ok(ProgramRef { entry: Locator::Key(key), core, target })
    }
}
