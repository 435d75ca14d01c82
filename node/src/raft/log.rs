//! The Raft log: read from memory, and written through to the disk in order.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::io;
use std::ops::RangeBounds;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::{EntryPayload, LogIdOptionExt, LogState, RaftLogReader};
use parking_lot::RwLock;
use tokio::sync::{mpsc, oneshot};

use super::log_disk::{self, Write};
use super::{LogEntry, LogId, Types, Vote};

/// Roughly the most that is sent to a peer at once, unless a single entry is larger.
const BATCH_BYTES: u64 = 1 << 20;

#[derive(Clone)]
pub struct Log {
    contents: Arc<RwLock<Contents>>,
    disk: mpsc::Sender<Write>,
    /// Why the disk takes no more.
    pub(super) failure: Arc<OnceLock<String>>,
}

#[derive(Default)]
pub(super) struct Contents {
    pub entries: BTreeMap<u64, LogEntry>,
    pub vote: Option<Vote>,
    pub purged: Option<LogId>,
    pub committed: Option<LogId>,
}

impl Log {
    /// Blocks.
    pub(super) fn open(folder: &Path) -> io::Result<Log> {
        let failure = Arc::<OnceLock<String>>::default();
        let (contents, disk) = log_disk::open(folder, failure.clone())?;
        Ok(Log { contents: Arc::new(RwLock::new(contents)), disk, failure })
    }

    pub fn last(&self) -> Option<LogId> {
        let contents = self.contents.read();
        contents.entries.values().next_back().map(|entry| entry.log_id).or(contents.purged)
    }

    /// The first entries of `start..end`, or `None` if `start` has been compacted away.
    pub fn batch(&self, start: u64, end: u64) -> Option<Vec<LogEntry>> {
        let contents = self.contents.read();
        let mut bytes = 0;
        let within_limit = |entry: &&LogEntry| {
            let fits = bytes < BATCH_BYTES;
            if let EntryPayload::Normal(change) = &entry.payload {
                bytes += change.command.weight();
            }
            fits
        };
        let entries = contents.entries.range(start..end.max(start)).map(|(_, entry)| entry);
        (start >= contents.purged.next_index())
            .then(|| entries.take_while(within_limit).cloned().collect())
    }

    pub fn entries(&self, range: impl RangeBounds<u64>) -> Vec<LogEntry> {
        let contents = self.contents.read();
        let from_start =
            contents.entries.range((range.start_bound().cloned(), std::ops::Bound::Unbounded));
        from_start
            .take_while(|(index, _)| range.contains(index))
            .map(|(_, entry)| entry.clone())
            .collect()
    }

    /// The entries from `start` on that are known to be committed.
    pub(super) fn committed_from(&self, start: u64) -> Vec<LogEntry> {
        let end = self.contents.read().committed.next_index();
        self.entries(start..end)
    }

    /// Returns once the files can be opened again, whoever still has a handle.
    pub(super) async fn close(&self) {
        if self.write(Write::Close).await.is_ok() {
            self.disk.closed().await;
        }
    }

    async fn write(&self, write: Write) -> io::Result<()> {
        self.disk.send(write).await.map_err(|_| disk_stopped())
    }

    async fn write_durably(&self, write: Write) -> io::Result<()> {
        let (done, synced) = oneshot::channel();
        self.write(write).await?;
        self.write(Write::Notify(Box::new(|result| drop(done.send(result))))).await?;
        synced.await.map_err(|_| disk_stopped())?
    }
}

fn disk_stopped() -> io::Error {
    io::Error::other("the log can no longer be written")
}

impl RaftLogReader<Types> for Log {
    async fn try_get_log_entries<R>(&mut self, range: R) -> io::Result<Vec<LogEntry>>
    where
        R: RangeBounds<u64> + Clone + Debug + Send,
    {
        Ok(self.entries(range))
    }

    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<LogEntry>> {
        Ok(self.batch(start, end).unwrap_or_default())
    }

    async fn read_vote(&mut self) -> io::Result<Option<Vote>> {
        Ok(self.contents.read().vote)
    }
}

impl RaftLogStorage<Types> for Log {
    type LogReader = Log;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let last_purged_log_id = self.contents.read().purged;
        Ok(LogState { last_purged_log_id, last_log_id: self.last() })
    }

    async fn get_log_reader(&mut self) -> Log {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &Vote) -> io::Result<()> {
        self.write_durably(Write::Vote(*vote)).await?;
        self.contents.write().vote = Some(*vote);
        Ok(())
    }

    async fn save_committed(&mut self, committed: Option<LogId>) -> io::Result<()> {
        self.contents.write().committed = committed;
        self.write(Write::Committed(committed)).await
    }

    async fn read_committed(&mut self) -> io::Result<Option<LogId>> {
        Ok(self.contents.read().committed)
    }

    async fn append<I>(&mut self, entries: I, flushed: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = LogEntry> + Send,
    {
        let entries: Vec<LogEntry> = entries.into_iter().collect();
        self.contents
            .write()
            .entries
            .extend(entries.iter().map(|entry| (entry.log_id.index, entry.clone())));
        self.write(Write::Append(entries)).await?;
        self.write(Write::Notify(Box::new(|result| flushed.io_completed(result)))).await
    }

    async fn truncate_after(&mut self, last: Option<LogId>) -> io::Result<()> {
        self.contents.write().entries.split_off(&last.next_index());
        self.write_durably(Write::TruncateFrom(last.next_index())).await
    }

    async fn purge(&mut self, last: LogId) -> io::Result<()> {
        {
            let mut contents = self.contents.write();
            contents.entries = contents.entries.split_off(&(last.index + 1));
            contents.purged = Some(last);
        }
        // The snapshot is durable already, so nothing need wait for this.
        self.write(Write::Purge(last)).await
    }
}
