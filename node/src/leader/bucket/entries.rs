//! Writes and deletes blobs and records, so that they match the catalog.

use std::collections::HashSet;
use std::io;
use std::num::NonZeroUsize;
use std::ops::Bound;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::{StreamExt, stream};
use lru::LruCache;
use parking_lot::Mutex;
use tokio::time::Instant;
use tpucache_core::catalog::{Chore, Serial, Task};
use tpucache_core::{Blob, Digest};

use super::writer::{Headway, Writer};
use crate::bucket::{AT_ONCE, blobs, records};
use crate::transfers::{Feed, Transfers};

const BAD_OBJECTS: NonZeroUsize = NonZeroUsize::new(1024).unwrap();
const PER_TURN: usize = 256;
/// How long an object is taken to stay as it was found.
const MISSING_FOR: Duration = Duration::from_secs(2);
const DAMAGED_FOR: Duration = Duration::from_secs(3600);

pub(super) struct Entries<'a> {
    writer: &'a Writer<'a>,
    transfers: &'a Arc<Transfers>,
    /// The last chore of the last turn, if there may be more after it.
    cursor: Mutex<Option<Chore>>,
    /// When to check again the objects that were missing or damaged.
    look_again: Mutex<LruCache<Digest, Instant>>,
}

impl<'a> Entries<'a> {
    pub fn new(writer: &'a Writer<'a>, transfers: &'a Arc<Transfers>) -> Entries<'a> {
        let look_again = Mutex::new(LruCache::new(BAD_OBJECTS));
        Entries { writer, transfers, cursor: Mutex::default(), look_again }
    }

    pub async fn follow(&self) -> Result<Headway> {
        let tasks = self.next_tasks();
        let (mut done, mut uploaded, mut failure) = (Vec::new(), HashSet::new(), None);
        for stage in 0..Task::STAGES {
            let ready: Vec<usize> = (0..tasks.len())
                .filter(|&index| tasks[index].2.stage() == stage)
                .filter(|&index| tasks[index].2.is_ready(&self.writer.replica.read(), &uploaded))
                .collect();
            let tasks = &tasks;
            let mut outcomes = stream::iter(ready)
                .map(|index| async move { (index, self.carry_out(&tasks[index].2).await) })
                .buffer_unordered(AT_ONCE);
            while let Some((index, outcome)) = outcomes.next().await {
                let (chore, serial, task) = &tasks[index];
                match outcome {
                    Ok(true) => done.push((chore.clone(), *serial)),
                    Ok(false) => continue,
                    Err(error) => {
                        failure = Some(error);
                        continue;
                    }
                }
                if let Task::Upload(blob) = task {
                    uploaded.insert(blob.digest);
                }
            }
        }
        let headway = match tasks.len() {
            0 => Headway::NothingToDo,
            // The cursor has moved on, and the next chores may fare better.
            PER_TURN => Headway::Made,
            _ if done.is_empty() => Headway::Blocked,
            _ => Headway::Made,
        };
        if !done.is_empty() {
            self.writer.finish(done).await?;
        } else if tasks.len() == PER_TURN {
            tokio::time::sleep(tpucache_core::leader::TICK).await;
        }
        failure.map_or(Ok(headway), Err)
    }

    /// Goes round the backlog, so that chores which are stuck do not hide the others.
    fn next_tasks(&self) -> Vec<(Chore, Serial, Task)> {
        let (catalog, mut cursor) = (self.writer.replica.read(), self.cursor.lock());
        let after = |bound: Bound<&Chore>| -> Vec<_> {
            let chores = catalog.backlog().starting(bound).take(PER_TURN);
            chores
                .filter_map(|(chore, serial)| {
                    Some((chore.clone(), serial, Task::of(chore, &catalog)?))
                })
                .collect()
        };
        let mut tasks = cursor.as_ref().map_or_else(Vec::new, |last| after(Bound::Excluded(last)));
        if tasks.is_empty() {
            tasks = after(Bound::Included(&Chore::Blob(Digest::default())));
        }
        *cursor = tasks.get(PER_TURN - 1).map(|(last, ..)| last.clone());
        tasks
    }

    /// Returns whether it could be done.
    async fn carry_out(&self, task: &Task) -> Result<bool> {
        // A leader that was frozen must not undo its successor's work as it wakes.
        self.writer.tenure.confirmed().await;
        let (bucket, mut attempt) = (self.writer.bucket, self.writer.bucket.meter.attempt());
        match task {
            Task::Upload(blob) => match self.upload(*blob, |bytes| attempt.sent(bytes)).await {
                Ok(false) => return self.is_there_already(*blob).await,
                uploaded => uploaded.map(drop).context("cannot upload a program"),
            },
            Task::Write(name, listing) => {
                bucket.set_removed(name, false).await.context("cannot write an entry")?;
                bucket
                    .write_record(name, listing, self.writer.interest.clone())
                    .await
                    .context("cannot write an entry")
            }
            Task::Repair(name, listing)
                if self.writer.follow_removal(name, listing.entry.uid).await? =>
            {
                Ok(())
            }
            Task::Repair(name, listing) => {
                // Another cluster may have written it since, with a pin or a newer entry.
                let found =
                    bucket.record(&records::path(name)).await.context("cannot read an entry")?;
                match found {
                    None => bucket
                        .write_record(name, listing, self.writer.interest.clone())
                        .await
                        .context("cannot write an entry"),
                    Some(_) => Ok(()),
                }
            }
            Task::MarkUse(name) => {
                bucket.mark_use(name, &self.writer.interest).await.context("cannot record a use")
            }
            Task::DeleteRecord { name, removed } => {
                if *removed {
                    bucket.set_removed(name, true).await.context("cannot delete an entry")?;
                }
                bucket.delete_record(name).await.context("cannot delete an entry")
            }
            Task::WriteBlock(block) => {
                bucket.write_block(block).await.context("cannot write a block")
            }
            Task::DeleteBlock(id) => bucket.delete_block(*id).await.context("cannot lift a block"),
            Task::WriteJob(job, runs) => {
                bucket.write_runs(job, runs).await.context("cannot write a job")
            }
            Task::Nothing => Ok(()),
            Task::DeleteBlob(digest) => {
                bucket.delete(&blobs::path(*digest)).await.context("cannot delete a program")
            }
        }?;
        attempt.succeeded();
        Ok(true)
    }

    /// Has a holder upload the blob, and returns whether there is one. The leader stands in only
    /// for holders that cannot write to the bucket.
    async fn upload(&self, blob: Blob, mut on_sent: impl FnMut(u64)) -> Result<bool> {
        let Writer { bucket, tenure, replica, .. } = self.writer;
        let blob_id = replica.read().blobs().id_of(blob.digest);
        let holders = blob_id.map(|it| tenure.inspect(|leader| leader.holders(it)));
        let (holders, me) = (holders.unwrap_or_default(), tenure.vote.leader_id.node_id);
        if holders.iter().all(|holder| holder.id != me) {
            for holder in holders.iter().filter(|it| it.has_bucket && it.protocol >= 3) {
                let goes_on = |bytes| {
                    on_sent(bytes);
                    tenure.inspect(|leader| leader.linked(holder.id).is_some())
                };
                match self.transfers.upload_from(holder, blob, goes_on).await {
                    Ok(()) => return Ok(true),
                    Err(error) => tracing::debug!(holder.name, "cannot upload a program: {error}"),
                }
                // There is no use in fetching the blob for a bucket that is down for all.
                bucket.probe().await?;
            }
        }
        self.transfers.upload(bucket, blob, on_sent).await
    }

    /// For a blob that no node can give. The bucket may be a copy of the last one, or may have
    /// seemed to lack the blob only for a while.
    async fn is_there_already(&self, blob: Blob) -> Result<bool> {
        if self.look_again.lock().peek(&blob.digest).is_some_and(|&at| Instant::now() < at) {
            return Ok(false);
        }
        let read = async {
            Feed::from(self.writer.bucket.open_blob(blob.digest).await?).verify(blob).await
        };
        let pause = match read.await {
            Ok(()) => return Ok(true),
            Err(error) if error.kind() == io::ErrorKind::NotFound => MISSING_FOR,
            Err(error) if blobs::is_damage(&error) => DAMAGED_FOR,
            Err(error) => return Err(error).context("cannot read a program"),
        };
        self.look_again.lock().put(blob.digest, Instant::now() + pause);
        Ok(false)
    }
}
