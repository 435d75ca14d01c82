//! A bucket's URL, and the client that it stands for.

use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{ClientConfigKey, ObjectStore, RetryConfig};
use tpucache_proto::tls;
use url::Url;

use super::listing::Tolerant;

/// Where a bucket is: `gs://BUCKET/PREFIX`, `s3://BUCKET/PREFIX` or `file:///PATH`.
#[derive(Clone, Debug)]
pub struct BucketUrl(pub(super) Url);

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
    pub fn as_str(&self) -> &str {
        self.0.as_str()
    }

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
        let store = match url.scheme() {
            "s3" => Tolerant::cloud(
                AmazonS3Builder::from_env()
                    .with_url(url.as_str())
                    .with_retry(retry)
                    .with_config(AmazonS3ConfigKey::Client(timeout), generous)
                    .build()?,
            ),
            "gs" => Tolerant::cloud(
                google_from_env()
                    .with_url(url.as_str())
                    .with_retry(retry)
                    .with_config(GoogleConfigKey::Client(timeout), generous)
                    .build()?,
            ),
            _ => Tolerant::local(LocalFileSystem::new().with_fsync(true)),
        };
        Ok(Arc::new(PrefixStore::new(store, Path::from_url_path(url.path())?)))
    }
}

/// The builder's own `from_env` also takes `SERVICE_ACCOUNT` for the path of a key file, and Google's
/// TPU tutorials put an e-mail address there.
fn google_from_env() -> GoogleCloudStorageBuilder {
    let settings = std::env::vars_os().filter_map(|(name, value)| {
        let name = name.to_str().filter(|name| name.starts_with("GOOGLE_"))?;
        Some((name.to_ascii_lowercase().parse().ok()?, value.into_string().ok()?))
    });
    settings.fold(GoogleCloudStorageBuilder::new(), |all, (key, value)| all.with_config(key, value))
}
