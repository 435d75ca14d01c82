//! The blob table: every blob that an entry refers to, with its id and its reference count.

use std::collections::{BTreeMap, HashMap};

use super::entries::Listing;
use crate::tally::Tally;
use crate::{Blob, BlobId, Digest, Entry, Team, Uid, notes};

/// What a compile is taken to cost if its entry does not say, and at least if it does.
const USUAL_COMPILE_SECONDS: f32 = 10.0;
const LEAST_COMPILE_SECONDS: f32 = 0.1;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct BlobTable {
    rows: HashMap<Digest, Row>,
    blobs: HashMap<BlobId, Blob>,
    /// The entries that have each blob, and the seconds that a byte of each took to compile.
    entries: BTreeMap<(BlobId, Team, Uid), f32>,
    /// The size of each team's blobs. One that several teams have counts for each.
    team_bytes: BTreeMap<Team, u64>,
    /// The references that come from pinned entries.
    pins: Tally<Blob>,
    next_id: BlobId,
    bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Row {
    id: BlobId,
    references: u64,
}

/// The rows that came and went with some changes.
#[derive(Debug, Default)]
pub struct BlobChanges {
    pub added: Vec<Digest>,
    pub dropped: Vec<(Digest, BlobId)>,
}

impl BlobTable {
    pub fn id_of(&self, digest: Digest) -> Option<BlobId> {
        self.rows.get(&digest).map(|row| row.id)
    }

    pub fn blob(&self, id: BlobId) -> Option<Blob> {
        self.blobs.get(&id).copied()
    }

    /// The blob ids of an entry that is in the catalog.
    pub fn ids_of(&self, entry: &Entry) -> impl Iterator<Item = BlobId> {
        entry.blobs().filter_map(|blob| self.id_of(blob.digest))
    }

    /// The entries that have this blob, and the seconds that a byte of each took to compile.
    pub(crate) fn entries_with(&self, digest: Digest) -> impl Iterator<Item = (Uid, f32)> {
        let rows = self.id_of(digest).into_iter().flat_map(|id| self.rows_from(id, Team::DEFAULT));
        rows.map(|(_, uid, cost)| (uid, cost))
    }

    /// The teams that have this blob.
    pub(crate) fn teams_with(&self, digest: Digest) -> impl Iterator<Item = Team> {
        let id = self.id_of(digest);
        let first = id.and_then(|id| self.rows_from(id, Team::DEFAULT).next());
        std::iter::successors(first.map(|(team, ..)| team), move |&team| {
            let (&(blob_id, next, _), _) =
                self.entries.range((id?, team, Uid(u64::MAX))..).next()?;
            (Some(blob_id) == id && next != team).then_some(next)
        })
    }

    /// The entries of the blob, beginning with the team's.
    fn rows_from(&self, id: BlobId, team: Team) -> impl Iterator<Item = (Team, Uid, f32)> {
        let rows = self.entries.range((id, team, Uid(0))..(id + 1, Team::DEFAULT, Uid(0)));
        rows.map(|(&(_, team, uid), &cost)| (team, uid, cost))
    }

    fn is_of(&self, id: BlobId, team: Team) -> bool {
        self.rows_from(id, team).next().is_some_and(|(first, ..)| first == team)
    }

    pub fn bytes_of(&self, team: Team) -> u64 {
        self.team_bytes.get(&team).copied().unwrap_or_default()
    }

    pub fn count(&self) -> usize {
        self.rows.len()
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// In no order.
    pub fn iter(&self) -> impl Iterator<Item = (BlobId, Blob)> {
        self.blobs.iter().map(|(&id, &blob)| (id, blob))
    }

    pub fn is_pinned(&self, blob: Blob) -> bool {
        self.pins.get(blob) > 0
    }

    pub fn pinned(&self) -> impl Iterator<Item = Blob> {
        self.pins.keys()
    }

    pub(super) fn add_references(&mut self, listing: &Listing, changes: &mut BlobChanges) {
        let cost = compile_seconds(&listing.entry) / listing.entry.size() as f32;
        let team = listing.entry.key.team();
        for blob in listing.entry.blobs() {
            let row = self.rows.entry(blob.digest).or_insert_with(|| {
                let id = self.next_id;
                self.next_id += 1;
                self.blobs.insert(id, blob);
                self.bytes += blob.size;
                changes.added.push(blob.digest);
                Row { id, references: 0 }
            });
            row.references += 1;
            let id = row.id;
            if !self.is_of(id, team) {
                *self.team_bytes.entry(team).or_default() += blob.size;
            }
            self.entries.insert((id, team, listing.entry.uid), cost);
            if listing.pinned {
                self.pins.add(blob);
            }
        }
    }

    pub(super) fn drop_references(&mut self, listing: &Listing, changes: &mut BlobChanges) {
        let team = listing.entry.key.team();
        for blob in listing.entry.blobs() {
            if listing.pinned {
                self.pins.subtract(blob);
            }
            let row = self.rows.get_mut(&blob.digest).expect("every blob of an entry has a row");
            row.references -= 1;
            let Row { id, references } = *row;
            if self.entries.remove(&(id, team, listing.entry.uid)).is_some()
                && !self.is_of(id, team)
            {
                match self.bytes_of(team).saturating_sub(blob.size) {
                    0 => self.team_bytes.remove(&team),
                    left => self.team_bytes.insert(team, left),
                };
            }
            if references == 0 {
                changes.dropped.push((blob.digest, id));
                self.bytes -= self.blobs.remove(&id).map_or(0, |blob| blob.size);
                self.rows.remove(&blob.digest);
            }
        }
    }

    pub(super) fn set_pinned(&mut self, listing: &Listing, pinned: bool) {
        for blob in listing.entry.blobs().filter(|_| listing.pinned != pinned) {
            if pinned { self.pins.add(blob) } else { self.pins.subtract(blob) }
        }
    }

    pub(super) fn save(&self) -> (Vec<(BlobId, Blob)>, BlobId) {
        (self.iter().collect(), self.next_id)
    }

    /// The table with no references yet. Inserting the catalog's entries adds those.
    pub(super) fn restore(blobs: Vec<(BlobId, Blob)>, next_id: BlobId) -> BlobTable {
        let rows = blobs.iter().map(|&(id, blob)| (blob.digest, Row { id, references: 0 }));
        BlobTable {
            rows: rows.collect(),
            bytes: blobs.iter().map(|(_, blob)| blob.size).sum(),
            blobs: blobs.into_iter().collect(),
            entries: BTreeMap::new(),
            team_bytes: BTreeMap::new(),
            pins: Tally::default(),
            next_id,
        }
    }
}

fn compile_seconds(entry: &Entry) -> f32 {
    match entry.notes.get(notes::COMPILE_SECONDS) {
        Some(_) => entry.compile_time().as_secs_f32().max(LEAST_COMPILE_SECONDS),
        None => USUAL_COMPILE_SECONDS,
    }
}
