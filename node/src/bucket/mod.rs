//! The object store behind the cluster, *the bucket* for short.
//!
//! The leader keeps it in step with the catalog. Any node may be told to read a blob from it.

mod blobs;
mod clerk;
mod fingerprints;
mod follow;
mod location;
mod records;
mod restore;
mod sealed;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::stream::BoxStream;
use futures::{StreamExt, stream};
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};
use tokio::sync::Semaphore;
use url::Url;

pub use self::blobs::is_damage;
pub use self::clerk::keep_in_step;
pub use self::location::BucketUrl;
use crate::data_dir::if_present;
use crate::peer::within;

/// For a request that moves a few megabytes at most.
const ANSWER_WITHIN: Duration = Duration::from_secs(30);
/// Requests for small objects that one task has under way.
const AT_ONCE: usize = 16;

pub struct Bucket {
    url: Url,
    store: Arc<dyn ObjectStore>,
    large_uploads: Semaphore,
}

impl Bucket {
    /// Sends nothing: a node starts whether or not its bucket answers.
    pub fn open(url: BucketUrl) -> Result<Bucket> {
        // One retry is enough, since whoever asks tries again.
        let store = url.store(1)?;
        Ok(Bucket { url: url.0, store, large_uploads: Semaphore::new(blobs::LARGE_AT_ONCE) })
    }

    pub fn url(&self) -> &str {
        self.url.as_str()
    }

    /// In no order.
    fn list(&self, folder: &str) -> BoxStream<'static, io::Result<ObjectMeta>> {
        let listing = self.store.list(Some(&folder.into()));
        stream::try_unfold(listing, async |mut listing| {
            let next = request(async { listing.next().await.transpose() }).await?;
            Ok(next.map(|object| (object, listing)))
        })
        .boxed()
    }

    async fn delete(&self, path: &Path) -> io::Result<()> {
        if_present(request(self.store.delete(path)).await).map(drop)
    }
}

async fn request<T>(call: impl Future<Output = object_store::Result<T>>) -> io::Result<T> {
    within(ANSWER_WITHIN, async { Ok(call.await?) }).await
}
