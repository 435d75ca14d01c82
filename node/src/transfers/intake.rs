//! Where a download's chunks go: to the peers that read along, to a draft, and into the store.

use std::io;
use std::sync::Arc;

use tokio::sync::watch;
use tpucache_core::chunks::Outline;
use tpucache_core::eviction::Role;

use super::piece::Chunk;
use super::progress::{Arriving, Progress};
use crate::evictor::Evictor;
use crate::seams::threads::blocking;
use crate::store::{BlobFile, Draft, Hold, OffThread, Unsynced};

/// Whom a download is for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Cause {
    Worker,
    /// A job is likely to ask for it.
    Guess,
    /// The leader has ordered a copy in this role.
    Copy(Role),
}

pub(super) struct Intake<'a> {
    evictor: &'a Arc<Evictor>,
    pub cause: Cause,
    progress: &'a watch::Sender<Progress>,
    /// From the first chunk on.
    partial: OffThread<(Draft, BlobFile)>,
    chunks: usize,
}

impl<'a> Intake<'a> {
    pub fn new(
        evictor: &'a Arc<Evictor>,
        cause: Cause,
        progress: &'a watch::Sender<Progress>,
    ) -> Intake<'a> {
        Intake { evictor, cause, progress, partial: OffThread(None), chunks: 0 }
    }

    /// How many it has taken.
    pub fn chunks(&self) -> usize {
        self.chunks
    }

    /// Takes the next chunks. Not safe to cancel.
    pub async fn take(&mut self, chunks: Vec<Chunk>) -> io::Result<()> {
        let Some(first) = chunks.first() else { return Ok(()) };
        let (mut draft, file) = match self.partial.0.take() {
            Some(partial) => partial,
            None => self.begin(first.outline.clone()).await?,
        };
        self.chunks += chunks.len();
        self.publish(|arriving| chunks.iter().for_each(|chunk| arriving.push(chunk.piece.clone())));
        let append =
            move || chunks.iter().try_for_each(|it| draft.append(&it.bytes)).map(|()| draft);
        self.partial.0 = Some((blocking(append).await?, file));
        Ok(())
    }

    async fn begin(&self, outline: Arc<Outline>) -> io::Result<(Draft, BlobFile)> {
        let room = self.evictor.make_room(outline.blob().size).await?;
        let store = self.evictor.inventory.store.clone();
        let (mut draft, file) = blocking(move || {
            let draft = store.draft(room)?;
            draft.reader(outline).map(|file| (draft, file))
        })
        .await?;
        if let Cause::Copy(_) = self.cause {
            draft.sync_alongside();
        }
        self.progress.send_replace(Progress::Arriving(Arriving::new(file.clone())));
        Ok((draft, file))
    }

    /// Stores the whole blob. One that does not fit is still handed to those who wait for it.
    pub async fn store(&mut self) -> io::Result<(BlobFile, Option<(Unsynced, Hold)>)> {
        let (draft, file) = self.partial.0.take().expect("a blob has at least one chunk");
        let (inventory, cause) = (self.evictor.inventory.clone(), self.cause);
        blocking(move || {
            let (blob, finished) = (file.blob(), draft.finish(file.outline.clone())?);
            let store = &inventory.store;
            let unpinned = store.capacity.saturating_sub(inventory.pinned_bytes(|_| false));
            if blob.size > unpinned {
                return Ok((file, None));
            }
            let hold = store.hold(blob.digest);
            let unsynced = store.admit([finished])?;
            if cause == Cause::Worker {
                store.note_read(blob.digest);
            }
            Ok((file, Some((unsynced, hold))))
        })
        .await
    }

    /// While a download is paused, the peers that read along are sent elsewhere.
    pub fn set_paused(&self, is_paused: bool) {
        self.progress.send_modify(|progress| match progress {
            Progress::Arriving(arriving) => arriving.is_paused = is_paused,
            _ => *progress = if is_paused { Progress::Paused } else { Progress::Starting },
        });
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
