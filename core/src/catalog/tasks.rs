//! What a chore comes to in the bucket, and when it is safe to do.

use std::collections::HashSet;

use super::{Catalog, Chore, Listing};
use crate::{Blob, Digest, Key};

pub enum Task {
    Upload(Blob),
    Write(Key, Listing),
    DeleteRecord(Key),
    DeleteBlob(Digest),
}

impl Task {
    pub const STAGES: usize = 3;

    /// For a blob's chore or a record's: whatever makes the object match the catalog.
    pub fn of(chore: &Chore, catalog: &Catalog) -> Option<Task> {
        match chore {
            Chore::Blob(digest) => {
                let blob = catalog.blobs.slot(*digest).and_then(|slot| catalog.blobs.blob(slot));
                Some(blob.map_or(Task::DeleteBlob(*digest), Task::Upload))
            }
            Chore::Record(name) => Some(match catalog.entries.named(name) {
                Some(listing) => Task::Write(name.clone(), listing.clone()),
                None => Task::DeleteRecord(name.clone()),
            }),
            _ => None,
        }
    }

    /// Tasks are done stage by stage, so that no record names a blob that is not there.
    pub fn stage(&self) -> usize {
        match self {
            Task::Upload(_) => 0,
            Task::Write(..) | Task::DeleteRecord(_) => 1,
            Task::DeleteBlob(_) => 2,
        }
    }

    /// `uploaded` are the blobs that the bucket has, though the catalog does not say so yet.
    pub fn is_ready(&self, catalog: &Catalog, uploaded: &HashSet<Digest>) -> bool {
        let Catalog { backlog, blobs, .. } = catalog;
        let there = |blob: Blob| uploaded.contains(&blob.digest) || backlog.is_saved(blob.digest);
        match self {
            // A record under the key's other name may not have been read yet, and the chore is
            // all that keeps it from being restored.
            Task::Write(name, _) | Task::DeleteRecord(name)
                if !name.is_plain() && backlog.has(&Chore::Survey(None)) =>
            {
                false
            }
            Task::Write(_, listing) => listing.entry.blobs().all(there),
            // A record that has not been read yet may name the blob too.
            Task::DeleteBlob(digest) => {
                backlog.surveys().next().is_none() && blobs.slot(*digest).is_none()
            }
            Task::Upload(_) | Task::DeleteRecord(_) => true,
        }
    }
}
