//! Fetches one blob, from one source after another, never taking a chunk twice.

use std::io;
use std::sync::Arc;

use tokio::sync::watch;
use tpucache_core::catalog::{BucketCommand, Command};
use tpucache_core::chunks::Outline;
use tpucache_core::uplink::{Answer, Ask, Up};
use tpucache_core::{Blob, Error, Member, Result, limits};

use super::Progress;
use super::piece::{Piece, next_outline, next_piece, unpack};
use crate::bucket;
use crate::node::{Node, blocking, new_request_id};
use crate::peer::{self, Link, Purpose};
use crate::store::{BlobFile, Draft, disk_error};
use crate::uplink::{Patience, unexpected};

/// Sources that may fail one after another without yielding a chunk.
const FRUITLESS_SOURCES: usize = 8;

struct Download<'a> {
    node: &'a Arc<Node>,
    blob: Blob,
    progress: &'a watch::Sender<Progress>,
    partial: Option<Partial>,
}

struct Partial {
    draft: Draft,
    file: BlobFile,
    chunks: usize,
}

enum Fault {
    Source(io::Error),
    Disk(io::Error),
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Fault {
        Fault::Source(error)
    }
}

pub(super) async fn run(
    node: &Arc<Node>,
    blob: Blob,
    repair: bool,
    progress: &watch::Sender<Progress>,
) -> Result<Option<BlobFile>> {
    // The turn comes before the ask, so the leader never names a source that is still queueing.
    let turn = node.downloads.turns.acquire().await;
    let ask = |avoid| Ask::Source { digest: blob.digest, avoid, reading: None };
    let mut sources = node.uplink.ask(new_request_id(), ask(Vec::new()), Patience::Normal)?;
    let mut download = Download { node, blob, progress, partial: None };
    let (mut avoid, mut fruitless) = (Vec::new(), 0);
    loop {
        let source = match sources.next().await?.answer {
            Answer::Source(source) => source,
            Answer::Bucket => {
                drop(turn);
                let _turn = node.downloads.bucket_turns.acquire().await;
                return match download.read_from_bucket().await? {
                    Some(whole) => keep(node, whole, repair).await.map(Some),
                    None => Ok(None),
                };
            }
            Answer::Missing => return Ok(None),
            other => return Err(unexpected(&other)),
        };
        let before = download.chunks();
        let error = match download.read_from(&source).await {
            Ok(whole) => return keep(node, whole, repair).await.map(Some),
            Err(Fault::Disk(error)) => return Err(disk_error(error)),
            Err(Fault::Source(error)) => error,
        };
        tracing::info!(digest = %blob.digest, source = source.name, "leaving a source: {error}");
        // A source that broke off after some chunks may be worth another try.
        if download.chunks() > before {
            (avoid, fruitless) = (Vec::new(), 0);
        } else if fruitless == FRUITLESS_SOURCES {
            return Err(Error::unavailable(format!(
                "cannot fetch the program from {:?}: {error}",
                source.name
            )));
        } else {
            avoid.push(source.id);
            fruitless += 1;
        }
        sources.amend(|standing| *standing = ask(avoid.clone()));
    }
}

impl Download<'_> {
    fn chunks(&self) -> usize {
        self.partial.as_ref().map_or(0, |partial| partial.chunks)
    }

    async fn read_from(&mut self, source: &Member) -> Result<Partial, Fault> {
        let purpose = Purpose::Fetch { blob: self.blob, from_chunk: self.chunks() };
        self.read(peer::dial(self.node, source, purpose).await?, 0).await
    }

    /// A failure is a miss, and the leader is told so that the next one need not find it out.
    async fn read_from_bucket(&mut self) -> Result<Option<Partial>> {
        let (node, digest) = (self.node, self.blob.digest);
        let url = node.replica.read().backlog().url().map(String::from);
        let Some(bucket) =
            node.bucket.as_ref().filter(|bucket| Some(bucket.url()) == url.as_deref())
        else {
            let why = format!("{:?} was not given the leader's --object-store", node.me.name);
            node.uplink.tell(|| Some(Up::BucketFailed(why)));
            return Ok(None);
        };
        let read = async { self.read(bucket.open_blob(digest).await?, self.chunks()).await };
        let error = match read.await {
            Ok(whole) => return Ok(Some(whole)),
            Err(Fault::Disk(error)) => return Err(disk_error(error)),
            Err(Fault::Source(error)) => error,
        };
        tracing::warn!(%digest, "cannot read a program from the object store: {error}");
        if bucket::is_damage(&error) {
            let lost = Command::Bucket(BucketCommand::Lost(digest));
            node.change(new_request_id(), lost, Patience::Normal).await?;
        } else {
            let why = limits::abridge(&format!("cannot read a program: {error}"));
            node.uplink.tell(|| Some(Up::BucketFailed(why)));
        }
        Ok(None)
    }

    /// The link's first `known` chunks are passed over.
    async fn read(&mut self, mut link: Link, known: usize) -> Result<Partial, Fault> {
        let outline = Arc::new(next_outline(&mut link, self.blob).await?);
        for _ in 0..known {
            next_piece(&mut link).await?;
        }
        loop {
            let piece = next_piece(&mut link).await?;
            let (mut partial, node, outline) =
                (self.partial.take(), self.node.clone(), outline.clone());
            let appended;
            (partial, appended) = blocking(move || {
                let size = outline.blob().size;
                let draft = || node.make_room(size).and_then(|()| node.store.draft());
                let appended = append(&mut partial, piece, outline, draft);
                (partial, appended)
            })
            .await;
            self.partial = partial;
            appended?;
            if let Some(partial) = &self.partial {
                self.progress.send_replace(Progress::Partial(partial.file.clone(), partial.chunks));
            }
            if let Some(whole) =
                self.partial.take_if(|partial| partial.chunks == partial.file.outline.chunks())
            {
                return Ok(whole);
            }
        }
    }
}

fn append(
    partial: &mut Option<Partial>,
    piece: Piece,
    outline: Arc<Outline>,
    draft: impl FnOnce() -> io::Result<Draft>,
) -> Result<(), Fault> {
    let chunk = unpack(piece, &outline, partial.as_ref().map_or(0, |partial| partial.chunks))?;
    let partial = match partial {
        Some(partial) => partial,
        None => {
            let draft = draft().map_err(Fault::Disk)?;
            partial.insert(Partial {
                file: draft.reader(outline).map_err(Fault::Disk)?,
                draft,
                chunks: 0,
            })
        }
    };
    partial.draft.append(&chunk).map_err(Fault::Disk)?;
    partial.chunks += 1;
    Ok(())
}

/// A blob that does not fit is still handed to those who wait for it, but is not stored.
async fn keep(
    node: &Arc<Node>,
    Partial { draft, file, .. }: Partial,
    repair: bool,
) -> Result<BlobFile> {
    let node = node.clone();
    blocking(move || {
        let blob = file.blob();
        let unpinned = node.me.capacity.saturating_sub(node.pinned_bytes(|_| false));
        if blob.size <= if repair { node.store.usage().room } else { unpinned } {
            let hold = node.store.hold(blob.digest);
            node.store.admit([draft.finish(file.outline.clone())?])?;
            node.tidy();
            drop(hold);
            node.report_holdings();
        }
        Ok(file)
    })
    .await
    .map_err(disk_error)
}
