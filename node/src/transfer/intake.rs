//! Where a download's chunks go: to the peers that read along, to a draft, and into the store.

use std::io;
use std::sync::Arc;

use tokio::sync::watch;
use tpucache_core::chunks::Outline;

use super::Cause;
use super::piece::Chunk;
use super::progress::{Arriving, Progress};
use crate::node::{Node, blocking};
use crate::store::{BlobFile, Draft, Unsynced};

pub(super) struct Intake<'a> {
    node: &'a Arc<Node>,
    cause: Cause,
    progress: &'a watch::Sender<Progress>,
    /// From the first chunk on.
    partial: Option<(Draft, BlobFile)>,
    chunks: usize,
}

impl<'a> Intake<'a> {
    pub fn new(
        node: &'a Arc<Node>,
        cause: Cause,
        progress: &'a watch::Sender<Progress>,
    ) -> Intake<'a> {
        Intake { node, cause, progress, partial: None, chunks: 0 }
    }

    /// How many it has taken.
    pub fn chunks(&self) -> usize {
        self.chunks
    }

    /// Takes the next chunks. Not safe to cancel.
    pub async fn take(&mut self, chunks: Vec<Chunk>) -> io::Result<()> {
        let Some(first) = chunks.first() else { return Ok(()) };
        let (mut draft, file) = match self.partial.take() {
            Some(partial) => partial,
            None => self.begin(first.outline.clone()).await?,
        };
        self.chunks += chunks.len();
        self.publish(|arriving| chunks.iter().for_each(|chunk| arriving.push(chunk.piece.clone())));
        let append =
            move || chunks.iter().try_for_each(|it| draft.append(&it.bytes)).map(|()| draft);
        self.partial = Some((blocking(append).await?, file));
        Ok(())
    }

    async fn begin(&self, outline: Arc<Outline>) -> io::Result<(Draft, BlobFile)> {
        let (node, size) = (self.node.clone(), outline.blob().size);
        let (mut draft, file) = blocking(move || {
            let draft = node.make_room(size).and_then(|()| node.store.draft(0))?;
            draft.reader(outline).map(|file| (draft, file))
        })
        .await?;
        if self.cause == Cause::Copy {
            draft.sync_alongside();
        }
        self.progress.send_replace(Progress::Arriving(Arriving::new(file.clone())));
        Ok((draft, file))
    }

    /// Stores the whole blob. One that does not fit is still handed to those who wait for it.
    pub async fn store(&mut self) -> io::Result<(BlobFile, Option<Unsynced>)> {
        let (draft, file) = self.partial.take().expect("a blob has at least one chunk");
        let (node, repair) = (self.node.clone(), self.cause == Cause::Repair);
        blocking(move || {
            let (blob, finished) = (file.blob(), draft.finish(file.outline.clone())?);
            let unpinned = node.me.capacity.saturating_sub(node.pinned_bytes(|_| false));
            if blob.size > if repair { node.store.usage().room } else { unpinned } {
                return Ok((file, None));
            }
            let hold = node.store.hold(blob.digest);
            let unsynced = node.store.admit([finished])?;
            node.tidy();
            drop(hold);
            Ok((file, Some(unsynced)))
        })
        .await
    }

    /// Lets the workers have the stored blob.
    pub fn hand_over(&self) {
        self.publish(|arriving| arriving.is_stored = true);
    }

    fn publish(&self, change: impl FnOnce(&mut Arriving)) {
        self.progress.send_modify(|progress| {
            if let Progress::Arriving(arriving) = progress {
                change(arriving);
            }
        });
    }
}
