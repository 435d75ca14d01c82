//! A bucket in memory, which can fail, crawl, and lose objects.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt};
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, GetResultPayload, ListResult, MultipartUpload,
    ObjectMeta, ObjectStore, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};
use parking_lot::Mutex;
use tokio::time::sleep;

/// A crawling bucket sends a piece in a second.
const PIECE_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Service {
    #[default]
    Good,
    /// Half of the requests fail, some of them after they have acted.
    Flaky,
    Down,
    Crawling,
}

#[derive(Debug, Default)]
pub struct Objects {
    pub by_path: BTreeMap<Path, (Bytes, SystemTime)>,
    /// Every object that a node has deleted.
    pub deleted: Vec<Path>,
}

/// One host's way to the bucket.
#[derive(Clone, Debug)]
pub struct Bucket {
    pub objects: Arc<Mutex<Objects>>,
    pub service: Arc<Mutex<Service>>,
}

impl Bucket {
    async fn request<T>(&self, act: impl FnOnce(&mut Objects) -> Result<T>) -> Result<T> {
        let failure = || Error::Generic { store: "simulated", source: "503".into() };
        let delay = || sleep(Duration::from_millis(rand::random_range(5..40)));
        let service = *self.service.lock();
        let fails =
            || service == Service::Down || (service == Service::Flaky && rand::random_bool(0.3));
        delay().await;
        let outcome = if fails() { Err(failure()) } else { act(&mut self.objects.lock()) };
        delay().await;
        if fails() { Err(failure()) } else { outcome }
    }
}

fn describe(location: &Path, (bytes, written): &(Bytes, SystemTime)) -> ObjectMeta {
    let (location, size) = (location.clone(), bytes.len() as u64);
    ObjectMeta { location, last_modified: (*written).into(), size, e_tag: None, version: None }
}

fn unused() -> Error {
    Error::NotSupported { source: "the simulated programs need no such request".into() }
}

impl fmt::Display for Bucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the simulated bucket")
    }
}

#[async_trait::async_trait]
impl ObjectStore for Bucket {
    async fn put_opts(&self, path: &Path, payload: PutPayload, _: PutOptions) -> Result<PutResult> {
        self.request(|objects| {
            let now = SystemTime::UNIX_EPOCH + turmoil::since_epoch().unwrap_or_default();
            objects.by_path.insert(path.clone(), (payload.into(), now));
            Ok(PutResult { e_tag: None, version: None, extensions: Default::default() })
        })
        .await
    }

    async fn get_opts(&self, path: &Path, _: GetOptions) -> Result<GetResult> {
        let missing = || Error::NotFound { path: path.to_string(), source: "404".into() };
        let object = self.request(|it| it.by_path.get(path).cloned().ok_or_else(missing)).await?;
        let (meta, service) = (describe(path, &object), self.service.clone());
        let pieces = Vec::from_iter(object.0.chunks(PIECE_BYTES).map(|it| object.0.slice_ref(it)));
        let pieces = stream::iter(pieces).then(move |piece| {
            let seconds = if *service.lock() == Service::Crawling {
                piece.len() as f64 / PIECE_BYTES as f64
            } else {
                0.0
            };
            sleep(Duration::from_secs_f64(seconds)).map(|()| Ok(piece))
        });
        let payload = GetResultPayload::Stream(pieces.boxed());
        Ok(GetResult {
            payload,
            range: 0..meta.size,
            meta,
            attributes: Default::default(),
            extensions: Default::default(),
        })
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        let this = self.clone();
        let delete = |path: Path, objects: &mut Objects| {
            objects.deleted.extend(objects.by_path.remove(&path).map(|_| path.clone()));
            Ok(path)
        };
        paths
            .zip(stream::repeat(this))
            .then(move |(path, this)| async move { this.request(|it| delete(path?, it)).await })
            .boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        let (this, prefix) = (self.clone(), prefix.cloned().unwrap_or_default());
        let listing = async move {
            let listed = this.request(|objects| {
                let under = objects.by_path.iter().filter(|(path, _)| path.prefix_matches(&prefix));
                Ok(Vec::from_iter(under.map(|(path, object)| Ok(describe(path, object)))))
            });
            stream::iter(listed.await.unwrap_or_else(|error| vec![Err(error)]))
        };
        listing.flatten_stream().boxed()
    }

    async fn put_multipart_opts(
        &self,
        _: &Path,
        _: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        Err(unused())
    }

    async fn list_with_delimiter(&self, _: Option<&Path>) -> Result<ListResult> {
        Err(unused())
    }

    async fn copy_opts(&self, _: &Path, _: &Path, _: CopyOptions) -> Result<()> {
        Err(unused())
    }
}
