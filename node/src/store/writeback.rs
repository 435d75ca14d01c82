//! Syncs a file while it is still being written, so that its last sync has little left to do.

use std::fs::File;
use std::io;

use tokio::sync::oneshot;

const EAGERLY_AFTER: usize = 4 << 20;
const LAZILY_AFTER: usize = MOST_UNSYNCED / 2;
/// The writer waits for a disk that falls this far behind, since the Raft log shares that disk.
const MOST_UNSYNCED: usize = 256 << 20;

#[derive(Default)]
pub(super) struct Writeback {
    /// Whether to keep the disk busy, or only to keep it from falling far behind.
    pub eager: bool,
    /// Since the last sync began.
    written: usize,
    under_way: Option<oneshot::Receiver<io::Result<()>>>,
}

impl Writeback {
    pub fn wrote(&mut self, file: &File, bytes: usize) -> io::Result<()> {
        self.written += bytes;
        if let Some(ended) = self.under_way.as_mut().and_then(|sync| sync.try_recv().ok()) {
            self.under_way = None;
            ended?;
        }
        let start_after = if self.eager { EAGERLY_AFTER } else { LAZILY_AFTER };
        let is_due = self.under_way.is_none() && self.written >= start_after;
        if is_due || self.written >= MOST_UNSYNCED {
            self.wait()?;
            let ((done, ended), file) = (oneshot::channel(), file.try_clone()?);
            std::thread::Builder::new()
                .name("sync".into())
                .spawn(move || done.send(file.sync_data()))?;
            (self.written, self.under_way) = (0, Some(ended));
        }
        Ok(())
    }

    /// The system reports a failed write once, so the sync that heard of it must be asked.
    pub fn wait(&mut self) -> io::Result<()> {
        self.under_way
            .take()
            .map_or(Ok(()), |sync| sync.blocking_recv().map_err(io::Error::other)?)
    }
}
