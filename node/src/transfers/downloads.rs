//! The downloads that are under way: one for each blob, however many want it.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, timeout};
use tpucache_core::chunks::chunk_count;
use tpucache_core::eviction::Role;
use tpucache_core::pace::Wait;
use tpucache_core::uplink::Up;
use tpucache_core::{Blob, Digest, Error, Member, Result};

use super::download::{self, Bandwidth, Sources};
use super::guesses::Guesses;
use super::intake::Cause;
use super::precedence::Asked;
use super::progress::Progress;
use super::to_bucket;
use super::upload::Reader;
use crate::bucket::Bucket;
use crate::peers::Link;
use crate::seams::threads::blocking;
use crate::store::BlobFile;
use crate::tasks::{Tasks, until};

const JUDGE_EVERY: Duration = Duration::from_millis(100);
const CATCH_UP_WITHIN: Duration = Duration::from_secs(10);
const PROBE_AFTER: Duration = Duration::from_millis(500);
const PROBE_AT_LEAST_EVERY: Duration = Duration::from_secs(2);

pub struct Transfers {
    pub(super) from: Sources,
    tasks: Tasks,
    bandwidth: Bandwidth,
    under_way: Mutex<HashMap<Digest, (watch::Sender<Progress>, Asked)>>,
    guesses: Guesses,
}

impl Transfers {
    pub fn new(from: Sources, tasks: Tasks) -> Transfers {
        let (bandwidth, under_way, guesses) = Default::default();
        Transfers { from, tasks, bandwidth, under_way, guesses }
    }

    pub fn received_bytes(&self) -> u64 {
        self.bandwidth.received.load(Ordering::Relaxed)
    }

    /// A blob from the store, or else from a peer or the bucket.
    pub async fn fetch(self: &Arc<Self>, blob: Blob) -> Result<Option<BlobFile>> {
        until(&self.download(blob, Cause::Worker), Progress::for_workers).await
    }

    /// Begins a fetch that a worker is about to wait for.
    pub fn start(self: &Arc<Self>, blob: Blob) {
        self.download(blob, Cause::Worker);
    }

    /// Fetches these in order, when the link is idle and they are worth their room.
    pub fn guess(&self, blobs: impl IntoIterator<Item = Blob>) {
        let store = &self.from.inventory.store;
        let lacking = Vec::from_iter(blobs.into_iter().filter(|it| !store.contains(it.digest)));
        self.guesses.add(lacking.into_iter());
    }

    pub async fn follow_guesses(self: Arc<Self>) {
        loop {
            let ((blob, room), this) = (self.guesses.next().await, self.clone());
            self.tasks.spawn(async move {
                let Sources { evictor, inventory, uplink, .. } = &this.from;
                let is_of_use = uplink.has_leader() && !inventory.store.contains(blob.digest);
                if let Some(_accepted) =
                    is_of_use.then(|| evictor.accept_now(blob, Role::Spare, false)).flatten()
                {
                    let download = this.download(blob, Cause::Guess);
                    drop((until(&download, Progress::for_workers).await, room));
                }
            });
        }
    }

    /// [`fetch`](Self::fetch), for as long as that is likely to beat a compile.
    pub async fn fetch_unless_slow(
        self: &Arc<Self>,
        blob: Blob,
        wait: &Wait,
    ) -> Result<Option<BlobFile>> {
        let (download, started) = (self.download(blob, Cause::Worker), Instant::now());
        let at_first = download.borrow().chunks();
        let mut fetched = std::pin::pin!(until(&download, Progress::for_workers));
        loop {
            if let Ok(outcome) = timeout(JUDGE_EVERY, &mut fetched).await {
                return outcome;
            }
            let done = download.borrow().chunks().max(at_first);
            if !wait.goes_on(started.elapsed(), done - at_first, done, chunk_count(blob.size)) {
                return Err(too_slow());
            }
        }
    }

    /// A good copy of a blob in which a reader has met an error, from wherever there is one.
    pub async fn mended(self: &Arc<Self>, blob: Blob) -> Result<BlobFile> {
        let file = match self.from.inventory.store.checked_again(blob.digest).await {
            None => self.fetch(blob).await?,
            intact => intact,
        };
        file.ok_or_else(|| {
            Error::unavailable("the program is damaged, and no good copy is in reach")
        })
    }

    /// Starts the copy that the leader asked for when its catalog was at `index`.
    pub fn copy(self: &Arc<Self>, index: u64, blob: Blob, role: Role, repair: bool) {
        self.tasks.spawn(self.clone().copy_and_report(index, blob, role, repair));
    }

    /// Sends a blob to a peer, and then whatever else it asks for.
    pub async fn serve(
        &self,
        blob: Blob,
        from_chunk: usize,
        paced: bool,
        link: Link,
    ) -> anyhow::Result<()> {
        let (mut reader, mut wish) = (Reader::new(link, paced), Some((blob, from_chunk)));
        while let Some((blob, from_chunk)) = wish {
            let download = self.under_way.lock().get(&blob.digest).map(|it| it.0.clone());
            let own = (&*self.from.inventory, &*self.from.replica);
            reader.send(own, download, blob, from_chunk).await?;
            wish = reader.next_wish().await;
        }
        Ok(())
    }

    /// Uploads a blob to the bucket from this node, which fetches it first if it has to. Returns
    /// whether any node had it.
    pub async fn upload(
        self: &Arc<Self>,
        bucket: &Bucket,
        blob: Blob,
        on_sent: impl FnMut(u64),
    ) -> anyhow::Result<bool> {
        let download = self.download(blob, Cause::Copy(Role::Spare));
        let Some(file) = until(&download, Progress::for_workers).await? else { return Ok(false) };
        to_bucket::upload((&self.from.inventory.store, bucket), file, on_sent).await?;
        Ok(true)
    }

    /// Has another node upload a blob. `on_sent` returns whether to go on waiting for it.
    pub async fn upload_from(
        &self,
        holder: &Member,
        blob: Blob,
        on_sent: impl FnMut(u64) -> bool,
    ) -> io::Result<()> {
        to_bucket::upload_from(&self.from.peers, holder, blob, on_sent).await
    }

    pub async fn upload_for_leader(&self, blob: Blob, link: Link) -> io::Result<()> {
        to_bucket::upload_for_leader(&self.from, blob, link).await
    }

    /// Gets the bucket's credentials before a job needs them, and tells the leader whenever this
    /// node's trouble with it has passed.
    pub async fn keep_bucket_readable(self: Arc<Self>) {
        let Some(bucket) = &self.from.bucket else { return };
        loop {
            let mut pause = PROBE_AFTER;
            while bucket.probe().await.is_err() {
                tokio::time::sleep(pause).await;
                pause = PROBE_AT_LEAST_EVERY.min(2 * pause);
            }
            self.from.uplink.tell(|| Some(Up::BucketReadable));
            bucket.doubted.notified().await;
            tokio::time::sleep(PROBE_AFTER).await;
        }
    }

    async fn copy_and_report(self: Arc<Self>, index: u64, blob: Blob, role: Role, repair: bool) {
        let Sources { uplink, replica, inventory, evictor, .. } = &self.from;
        let caught_up = timeout(CATCH_UP_WITHIN, replica.reach(index)).await.is_ok();
        if caught_up && let Some(_accepted) = evictor.accept(blob, role, repair).await {
            let download = self.download(blob, Cause::Copy(role));
            if let Err(error) = until(&download, Progress::outcome).await {
                tracing::warn!(digest = %blob.digest, "cannot make a second copy: {error}");
            }
        }
        evictor.tell_prices();
        // A put of the same bytes may have brought them, and still be syncing.
        let unsynced = inventory.store.unsynced([blob.digest]);
        if !unsynced.is_empty() {
            drop(blocking(|| unsynced.sync()).await);
        }
        let catalog = replica.read();
        uplink.tell(|| {
            let is_held = inventory.store.holds(blob) == Some(true);
            let held = is_held.then(|| inventory.holdings(&catalog, [blob.digest])).flatten();
            held.or(Some(Up::CopyFailed(blob.digest)))
        });
    }

    pub(super) fn download(self: &Arc<Self>, blob: Blob, cause: Cause) -> watch::Sender<Progress> {
        let start = || {
            let (this, state) =
                (self.clone(), (watch::Sender::new(Progress::Starting), Asked::new()));
            let own = state.clone();
            self.tasks.spawn(async move {
                let outcome = match this.from.inventory.store.checked(blob.digest).await {
                    Some(file) => Ok(Some(file)),
                    None => download::run(&this.from, &this.bandwidth, blob, cause, &own).await,
                };
                this.under_way.lock().remove(&blob.digest);
                own.0.send_replace(Progress::Ended(outcome));
            });
            state
        };
        let (progress, asked) =
            self.under_way.lock().entry(blob.digest).or_insert_with(start).clone();
        if cause != Cause::Guess {
            asked.cancel();
        }
        progress
    }
}

pub fn too_slow() -> Error {
    Error::unavailable("fetching the program would take longer than compiling it")
}
