//! Keeps the store, the catalog and the leader in step: reports holdings, sweeps, evicts, scrubs.

use std::collections::HashSet;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use bytesize::ByteSize;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tpucache_core::catalog::Catalog;
use tpucache_core::eviction::Worth;
use tpucache_core::uplink::Up;
use tpucache_core::{Blob, Digest, Slots};

use crate::node::{Node, blocking};

const SCRUB_EVERY: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Keeper {
    /// Stored blobs that no entry may refer to any more.
    orphans: Mutex<HashSet<Digest>>,
    /// The blobs that the leader says another node keeps.
    spare: Mutex<Slots>,
    /// So that two puts do not each evict for both.
    tidying: Mutex<()>,
    wake: Notify,
    pub evicted_bytes: AtomicU64,
}

impl Keeper {
    pub fn set_spare(&self, slots: Slots) {
        *self.spare.lock() = slots;
    }

    /// Has these blobs deleted if the catalog turns out not to know them.
    pub fn suspect(&self, digests: impl IntoIterator<Item = Digest>) {
        let digests: Vec<Digest> = digests.into_iter().collect();
        if !digests.is_empty() {
            self.orphans.lock().extend(digests);
            self.wake.notify_one();
        }
    }
}

impl Node {
    /// Which of these blobs the node holds and which it does not, as the leader is told it.
    pub fn holdings(
        &self,
        catalog: &Catalog,
        digests: impl IntoIterator<Item = Digest>,
    ) -> Option<Up> {
        let (mut gained, mut lost) = (Slots::new(), Slots::new());
        for slot in digests.into_iter().filter_map(|digest| catalog.blobs().slot(digest)) {
            if let Some(held) = catalog.blobs().blob(slot).and_then(|blob| self.store.holds(blob)) {
                if held { &mut gained } else { &mut lost }.insert(slot);
            }
        }
        (!gained.is_empty() || !lost.is_empty()).then_some(Up::Holdings { gained, lost })
    }

    /// Tells the leader what has come and gone, ahead of whatever the caller asks next.
    pub fn report_holdings(&self) {
        let catalog = self.replica.read();
        self.uplink.tell(|| {
            let changes = self.store.take_changes();
            // Its put may have broken off, or its entry been removed while it was on the way.
            let unknown = changes.iter().filter(|&&digest| catalog.blobs().slot(digest).is_none());
            self.keeper.suspect(unknown.copied().filter(|&digest| self.store.contains(digest)));
            self.holdings(&catalog, changes)
        });
    }

    /// Deletes orphans, and then evicts until the store is within its capacity. Blocks.
    pub fn tidy(&self) {
        let _alone = self.keeper.tidying.lock();
        // A replica that is behind lacks entries, so only one that follows a leader can judge.
        if self.uplink.leader().is_some() {
            let orphans = std::mem::take(&mut *self.keeper.orphans.lock());
            orphans.into_iter().for_each(|digest| self.remove_if_orphan(digest));
        }
        self.evict(self.victims(self.store.excess()));
    }

    /// Whether [`tidy`](Self::tidy) has nothing to delete, now or under way.
    pub fn is_tidy(&self) -> bool {
        let Keeper { orphans, tidying, .. } = &self.keeper;
        self.store.excess() == 0 && orphans.lock().is_empty() && !tidying.is_locked()
    }

    /// Sees to it that the disk can take so many bytes. It evicts only if that is enough. Blocks.
    pub fn make_room(&self, size: u64) -> io::Result<()> {
        if self.store.disk()?.shortage(size) == 0 {
            return Ok(());
        }
        let _alone = self.keeper.tidying.lock();
        let disk = self.store.disk()?;
        let victims = self.victims(disk.shortage(size));
        if victims.iter().map(|blob| blob.size).sum::<u64>() < disk.shortage(size) {
            let [free, needed] = [disk.free, disk.free + disk.shortage(size)].map(ByteSize);
            let why = format!("it has {free} free and needs {needed}, with the log's reserve");
            return Err(io::Error::new(io::ErrorKind::StorageFull, why));
        }
        self.evict(victims);
        Ok(())
    }

    /// The bytes of the capacity that pinned blobs take, besides these.
    pub fn pinned_bytes(&self, except: impl Fn(Digest) -> bool) -> u64 {
        let catalog = self.replica.read();
        let pinned = catalog.blobs().pinned().filter(|blob| !except(blob.digest));
        pinned.filter(|blob| self.store.contains(blob.digest)).map(|blob| blob.size).sum()
    }

    /// The bytes that the store can take without evicting.
    pub fn room(&self) -> u64 {
        self.store.usage().room.min(self.store.disk().map_or(0, |disk| disk.for_blobs()))
    }

    fn victims(&self, bytes: u64) -> Vec<Blob> {
        let (catalog, spare) = (self.replica.read(), self.keeper.spare.lock());
        self.store.victims(bytes, |blob| Worth::of(blob, &catalog, &spare))
    }

    fn evict(&self, victims: Vec<Blob>) {
        let gone = victims.iter().filter(|it| self.store.remove_unless_held(it.digest).is_some());
        self.keeper.evicted_bytes.fetch_add(gone.map(|blob| blob.size).sum(), Ordering::Relaxed);
        self.report_holdings();
    }

    /// Blocks.
    pub fn remove_if_orphan(&self, digest: Digest) {
        // A put holds its blobs until the replica has its entry, so both are checked under one lock.
        let catalog = self.replica.read();
        let file =
            catalog.blobs().slot(digest).is_none().then(|| self.store.remove_unless_held(digest));
        drop(catalog);
        drop(file);
    }
}

pub async fn keep(node: Arc<Node>) {
    let mut scrub =
        tokio::time::interval_at(tokio::time::Instant::now() + SCRUB_EVERY, SCRUB_EVERY);
    scrub.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    loop {
        let keeper = node.clone();
        tokio::select! {
            () = node.store.changed() => node.report_holdings(),
            () = node.keeper.wake.notified() => blocking(move || keeper.tidy()).await,
            _ = scrub.tick() => drop(tokio::task::spawn_blocking(move || keeper.store.scrub())),
        }
    }
}
