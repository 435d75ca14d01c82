//! The leader's work for the bucket: three lanes of chores, so that a large upload holds up
//! neither fingerprints nor reading, and the looks that misses ask for.

use std::convert::Infallible;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures::{FutureExt, StreamExt};
use lru::LruCache;
use parking_lot::Mutex;
use tokio::sync::{RwLock, mpsc};
use tokio_stream::wrappers::ReceiverStream;
use tpucache_core::catalog::{BucketCommand, Chore, Command, Serial};
use tpucache_core::{Digest, Key};

use super::Bucket;
use crate::leader::Tenure;
use crate::node::{Node, new_request_id};
use crate::uplink::Patience;

const RETRY: Duration = Duration::from_secs(1);
const BAD_OBJECTS: NonZeroUsize = NonZeroUsize::new(1024).unwrap();

pub(super) struct Clerk<'a> {
    pub node: &'a Arc<Node>,
    pub bucket: &'a Bucket,
    pub tenure: &'a Tenure,
    /// Shared from the reading of a record to its commit. A tombstone is cleared only between
    /// those, or a record that was read just before its deletion would come back.
    pub reading: RwLock<()>,
    /// The last chore of the last turn, if there may be more after it.
    pub cursor: Mutex<Option<Chore>>,
    /// When to check again the objects that were missing or damaged.
    pub look_again: Mutex<LruCache<Digest, Instant>>,
    /// Segments of fingerprints that have been written in this tenure.
    pub written: AtomicUsize,
    problems: Mutex<[Option<String>; 3]>,
}

#[derive(Clone, Copy)]
enum Lane {
    Fingerprints,
    Surveys,
    Entries,
}

/// How a lane's turn has ended.
pub(super) enum Headway {
    Made,
    /// What is left has to wait for something else, such as a blob's holder.
    Blocked,
    NothingToDo,
}

pub async fn keep_in_step(
    node: &Arc<Node>,
    tenure: &Tenure,
    recalls: mpsc::Receiver<Key>,
) -> Infallible {
    let Some(bucket) = &node.bucket else { return std::future::pending().await };
    let clerk = Clerk {
        node,
        bucket,
        tenure,
        reading: RwLock::default(),
        cursor: Mutex::default(),
        look_again: Mutex::new(LruCache::new(BAD_OBJECTS)),
        written: AtomicUsize::new(0),
        problems: Mutex::default(),
    };
    let lanes = [Lane::Fingerprints, Lane::Surveys, Lane::Entries].map(|lane| clerk.work(lane));
    let recall =
        ReceiverStream::new(recalls).for_each_concurrent(None, |key| clerk.recall(key)).boxed();
    let (never, ()) = tokio::join!(futures::future::join_all(lanes), recall);
    never[0]
}

impl Clerk<'_> {
    async fn work(&self, lane: Lane) -> Infallible {
        let mut changes = self.node.replica.changes();
        loop {
            changes.mark_unchanged();
            let turn = match lane {
                Lane::Fingerprints => self.follow_fingerprints().await,
                Lane::Surveys => self.survey().await,
                Lane::Entries => self.follow_entries().await,
            };
            self.report(lane, turn.as_ref().err().map(|error| format!("{error:#}")));
            match turn {
                Ok(Headway::Made) => {}
                Ok(Headway::NothingToDo) => drop(changes.changed().await),
                Ok(Headway::Blocked) | Err(_) => tokio::time::sleep(RETRY).await,
            }
        }
    }

    /// Logs only the start and the end of an outage.
    fn report(&self, lane: Lane, problem: Option<String>) {
        let mut problems = self.problems.lock();
        let before = problems.iter().any(Option::is_some);
        problems[lane as usize] = problem;
        let first = problems.iter().flatten().next().cloned();
        match &first {
            Some(why) if !before => tracing::warn!(?why, "the object store is falling behind"),
            None if before => tracing::info!("the object store is catching up"),
            None => return,
            Some(_) => {}
        }
        self.tenure.step(|leader, _| leader.followed(first.map_or(Ok(()), Err)));
    }

    /// Returns once the replica has the change.
    pub async fn commit(&self, command: BucketCommand) -> Result<()> {
        let command = Command::Bucket(command);
        let (_, index) = self.node.change(new_request_id(), command, Patience::Normal).await?;
        self.node.replica.reach(index).await;
        Ok(())
    }

    pub async fn finish(&self, chores: Vec<(Chore, Serial)>) -> Result<()> {
        let _between_reads = self.reading.write().await;
        self.commit(BucketCommand::Followed(chores)).await
    }
}
