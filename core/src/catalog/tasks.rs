//! What a chore comes to in the bucket, and when it is safe to do.

use std::collections::HashSet;
use std::sync::Arc;

use super::backlog::Chore;
use super::blocks::Block;
use super::entries::Listing;
use super::removals::RemovalCause;
use super::state::Catalog;
use crate::jobs::{LATEST_RUNS, Run};
use crate::{Blob, Digest, InTeam, Key};

pub enum Task {
    Upload(Blob),
    Write(Key, Listing),
    /// A write that must not undo another cluster's removal.
    Repair(Key, Listing),
    MarkUse(Key),
    /// If the entry was `removed`, other clusters are told, so that they do not write it again as
    /// lost.
    DeleteRecord {
        name: Key,
        removed: bool,
    },
    DeleteBlob(Digest),
    WriteBlock(Arc<Block>),
    DeleteBlock(InTeam<Digest>),
    WriteJob(InTeam<String>, Vec<Arc<Run>>),
    /// Another chore covers this one, or it cannot be done.
    Nothing,
}

impl Task {
    pub const STAGES: usize = 3;

    /// For the chores of blobs and entries: whatever makes the object match the catalog.
    pub fn of(chore: &Chore, catalog: &Catalog) -> Option<Task> {
        match chore {
            Chore::Blob(digest) => {
                let blob = catalog.blobs.id_of(*digest).and_then(|id| catalog.blobs.blob(id));
                Some(match blob {
                    Some(blob) => Task::Upload(blob),
                    // Any of the unread records may name it, and it is not worth reading them all.
                    None if catalog.backlog.is_unread() => Task::Nothing,
                    None => Task::DeleteBlob(*digest),
                })
            }
            Chore::Record(name) => Some(match catalog.entries.named(name) {
                Some(listing) => Task::Write(name.clone(), listing.clone()),
                None => {
                    let cause = catalog.removals.of(name).map(|(_, cause)| cause);
                    let lapsed = matches!(
                        cause,
                        Some(
                            RemovalCause::Expired | RemovalCause::Unheld | RemovalCause::CrowdedOut
                        )
                    );
                    Task::DeleteRecord { name: name.clone(), removed: !lapsed }
                }
            }),
            Chore::Repair(name) => Some(match catalog.entries.named(name) {
                Some(listing) if !catalog.backlog.has(&Chore::Record(name.clone())) => {
                    Task::Repair(name.clone(), listing.clone())
                }
                _ => Task::Nothing,
            }),
            Chore::Use(name) => Some(Task::MarkUse(name.clone())),
            Chore::Block(id) => Some(match catalog.blocks.get(*id) {
                Some(block) => Task::WriteBlock(block.clone()),
                None => Task::DeleteBlock(*id),
            }),
            Chore::Job(name) => Some(match catalog.jobs().get(name.team, &name.name) {
                Some(job) => {
                    Task::WriteJob(name.clone(), job.runs().take(LATEST_RUNS).cloned().collect())
                }
                None => Task::Nothing,
            }),
            _ => None,
        }
    }

    /// Tasks are done stage by stage, so that no record names a blob that is not there.
    pub fn stage(&self) -> usize {
        match self {
            Task::Upload(_) | Task::MarkUse(_) | Task::Nothing => 0,
            Task::WriteBlock(_) | Task::DeleteBlock(_) | Task::WriteJob(..) => 0,
            Task::Write(..) | Task::Repair(..) | Task::DeleteRecord { .. } => 1,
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
            Task::Write(name, _) | Task::DeleteRecord { name, .. }
                if !name.is_plain() && backlog.has(&Chore::Scan(None)) =>
            {
                false
            }
            Task::Write(_, listing) | Task::Repair(_, listing) => listing.entry.blobs().all(there),
            // A record that has not been read yet may name the blob too.
            Task::DeleteBlob(digest) => {
                backlog.scans().next().is_none() && blobs.id_of(*digest).is_none()
            }
            Task::Upload(_) | Task::MarkUse(_) | Task::DeleteRecord { .. } | Task::Nothing => true,
            Task::WriteBlock(_) | Task::DeleteBlock(_) | Task::WriteJob(..) => true,
        }
    }
}
