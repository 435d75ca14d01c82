//! The catalog as a snapshot stores it: the facts, without the indexes over them.

use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::rounds::SavedRounds;
use super::{Answers, BlobTable, Catalog, Entries, Fingerprints, Outcome, Rounds, Turnover};
use crate::{Blob, Entry, OLDEST_PROTOCOL, RequestId, Slot, Time};

/// Cheap to take, since it shares the entries. Stored by the names of its fields.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Image {
    protocol: u32,
    changed: Time,
    entries: Vec<Arc<Entry>>,
    blobs: Vec<(Slot, Blob)>,
    next_slot: Slot,
    fingerprint_keys: Vec<(u64, u64)>,
    fingerprint_pairs: Vec<(u64, Bytes)>,
    rounds: SavedRounds,
    answers: Vec<(RequestId, Outcome, Time)>,
}

impl From<&Catalog> for Image {
    fn from(catalog: &Catalog) -> Image {
        let (blobs, next_slot) = catalog.blobs.save();
        Image {
            protocol: catalog.protocol,
            changed: catalog.changed,
            entries: catalog.entries.iter().cloned().collect(),
            blobs,
            next_slot,
            fingerprint_keys: catalog.fingerprints.keys().collect(),
            fingerprint_pairs: catalog.fingerprints.pairs().collect(),
            rounds: catalog.rounds.save(),
            answers: catalog.answers.iter().collect(),
        }
    }
}

impl From<Image> for Catalog {
    fn from(image: Image) -> Catalog {
        let mut catalog = Catalog {
            entries: Entries::default(),
            blobs: BlobTable::restore(image.blobs, image.next_slot),
            fingerprints: Fingerprints::default(),
            rounds: Rounds::restore(image.rounds),
            answers: Answers::default(),
            protocol: image.protocol.max(OLDEST_PROTOCOL),
            changed: image.changed,
        };
        for entry in image.entries {
            entry
                .blobs()
                .for_each(|blob| catalog.blobs.add_reference(blob, &mut Turnover::default()));
            catalog.entries.insert(entry);
        }
        for (key, intermediate) in image.fingerprint_keys {
            catalog.fingerprints.register_key(key, intermediate);
        }
        for (key, value) in image.fingerprint_pairs {
            catalog.fingerprints.pair(key, value);
        }
        for (id, outcome, at) in image.answers {
            catalog.answers.remember(id, outcome, at);
        }
        catalog
    }
}
