//! Keeps the store, the catalog and the leader in step: reports holdings, sweeps and scrubs.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, MissedTickBehavior};
use tpucache_core::catalog::Catalog;
use tpucache_core::uplink::Up;
use tpucache_core::{BlobIds, Digest};

use crate::replica::Replica;
use crate::seams::threads::{blocking, in_background};
use crate::store::Store;
use crate::uplink::Uplink;

const SCRUB_EVERY: Duration = Duration::from_secs(60);

pub struct Inventory {
    pub store: Arc<Store>,
    replica: Arc<Replica>,
    uplink: Arc<Uplink>,
    /// Stored blobs that no entry may refer to any more.
    orphans: Mutex<HashSet<Digest>>,
    /// So that a sweep does not return while another is still deleting.
    sweeping: Mutex<()>,
    wake: Notify,
}

impl Inventory {
    pub fn new(store: Arc<Store>, replica: Arc<Replica>, uplink: Arc<Uplink>) -> Inventory {
        Inventory {
            store,
            replica,
            uplink,
            orphans: Mutex::default(),
            sweeping: Mutex::default(),
            wake: Notify::new(),
        }
    }

    pub async fn run(self: Arc<Self>) {
        let mut scrub = tokio::time::interval_at(Instant::now() + SCRUB_EVERY, SCRUB_EVERY);
        scrub.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let this = self.clone();
            tokio::select! {
                () = self.store.changed() => self.report_changes(),
                () = self.wake.notified() => blocking(move || this.sweep()).await,
                _ = scrub.tick() => in_background(move || this.store.scrub()),
            }
        }
    }

    /// Has those of these blobs deleted that the store has, and the catalog turns out not to know.
    pub fn suspect(&self, digests: impl IntoIterator<Item = Digest>) {
        let stored = Vec::from_iter(digests.into_iter().filter(|&it| self.store.contains(it)));
        if !stored.is_empty() {
            self.orphans.lock().extend(stored);
            self.wake.notify_one();
        }
    }

    /// Which of these blobs the node holds and which it does not, as the leader is told it.
    pub fn holdings(
        &self,
        catalog: &Catalog,
        digests: impl IntoIterator<Item = Digest>,
    ) -> Option<Up> {
        let (mut gained, mut lost) = (BlobIds::new(), BlobIds::new());
        for id in digests.into_iter().filter_map(|digest| catalog.blobs().id_of(digest)) {
            if let Some(held) = catalog.blobs().blob(id).and_then(|blob| self.store.holds(blob)) {
                if held { &mut gained } else { &mut lost }.insert(id);
            }
        }
        (!gained.is_empty() || !lost.is_empty()).then_some(Up::Holdings { gained, lost })
    }

    /// Tells the leader which of these blobs the node holds.
    pub fn report(&self, catalog: &Catalog, digests: impl IntoIterator<Item = Digest>) {
        self.uplink.tell(|| self.holdings(catalog, digests));
    }

    /// Tells the leader what has come and gone, ahead of whatever the caller asks next.
    pub fn report_changes(&self) {
        let catalog = self.replica.read();
        self.uplink.tell(|| {
            let changes = self.store.take_changes();
            // A blob's put may have broken off, or its entry been removed while it was on the way.
            self.suspect(changes.iter().copied().filter(|&it| catalog.blobs().id_of(it).is_none()));
            self.holdings(&catalog, changes)
        });
    }

    /// Deletes the orphans. Blocks.
    pub fn sweep(&self) {
        let _alone = self.sweeping.lock();
        // A replica that is behind lacks entries, so only one that follows a leader can judge.
        if self.uplink.has_leader() {
            let orphans = std::mem::take(&mut *self.orphans.lock());
            orphans.into_iter().for_each(|digest| self.remove_if_orphan(digest));
        }
    }

    /// Whether [`sweep`](Self::sweep) has nothing to delete, now or under way.
    pub fn is_swept(&self) -> bool {
        self.orphans.lock().is_empty() && !self.sweeping.is_locked()
    }

    /// The bytes of the capacity that pinned blobs take, besides these.
    pub fn pinned_bytes(&self, except: impl Fn(Digest) -> bool) -> u64 {
        let catalog = self.replica.read();
        let pinned = catalog.blobs().pinned().filter(|blob| !except(blob.digest));
        pinned.filter(|blob| self.store.contains(blob.digest)).map(|blob| blob.size).sum()
    }

    /// The bytes that the store can take without evicting.
    pub fn room(&self) -> u64 {
        self.store.usage().room.min(self.store.disk_room().map_or(0, |disk| disk.for_blobs()))
    }

    /// Blocks.
    pub fn remove_if_orphan(&self, digest: Digest) {
        // A put holds its blobs until the replica has its entry, so both are checked under one lock.
        let catalog = self.replica.read();
        let is_orphan = catalog.blobs().id_of(digest).is_none();
        let file = is_orphan.then(|| self.store.remove_unless_held(digest));
        drop(catalog);
        drop(file);
    }
}
