//! Syncs a file while it is still being written, so that its last sync has little left to do.

use std::io;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use crate::seams::disk::File;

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
    under_way: Option<JoinHandle<io::Result<()>>>,
}

impl Writeback {
    pub fn wrote(&mut self, file: &Arc<File>, bytes: usize) -> io::Result<()> {
        self.written += bytes;
        let start_after = if self.eager { EAGERLY_AFTER } else { LAZILY_AFTER };
        let is_idle = self.under_way.as_ref().is_none_or(JoinHandle::is_finished);
        if (is_idle && self.written >= start_after) || self.written >= MOST_UNSYNCED {
            self.wait()?;
            let (shared, bytes) = (file.clone(), std::mem::take(&mut self.written) as u64);
            match thread::Builder::new().name("sync".into()).spawn(move || shared.sync(bytes)) {
                Ok(sync) => self.under_way = Some(sync),
                // The host has no thread to spare.
                Err(_) => file.sync(bytes)?,
            }
        }
        Ok(())
    }

    /// The system reports a failed write once, so the sync that heard of it must be asked.
    pub fn wait(&mut self) -> io::Result<()> {
        self.under_way.take().map_or(Ok(()), |sync| sync.join().expect("a sync does not panic"))
    }
}
