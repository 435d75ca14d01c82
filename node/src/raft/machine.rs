//! Raft's state machine: the replica in memory, made durable by snapshots and the log.

use std::io;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use futures::{Stream, TryStreamExt};
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::{EntryPayload, LogIdOptionExt, RaftSnapshotBuilder};
use tpucache_core::catalog::{BlobChanges, Catalog, Change, Image, Outcome};

use super::log::Log;
use super::snapshot::{Snapshots, decode_catalog};
use super::types::{LogEntry, LogId, Membership, Snapshot, SnapshotMeta, Types};
use crate::replica::Replica;
use crate::seams::disk::Disk;
use crate::seams::threads::blocking;

/// The log is compacted after this many changes, once they weigh a fair share of the catalog,
/// and in any case before it takes too much memory.
const COMPACT_AFTER_CHANGES: u64 = 2000;
const COMPACT_AFTER_BYTES: u64 = 16 << 20;

/// Is told of each change under the replica's write lock, so that no reader is ahead of it.
pub trait Observer: Send + Sync {
    fn applied(
        &self,
        catalog: &Catalog,
        index: u64,
        change: &Change,
        outcome: Outcome,
        blob_changes: &BlobChanges,
    );
    fn replaced(&self, catalog: &Catalog);
}

pub(super) struct Unobserved;

impl Observer for Unobserved {
    fn applied(&self, _: &Catalog, _: u64, _: &Change, _: Outcome, _: &BlobChanges) {}
    fn replaced(&self, _: &Catalog) {}
}

pub struct Machine {
    replica: Arc<Replica>,
    observer: Arc<dyn Observer>,
    snapshots: Arc<Snapshots>,
    position: SnapshotMeta,
    /// Since the last snapshot.
    changes: u64,
    bytes: u64,
}

impl Machine {
    /// Blocks.
    pub(super) fn open(
        disk: &Disk,
        folder: &Path,
        log: &Log,
        replica: Arc<Replica>,
        observer: Arc<dyn Observer>,
    ) -> io::Result<Machine> {
        // The log is replayed out of sight, so that a replica which is serving never goes back.
        let mut machine = Machine {
            replica: Arc::default(),
            observer: Arc::new(Unobserved),
            snapshots: Arc::new(Snapshots::new(disk, folder)),
            position: SnapshotMeta::default(),
            changes: 0,
            bytes: 0,
        };
        let Some(Snapshot { meta, snapshot }) = machine.snapshots.load()? else {
            replica.advance(None, |_| ());
            return Ok(Machine { replica, observer, ..machine });
        };
        let tail = log.committed_from(meta.last_log_id.next_index());
        machine.replace(meta, decode_catalog(&snapshot)?);
        tail.into_iter().for_each(|entry| machine.apply_one(entry));
        let catalog = machine.replica.advance(None, std::mem::take);
        let machine = Machine { replica, observer, ..machine };
        machine.publish(catalog);
        Ok(machine)
    }

    fn replace(&mut self, position: SnapshotMeta, new: Catalog) {
        (self.position, self.changes, self.bytes) = (position, 0, 0);
        self.publish(new);
    }

    fn publish(&self, new: Catalog) {
        let _old = self.replica.advance(self.position.last_log_id.index(), |catalog| {
            self.observer.replaced(&new);
            std::mem::replace(catalog, new)
        });
    }

    fn apply_one(&mut self, entry: LogEntry) {
        let id = entry.log_id;
        self.replica.advance(Some(id.index), |catalog| match entry.payload {
            EntryPayload::Blank => {}
            EntryPayload::Membership(voters) => {
                self.position.last_membership = Membership::new(Some(id), voters)
            }
            EntryPayload::Normal(change) => {
                let mut blob_changes = BlobChanges::default();
                let outcome = catalog.apply(&change, &mut blob_changes);
                self.observer.applied(catalog, id.index, &change, outcome, &blob_changes);
                self.bytes += change.weight();
            }
        });
        self.position.last_log_id = Some(id);
        self.changes += 1;
    }
}

impl RaftStateMachine<Types> for Machine {
    type SnapshotData = Bytes;
    type SnapshotBuilder = Builder;

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, Membership)> {
        Ok((self.position.last_log_id, self.position.last_membership.clone()))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        while let Some((entry, responder)) = entries.try_next().await? {
            self.apply_one(entry);
            responder.into_iter().for_each(|responder| responder.send(()));
        }
        Ok(())
    }

    async fn try_create_snapshot_builder(&mut self, force: bool) -> Option<Builder> {
        let worthwhile =
            self.changes >= COMPACT_AFTER_CHANGES && self.bytes >= self.replica.read().weight() / 4;
        if force || worthwhile || self.bytes >= COMPACT_AFTER_BYTES {
            return Some(self.get_snapshot_builder().await);
        }
        None
    }

    async fn get_snapshot_builder(&mut self) -> Builder {
        (self.changes, self.bytes) = (0, 0);
        let image = Arc::new(Image::from(&*self.replica.read()));
        Builder { snapshots: self.snapshots.clone(), position: self.position.clone(), image }
    }

    async fn install_snapshot(&mut self, meta: &SnapshotMeta, bytes: Bytes) -> io::Result<()> {
        let (snapshots, snapshot) =
            (self.snapshots.clone(), Snapshot { meta: meta.clone(), snapshot: bytes });
        let catalog = blocking(move || {
            let catalog = decode_catalog(&snapshot.snapshot)?;
            snapshots.save(&snapshot).map(|()| catalog)
        });
        self.replace(meta.clone(), catalog.await?);
        Ok(())
    }

    /// A file that has been damaged under a running node is made anew from the replica.
    async fn get_current_snapshot(&mut self) -> io::Result<Option<Snapshot>> {
        let snapshots = self.snapshots.clone();
        match blocking(move || snapshots.load()).await {
            Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                tracing::warn!("making a new snapshot: {error}");
                self.get_snapshot_builder().await.build_snapshot().await.map(Some)
            }
            loaded => loaded,
        }
    }
}

#[derive(Clone)]
pub struct Builder {
    snapshots: Arc<Snapshots>,
    position: SnapshotMeta,
    image: Arc<Image>,
}

impl RaftSnapshotBuilder<Types> for Builder {
    type SnapshotData = Bytes;

    async fn build_snapshot(&mut self) -> io::Result<Snapshot> {
        let Builder { snapshots, position, image } = self.clone();
        blocking(move || snapshots.build(position, &image)).await
    }
}
