//! `blobs/`: each blob as a peer would send it. It is thus compressed, and whoever reads it can
//! check and forward each chunk as it arrives.

use std::io;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use object_store::ObjectStoreExt;
use object_store::buffered::BufWriter;
use object_store::path::Path;
use sync_wrapper::SyncStream;
use tokio::io::AsyncWriteExt;
use tokio_util::io::StreamReader;
use tpucache_core::Digest;
use tpucache_core::uplink::SILENCE;

use super::Bucket;
use crate::peer::{Link, within};
use crate::store::BlobFile;
use crate::transfer;

/// The smallest part that S3 takes. Each large upload has up to three in memory.
const PART_BYTES: usize = 5 << 20;
const PART_WITHIN: Duration = Duration::from_secs(120);
const LARGE_BYTES: u64 = 1 << 20;
pub(super) const LARGE_AT_ONCE: usize = 2;

pub(super) fn path(digest: Digest) -> Path {
    format!("blobs/{digest}").into()
}

impl Bucket {
    /// The blob's pieces. Nothing that is written to this link goes anywhere.
    pub async fn open_blob(&self, digest: Digest) -> io::Result<Link> {
        let object = within(SILENCE, async { Ok(self.store.get(&path(digest)).await?) }).await?;
        let bytes = StreamReader::new(SyncStream::new(object.into_stream()));
        Ok(Link::new(Box::new(tokio::io::join(bytes, tokio::io::sink()))))
    }

    pub(super) async fn upload(&self, file: BlobFile) -> io::Result<()> {
        let blob = file.blob();
        let _turn = match blob.size {
            ..LARGE_BYTES => None,
            _ => Some(self.large_uploads.acquire().await),
        };
        let mut object =
            BufWriter::with_capacity(self.store.clone(), path(blob.digest), PART_BYTES)
                .with_max_concurrency(2);
        let mut frames = transfer::recording(file).boxed();
        let written = async {
            while let Some(frame) = frames.try_next().await? {
                within(PART_WITHIN, async { Ok(object.put(frame).await?) }).await?;
            }
            Ok(())
        };
        match written.await {
            Ok(()) => within(PART_WITHIN, object.shutdown()).await,
            Err(error) => {
                drop(super::request(object.abort()).await);
                Err(error)
            }
        }
    }
}

/// Whether a blob could not be read because of its object, and not of the way to the bucket.
pub fn is_damage(error: &io::Error) -> bool {
    let from_the_store = error.get_ref().is_some_and(|cause| cause.is::<object_store::Error>());
    match error.kind() {
        io::ErrorKind::NotFound => true,
        io::ErrorKind::TimedOut => false,
        _ => !from_the_store,
    }
}
