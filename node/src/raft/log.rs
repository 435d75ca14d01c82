//! The Raft log: read from memory, and written through to the disk in order.

use std::fmt::Debug;
use std::io;
use std::ops::RangeBounds;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::{EntryPayload, LogIdOptionExt, LogState, RaftLogReader};
use parking_lot::RwLock;
use tokio::sync::{mpsc, oneshot};

use super::log_file::{Contents, LogFiles, Write};
use super::types::{LogEntry, LogId, Types, Vote};
use crate::replica::Replica;
use crate::seams::disk::Disk;
use crate::seams::threads::work_off;

/// Roughly the most that is sent to a peer at once, unless a single entry is larger.
const BATCH_BYTES: u64 = 1 << 20;
const QUEUE: usize = 1024;

#[derive(Clone)]
pub struct Log {
    contents: Arc<RwLock<Contents>>,
    orders: mpsc::Sender<Order>,
    replica: Arc<Replica>,
    /// Why the disk takes no more.
    pub(super) failure: Arc<OnceLock<String>>,
}

enum Order {
    Write(Write),
    Committed(Option<LogId>),
    /// Called once all that came before it is durable.
    Notify(Box<dyn FnOnce(io::Result<()>) + Send>),
    Close,
}

impl Log {
    /// Blocks.
    pub(super) fn open(disk: &Disk, folder: &Path, replica: Arc<Replica>) -> io::Result<Log> {
        let (files, mut contents) = LogFiles::open(disk, folder)?;
        let is_here =
            |id: &LogId| contents.entries.get(&id.index).is_some_and(|it| it.log_id == *id);
        contents.committed = contents.committed.filter(is_here);
        let (orders, queue) = mpsc::channel(QUEUE);
        let log =
            Log { contents: Arc::new(contents.into()), orders, replica, failure: Arc::default() };
        let failure = log.failure.clone();
        work_off("raft-log", queue, move |batch| write_batch(&files, batch, &failure))?;
        log.change(|_| ());
        Ok(log)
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
                bytes += change.weight();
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
        if self.order(Order::Close).await.is_ok() {
            self.orders.closed().await;
        }
    }

    fn change(&self, change: impl FnOnce(&mut Contents)) {
        change(&mut self.contents.write());
        *self.replica.logged.lock() = self.last().index();
    }

    async fn order(&self, order: Order) -> io::Result<()> {
        self.orders.send(order).await.map_err(|_| disk_stopped())
    }

    async fn write_durably(&self, write: Write) -> io::Result<()> {
        let (done, synced) = oneshot::channel();
        self.order(Order::Write(write)).await?;
        self.order(Order::Notify(Box::new(|result| drop(done.send(result))))).await?;
        synced.await.map_err(|_| disk_stopped())?
    }
}

/// One sync covers all that has queued up during the last. Returns whether the log stays open.
fn write_batch(files: &LogFiles, batch: Vec<Order>, failure: &OnceLock<String>) -> bool {
    let (mut writes, mut committed, mut waiting) = (Vec::new(), None, Vec::new());
    let mut stays_open = true;
    for order in batch {
        match order {
            Order::Write(write) => writes.push(write),
            Order::Committed(id) => committed = id,
            Order::Notify(done) => waiting.push(done),
            Order::Close => stays_open = false,
        }
    }
    // After a failure the log would have a hole, so nothing more is written.
    if failure.get().is_none()
        && let Err(error) = files.write(writes, committed)
    {
        failure.get_or_init(|| error.to_string());
    }
    for done in waiting {
        done(failure.get().map_or(Ok(()), |why| Err(io::Error::other(why.clone()))));
    }
    stays_open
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
        // openraft reads only entries that it keeps from being purged, and forbids an empty answer.
        let batch = self.batch(start, end).filter(|batch| !batch.is_empty() || start >= end);
        batch.ok_or_else(|| io::Error::other(format!("the log lacks entries {start} to {end}")))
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
        self.order(Order::Committed(committed)).await
    }

    async fn read_committed(&mut self) -> io::Result<Option<LogId>> {
        Ok(self.contents.read().committed)
    }

    async fn append<I>(&mut self, entries: I, flushed: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = LogEntry> + Send,
    {
        let entries: Vec<LogEntry> = entries.into_iter().collect();
        let indexed = entries.iter().map(|entry| (entry.log_id.index, entry.clone()));
        self.change(|contents| contents.entries.extend(indexed));
        self.order(Order::Write(Write::Append(entries))).await?;
        self.order(Order::Notify(Box::new(|result| flushed.io_completed(result)))).await
    }

    async fn truncate_after(&mut self, last: Option<LogId>) -> io::Result<()> {
        self.change(|contents| drop(contents.entries.split_off(&last.next_index())));
        self.write_durably(Write::TruncateFrom(last.next_index())).await
    }

    async fn purge(&mut self, last: LogId) -> io::Result<()> {
        self.change(|contents| {
            contents.entries = contents.entries.split_off(&(last.index + 1));
            contents.purged = Some(last);
        });
        // The snapshot is durable already, so nothing need wait for this.
        self.order(Order::Write(Write::Purge(last))).await
    }
}
