//! Requests to the bucket, each with a bound on its time.

use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use futures::stream::BoxStream;
use futures::{StreamExt, stream};
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::{Notify, Semaphore};
use url::Url;

use super::location::BucketUrl;
use super::meter::Meter;
use crate::seams::clock::within;
use crate::seams::disk::if_present;

/// For a request that moves a few megabytes at most.
const ANSWER_WITHIN: Duration = Duration::from_secs(30);
/// Requests for small objects that one task has under way.
pub const AT_ONCE: usize = 16;
const LARGE_UPLOADS_AT_ONCE: usize = 2;

pub struct Bucket {
    url: Url,
    pub is_read_only: bool,
    pub(super) store: Arc<dyn ObjectStore>,
    pub(super) threads: Threads,
    pub(super) large_uploads: Semaphore,
    /// Whether a probe has got through, and so has left the credentials at hand.
    pub(super) has_answered: AtomicBool,
    /// Notified when a read has failed.
    pub doubted: Notify,
    pub meter: Meter,
}

impl Bucket {
    /// Sends nothing: a node starts whether or not its bucket answers.
    pub fn new(url: BucketUrl, store: Arc<dyn ObjectStore>, is_read_only: bool) -> Bucket {
        Bucket {
            is_read_only,
            threads: Threads(url.folder().map(|_| FOLDER_THREADS.handle().clone())),
            url: url.0,
            store,
            large_uploads: Semaphore::new(LARGE_UPLOADS_AT_ONCE),
            has_answered: AtomicBool::new(false),
            doubted: Notify::new(),
            meter: Meter::default(),
        }
    }

    pub fn url(&self) -> &str {
        self.url.as_str()
    }

    /// In no order.
    pub fn list(&self, folder: &str) -> BoxStream<'static, io::Result<ObjectMeta>> {
        let start = (self.store.list(Some(&folder.into())), self.threads.clone());
        stream::try_unfold(start, async |(mut listing, threads)| {
            let next = threads.within(ANSWER_WITHIN, async { listing.next().await.transpose() });
            Ok(next.await?.map(|object| (object, (listing, threads))))
        })
        .boxed()
    }

    pub async fn delete(&self, path: &Path) -> io::Result<()> {
        self.check_writable()?;
        if_present(self.request(self.store.delete(path)).await).map(drop)
    }

    /// A node that only reads may have a leader that writes, and that asks it to upload.
    pub(super) fn check_writable(&self) -> io::Result<()> {
        match self.is_read_only {
            true => Err(io::Error::other("this node has --object-store-read-only")),
            false => Ok(()),
        }
    }

    pub(super) async fn has(&self, path: &Path) -> io::Result<bool> {
        Ok(if_present(self.request(self.store.head(path)).await)?.is_some())
    }

    pub(super) async fn request<T>(
        &self,
        call: impl Future<Output = object_store::Result<T>>,
    ) -> io::Result<T> {
        self.threads.within(ANSWER_WITHIN, call).await
    }
}

/// Whether the store has asked for a pause, as GCS does for a second write to a name within a second.
/// The client keeps the status only in its message.
pub fn is_throttled(error: &anyhow::Error) -> bool {
    format!("{error:#}").contains("429 Too Many Requests")
}

/// A folder that hangs keeps each thread that touches it, so it gets none of the node's own.
static FOLDER_THREADS: LazyLock<Runtime> = LazyLock::new(|| {
    let built =
        Builder::new_multi_thread().worker_threads(1).max_blocking_threads(4 * AT_ONCE).build();
    built.expect("a starting node can make one thread")
});

/// Where the store's calls do what blocks, if not in the node's runtime.
#[derive(Clone)]
pub(super) struct Threads(Option<Handle>);

impl Threads {
    pub async fn within<T, E: Into<io::Error>>(
        &self,
        limit: Duration,
        call: impl Future<Output = Result<T, E>>,
    ) -> io::Result<T> {
        let mut call = std::pin::pin!(call);
        let called = std::future::poll_fn(|cx| self.run(|| call.as_mut().poll(cx)));
        within(limit, async { called.await.map_err(Into::into) }).await
    }

    pub fn run<T>(&self, poll: impl FnOnce() -> T) -> T {
        let _context = self.0.as_ref().map(Handle::enter);
        poll()
    }
}
