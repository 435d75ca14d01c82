//! The catalog as a snapshot stores it: the facts, without the indexes over them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::answers::Answers;
use super::backlog::Backlog;
use super::blobs::{BlobChanges, BlobTable};
use super::blocks::{Block, Blocks};
use super::change::Outcome;
use super::entries::{Entries, Listing};
use super::fingerprints::{FingerprintRow, Fingerprints};
use super::removals::{RecentRemovals, RemovalCause};
use super::rounds::{Rounds, SavedRounds};
use super::state::Catalog;
use super::statistics::Statistics;
use crate::entry::is_default;
use crate::sharing::Shares;
use crate::{Blob, BlobId, Key, OLDEST_PROTOCOL, PROTOCOL, RequestId, Scope, Time, Uid};

/// Cheap to take, since it shares the entries. Stored by the names of its fields.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Image {
    protocol: u32,
    trial_began: Option<Time>,
    changed: Time,
    offset_ms: i64,
    forks: Vec<(u64, Time)>,
    listings: Vec<Listing>,
    hits: Vec<(Uid, u64)>,
    #[serde(skip_serializing_if = "is_default")]
    counted: Vec<(Uid, Time)>,
    #[serde(rename = "fates")]
    removals: Vec<(Key, Time, RemovalCause)>,
    blobs: Vec<(BlobId, Blob)>,
    #[serde(rename = "next_slot")]
    next_id: BlobId,
    fingerprints: Vec<FingerprintRow>,
    backlog: Backlog,
    rounds: SavedRounds,
    answers: Vec<(RequestId, Outcome, Time)>,
    #[serde(skip_serializing_if = "is_default")]
    statistics: Statistics,
    #[serde(skip_serializing_if = "is_default")]
    blocks: Vec<Arc<Block>>,
    #[serde(skip_serializing_if = "is_default")]
    shares: Shares,
}

impl Default for Catalog {
    fn default() -> Catalog {
        Image::default().into()
    }
}

impl Catalog {
    /// The catalog of a new cluster, which has no older nodes to go back to.
    pub fn founded() -> Catalog {
        Catalog { protocol: PROTOCOL, ..Catalog::default() }
    }
}

impl From<&Catalog> for Image {
    fn from(catalog: &Catalog) -> Image {
        let (blobs, next_id) = catalog.blobs.save();
        Image {
            protocol: catalog.protocol,
            trial_began: catalog.trial_began,
            changed: catalog.changed,
            offset_ms: catalog.offset_ms,
            forks: catalog.forks.clone(),
            listings: catalog.entries.iter().cloned().collect(),
            hits: catalog.hits.iter().map(|(&uid, &count)| (uid, count)).collect(),
            counted: catalog.counted.iter().map(|(&uid, &at)| (uid, at)).collect(),
            removals: catalog.removals.iter().collect(),
            blobs,
            next_id,
            fingerprints: catalog.fingerprints.rows(Scope::All).collect(),
            backlog: catalog.backlog.clone(),
            rounds: catalog.rounds.save(),
            answers: catalog.answers.iter().collect(),
            statistics: catalog.statistics.clone(),
            blocks: catalog.blocks.within(Scope::All).cloned().collect(),
            shares: catalog.shares.clone(),
        }
    }
}

impl From<Image> for Catalog {
    fn from(image: Image) -> Catalog {
        let mut catalog = Catalog {
            entries: Entries::default(),
            hits: image.hits.into_iter().collect(),
            counted: image.counted.into_iter().collect(),
            removals: RecentRemovals::default(),
            blobs: BlobTable::restore(image.blobs, image.next_id),
            fingerprints: Fingerprints::default(),
            blocks: Blocks::default(),
            shares: image.shares,
            backlog: image.backlog,
            rounds: Rounds::restore(image.rounds),
            answers: Answers::default(),
            statistics: image.statistics,
            protocol: image.protocol.max(OLDEST_PROTOCOL),
            trial_began: image.trial_began,
            changed: image.changed,
            offset_ms: image.offset_ms,
            forks: image.forks,
        };
        for listing in image.listings {
            catalog.insert(listing, &mut BlobChanges::default());
        }
        for (name, at, cause) in image.removals {
            catalog.removals.note(&name, at, cause);
        }
        for row in image.fingerprints {
            catalog.fingerprints.insert(row);
        }
        image.blocks.into_iter().for_each(|block| catalog.blocks.insert(block));
        for (id, outcome, at) in image.answers {
            catalog.answers.remember(id, outcome, at);
        }
        catalog
    }
}
