//! Writes and deletes blobs and records, so that they match the catalog.

use std::collections::HashSet;
use std::io;
use std::ops::Bound;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures::{StreamExt, stream};
use tpucache_core::catalog::{Chore, Serial, Task};
use tpucache_core::{Blob, Digest};

use super::clerk::{Clerk, Headway};
use super::{AT_ONCE, blobs, records};
use crate::transfer;

const PER_TURN: usize = 256;
/// How long an object is taken to stay as it was found.
const MISSING_FOR: Duration = Duration::from_secs(2);
const DAMAGED_FOR: Duration = Duration::from_secs(3600);

impl Clerk<'_> {
    pub(super) async fn follow_entries(&self) -> Result<Headway> {
        let tasks = self.next_tasks();
        let (mut done, mut uploaded, mut failure) = (Vec::new(), HashSet::new(), None);
        for stage in 0..Task::STAGES {
            let ready: Vec<usize> = (0..tasks.len())
                .filter(|&index| tasks[index].2.stage() == stage)
                .filter(|&index| tasks[index].2.is_ready(&self.node.replica.read(), &uploaded))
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
            self.finish(done).await?;
        } else if tasks.len() == PER_TURN {
            tokio::time::sleep(tpucache_core::leader::TICK).await;
        }
        failure.map_or(Ok(headway), Err)
    }

    /// Goes round the backlog, so that chores which are stuck do not hide the others.
    fn next_tasks(&self) -> Vec<(Chore, Serial, Task)> {
        let (catalog, mut cursor) = (self.node.replica.read(), self.cursor.lock());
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
        self.tenure.confirmed().await;
        let bucket = self.bucket;
        match task {
            Task::Upload(blob) => {
                let Some(file) = self.node.fetch(*blob).await? else {
                    return self.is_there_already(*blob).await;
                };
                bucket.upload(file).await.context("cannot upload a program")
            }
            Task::Write(name, listing) => {
                bucket.write(&records::path(name), listing).await.context("cannot write an entry")
            }
            Task::DeleteRecord(name) => {
                bucket.delete(&records::path(name)).await.context("cannot delete an entry")
            }
            Task::DeleteBlob(digest) => {
                bucket.delete(&blobs::path(*digest)).await.context("cannot delete a program")
            }
        }
        .map(|()| true)
    }

    /// For a blob that no node can give. The bucket may be a copy of the last one, or may have
    /// seemed to lack the blob only for a while.
    async fn is_there_already(&self, blob: Blob) -> Result<bool> {
        if self.look_again.lock().peek(&blob.digest).is_some_and(|&at| Instant::now() < at) {
            return Ok(false);
        }
        let read =
            async { transfer::verify(self.bucket.open_blob(blob.digest).await?, blob).await };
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
