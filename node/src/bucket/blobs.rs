//! `blobs/`: each blob as a peer would send it. It is thus compressed, and whoever reads it can
//! check and forward each chunk as it arrives.

use std::io;
use std::sync::atomic::Ordering;
use std::time::Duration;

use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::ObjectStoreExt;
use object_store::buffered::BufWriter;
use object_store::path::Path;
use sync_wrapper::SyncStream;
use tokio::io::AsyncWriteExt;
use tokio_util::io::StreamReader;
use tpucache_core::uplink::SILENCE;
use tpucache_core::{Blob, Digest};

use super::objects::Bucket;
use crate::peers::Link;

/// The smallest part that S3 takes. Each large upload has up to three in memory.
const PART_BYTES: usize = 5 << 20;
const PART_WITHIN: Duration = Duration::from_secs(120);
/// A new pod's metadata server takes several seconds to give it a token.
const FIRST_WITHIN: Duration = Duration::from_secs(8);
const LARGE_BYTES: u64 = 1 << 20;

pub const FOLDER: &str = "blobs";

pub fn path(digest: Digest) -> Path {
    format!("{FOLDER}/{digest}").into()
}

impl Bucket {
    /// The blob's pieces. Nothing that is written to this link goes anywhere.
    pub async fn open_blob(&self, digest: Digest) -> io::Result<Link> {
        let limit = if self.has_answered.load(Ordering::Relaxed) { SILENCE } else { FIRST_WITHIN };
        let object = self.threads.within(limit, self.store.get(&path(digest))).await?;
        let (mut pieces, threads) = (object.into_stream(), self.threads.clone());
        let pieces = stream::poll_fn(move |cx| threads.run(|| pieces.poll_next_unpin(cx)));
        let bytes = StreamReader::new(SyncStream::new(pieces));
        Ok(Link::new(Box::new(tokio::io::join(bytes, tokio::io::sink()))))
    }

    pub async fn upload(
        &self,
        blob: Blob,
        mut frames: BoxStream<'_, io::Result<Bytes>>,
        mut on_sent: impl FnMut(u64),
    ) -> io::Result<()> {
        self.check_writable()?;
        let _turn = match blob.size {
            ..LARGE_BYTES => None,
            _ => Some(self.large_uploads.acquire().await),
        };
        let mut object =
            BufWriter::with_capacity(self.store.clone(), path(blob.digest), PART_BYTES)
                .with_max_concurrency(2);
        let written = async {
            while let Some(frame) = frames.try_next().await? {
                let bytes = frame.len() as u64;
                self.threads.within(PART_WITHIN, object.put(frame)).await?;
                on_sent(bytes);
            }
            Ok(())
        };
        match written.await {
            Ok(()) => self.threads.within(PART_WITHIN, object.shutdown()).await,
            Err(error) => {
                drop(self.request(object.abort()).await);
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
