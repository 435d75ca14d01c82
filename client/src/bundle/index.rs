//! What a bundle holds, as its `index.json` says. Add to these fields, and never rename one.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use tpucache_core::{Blob, Digest, Key, PackedNotes, Programs, Result};

#[derive(Default, Serialize, Deserialize)]
pub struct Index {
    /// Of the team that wrote the bundle, and for the one that reads it.
    pub own: Contents,
    /// The other teams, in an admin's bundle of the whole cache.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub teams: BTreeMap<String, Contents>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Contents {
    pub entries: Vec<Entry>,
    pub fingerprints: Vec<Fingerprint>,
    pub blocks: Vec<Block>,
    /// The keys that each job has used, in order.
    pub jobs: BTreeMap<String, Vec<String>>,
}

/// A key without its team.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Name {
    prefix: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    session_handle: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    const_fingerprint: String,
}

#[derive(Serialize, Deserialize)]
pub struct Entry {
    pub key: Name,
    pub programs: Programs<Part>,
    #[serde(default)]
    pub notes: PackedNotes,
    #[serde(default)]
    pub pinned: bool,
}

/// Where some bytes lie, once their member is unpacked. The default is no bytes.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Part {
    #[serde(with = "hex")]
    pub blake3: Digest,
    pub size: u64,
    pub member: u32,
    pub offset: u64,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Fingerprint {
    pub key: u64,
    pub intermediate: u64,
    /// In Base64.
    value: Option<String>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Block {
    pub key: Name,
    #[serde(with = "hex")]
    pub content: Digest,
    pub reason: String,
}

impl From<&Key> for Name {
    fn from(key: &Key) -> Name {
        Name {
            prefix: key.prefix().into(),
            session_handle: key.session_handle().into(),
            const_fingerprint: key.const_fingerprint().into(),
        }
    }
}

impl Name {
    pub fn key(&self) -> Result<Key> {
        let Name { prefix, session_handle, const_fingerprint } = self.clone();
        Key::new(prefix, session_handle, const_fingerprint)
    }
}

impl Entry {
    pub fn size(&self) -> u64 {
        self.programs.parts().fold(0, |sum, part| sum.saturating_add(part.size))
    }
}

impl Part {
    pub fn blob(&self) -> Blob {
        Blob { digest: self.blake3, size: self.size }
    }
}

impl Fingerprint {
    pub fn new(key: u64, intermediate: u64, value: Option<&[u8]>) -> Fingerprint {
        Fingerprint { key, intermediate, value: value.map(|it| BASE64_STANDARD.encode(it)) }
    }

    pub fn value(&self) -> Option<Vec<u8>> {
        BASE64_STANDARD.decode(self.value.as_ref()?).ok()
    }
}

mod hex {
    use super::*;

    pub fn serialize<S: Serializer>(digest: &Digest, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(digest)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Digest, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(D::Error::custom)
    }
}
