//! The catalog as a snapshot stores it: the facts, without the indexes over them.

use serde::{Deserialize, Serialize};

use super::rounds::SavedRounds;
use super::{Answers, Backlog, BlobTable, Catalog, Entries, FingerprintRow, Fingerprints};
use super::{Fate, Fates, Listing, Outcome, Rounds, Turnover};
use crate::{Blob, Key, OLDEST_PROTOCOL, RequestId, Slot, Time, Uid};

/// Cheap to take, since it shares the entries. Stored by the names of its fields.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Image {
    protocol: u32,
    changed: Time,
    listings: Vec<Listing>,
    hits: Vec<(Uid, u64)>,
    fates: Vec<(Key, Time, Fate)>,
    blobs: Vec<(Slot, Blob)>,
    next_slot: Slot,
    fingerprints: Vec<FingerprintRow>,
    backlog: Backlog,
    rounds: SavedRounds,
    answers: Vec<(RequestId, Outcome, Time)>,
}

impl From<&Catalog> for Image {
    fn from(catalog: &Catalog) -> Image {
        let (blobs, next_slot) = catalog.blobs.save();
        Image {
            protocol: catalog.protocol,
            changed: catalog.changed,
            listings: catalog.entries.iter().cloned().collect(),
            hits: catalog.hits.iter().map(|(&uid, &count)| (uid, count)).collect(),
            fates: catalog.fates.iter().collect(),
            blobs,
            next_slot,
            fingerprints: catalog.fingerprints.rows().collect(),
            backlog: catalog.backlog.clone(),
            rounds: catalog.rounds.save(),
            answers: catalog.answers.iter().collect(),
        }
    }
}

impl From<Image> for Catalog {
    fn from(image: Image) -> Catalog {
        let mut catalog = Catalog {
            entries: Entries::default(),
            hits: image.hits.into_iter().collect(),
            fates: Fates::default(),
            blobs: BlobTable::restore(image.blobs, image.next_slot),
            fingerprints: Fingerprints::default(),
            backlog: image.backlog,
            rounds: Rounds::restore(image.rounds),
            answers: Answers::default(),
            protocol: image.protocol.max(OLDEST_PROTOCOL),
            changed: image.changed,
        };
        for listing in image.listings {
            catalog.insert(listing, &mut Turnover::default());
        }
        for (name, at, fate) in image.fates {
            catalog.fates.note(&name, at, fate);
        }
        for row in image.fingerprints {
            catalog.fingerprints.insert(row);
        }
        for (id, outcome, at) in image.answers {
            catalog.answers.remember(id, outcome, at);
        }
        catalog
    }
}
