//! Gets a blob into the bucket from a node that holds it, so that it crosses the network once.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use futures::StreamExt;
use serde::{Deserialize, Serialize};
use tpucache_core::uplink::{PING_EVERY, SILENCE};
use tpucache_core::{Blob, Member, limits};

use super::download::Sources;
use super::upload::recording;
use crate::bucket::Bucket;
use crate::peers::{Link, Peers, Purpose};
use crate::seams::clock::within;
use crate::store::{BlobFile, Store};

/// What a holder tells the leader.
#[derive(Serialize, Deserialize)]
enum Report {
    /// So many more bytes have gone out.
    Sent(u64),
    Ended(Result<(), String>),
}

/// Uploads this node's own copy.
pub(super) async fn upload(
    (store, bucket): (&Arc<Store>, &Bucket),
    file: BlobFile,
    on_sent: impl FnMut(u64),
) -> io::Result<()> {
    let blob = file.blob();
    let uploaded = bucket.upload(blob, recording(file).boxed(), on_sent).await;
    if uploaded.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::InvalidData) {
        // The copy may be what is damaged. It is dropped then, and the next try takes another.
        store.checked_again(blob.digest).await;
    }
    uploaded
}

/// The holder's side. The upload ends with the link, since the blob may no longer be wanted.
pub(super) async fn upload_for_leader(
    from: &Sources,
    blob: Blob,
    mut link: Link,
) -> io::Result<()> {
    let (store, sent) = (&from.inventory.store, AtomicU64::new(0));
    let mut uploading = std::pin::pin!(async {
        let bucket = from.clusters_bucket().map_err(io::Error::other)?;
        let file = store.checked(blob.digest).await;
        let file = file.ok_or_else(|| io::Error::other("it does not have the program"))?;
        upload((store, bucket), file, |bytes| _ = sent.fetch_add(bytes, Ordering::Relaxed)).await
    });
    loop {
        let outcome = tokio::time::timeout(PING_EVERY, &mut uploading).await;
        link.writer.send(&Report::Sent(sent.swap(0, Ordering::Relaxed))).await?;
        if let Ok(outcome) = outcome {
            let outcome = outcome.map_err(|error| limits::abridge(&error.to_string()));
            return link.writer.send(&Report::Ended(outcome)).await;
        }
    }
}

/// The leader's side. `on_sent` returns whether the holder is still worth waiting for.
pub(super) async fn upload_from(
    peers: &Peers,
    holder: &Member,
    blob: Blob,
    mut on_sent: impl FnMut(u64) -> bool,
) -> io::Result<()> {
    let mut link = peers.dial(holder, Purpose::Upload(blob)).await?;
    loop {
        match within(SILENCE, link.reader.receive()).await? {
            Report::Sent(bytes) if on_sent(bytes) => {}
            Report::Sent(_) => return Err(io::Error::other("it has left the cluster")),
            Report::Ended(outcome) => return outcome.map_err(io::Error::other),
        }
    }
}
