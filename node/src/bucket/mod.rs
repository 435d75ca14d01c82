//! The object store behind the cluster, *the bucket* for short.
//!
//! The leader keeps it in step with the catalog. Any node may be told to read a blob from it.

mod blobs;
mod clerk;
mod fingerprints;
mod follow;
mod records;
mod restore;
mod sealed;

use std::io;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use futures::stream::BoxStream;
use futures::{StreamExt, stream};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{ClientConfigKey, ObjectMeta, ObjectStore, ObjectStoreExt, RetryConfig};
use tokio::sync::Semaphore;
use tpucache_proto::tls;
use url::Url;

pub use self::blobs::is_damage;
pub use self::clerk::keep_in_step;
use crate::peer::within;

/// For a request that moves a few megabytes at most.
const ANSWER_WITHIN: Duration = Duration::from_secs(30);
/// Requests for small objects that one task has under way.
const AT_ONCE: usize = 16;

/// Where a bucket is: `gs://BUCKET/PREFIX`, `s3://BUCKET/PREFIX` or `file:///PATH`.
#[derive(Clone, Debug)]
pub struct BucketUrl(Url);

impl FromStr for BucketUrl {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<BucketUrl> {
        const EXPECTED: &str = "expected gs://BUCKET/PREFIX, s3://BUCKET/PREFIX or file:///PATH";
        let mut url = Url::parse(text.trim()).ok().context(EXPECTED)?;
        let (("gs" | "s3", true) | ("file", false)) = (url.scheme(), url.has_host()) else {
            bail!(EXPECTED);
        };
        ensure!(
            url.username().is_empty() && url.password().is_none() && url.query().is_none(),
            "credentials and options go in the store's usual variables, not in its URL"
        );
        // Nodes compare their URLs, so a last slash must make no difference.
        let path = url.path().trim_end_matches('/').to_owned();
        url.set_path(&path);
        Ok(BucketUrl(url))
    }
}

impl BucketUrl {
    /// The path of a `file://` URL.
    pub fn folder(&self) -> Option<PathBuf> {
        self.0.to_file_path().ok().filter(|_| self.0.scheme() == "file")
    }

    /// The objects under the URL. This sends nothing, and the caller bounds each request's time.
    pub fn store(&self, max_retries: usize) -> Result<Arc<dyn ObjectStore>> {
        let BucketUrl(url) = self;
        drop(Arc::unwrap_or_clone(tls::provider()).install_default());
        let retry = RetryConfig { max_retries, ..RetryConfig::default() };
        let (timeout, generous) = (ClientConfigKey::Timeout, "1h");
        let store: Box<dyn ObjectStore> = match url.scheme() {
            "s3" => Box::new(
                AmazonS3Builder::from_env()
                    .with_url(url.as_str())
                    .with_retry(retry)
                    .with_config(AmazonS3ConfigKey::Client(timeout), generous)
                    .build()?,
            ),
            "gs" => Box::new(
                GoogleCloudStorageBuilder::from_env()
                    .with_url(url.as_str())
                    .with_retry(retry)
                    .with_config(GoogleConfigKey::Client(timeout), generous)
                    .build()?,
            ),
            _ => Box::new(LocalFileSystem::new().with_fsync(true)),
        };
        Ok(Arc::new(PrefixStore::new(store, Path::from_url_path(url.path())?)))
    }
}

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

fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}
