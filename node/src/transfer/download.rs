//! Fetches one blob, from one source after another, never storing a chunk twice.

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures::{StreamExt, TryFutureExt};
use tokio::sync::watch;
use tokio::time::{Instant, MissedTickBehavior};
use tpucache_core::catalog::{BucketCommand, Command};
use tpucache_core::chunks::chunk_count;
use tpucache_core::uplink::{Answer, Ask, PACE_EVERY, Pace, Up};
use tpucache_core::{Blob, Error, RequestId, Result, limits};

use super::Cause;
use super::intake::Intake;
use super::piece::{RUN, unpack};
use super::progress::Progress;
use crate::bucket;
use crate::node::{Node, blocking, new_request_id};
use crate::peer::{self, Link, Purpose};
use crate::store::{BlobFile, disk_error};
use crate::uplink::{Patience, unexpected};

/// Sources that may fail one after another without yielding a chunk.
const FRUITLESS_SOURCES: usize = 8;

struct Download<'a> {
    node: &'a Arc<Node>,
    /// Of its ask.
    id: RequestId,
    blob: Blob,
    intake: Intake<'a>,
}

/// Why reading stopped short of the end.
enum Break {
    Source(io::Error),
    Disk(io::Error),
    /// The leader has answered anew.
    Redirected(Answer),
}

pub(super) async fn run(
    node: &Arc<Node>,
    blob: Blob,
    cause: Cause,
    progress: &watch::Sender<Progress>,
) -> Result<Option<BlobFile>> {
    // The turn comes before the ask, so the leader never names a source that is still queueing.
    let mut turn = node.downloads.turns.acquire().await;
    let ask = |avoid| Ask::Source { digest: blob.digest, avoid, reading: None };
    let id = new_request_id();
    let mut sources = node.uplink.ask(id, ask(Vec::new()), Patience::Normal)?;
    let mut download = Download { node, id, blob, intake: Intake::new(node, cause, progress) };
    let (mut avoid, mut answer) = (Vec::new(), sources.next().await?.answer);
    loop {
        let source = match answer {
            Answer::Source(source) => source,
            Answer::Bucket => {
                drop(turn);
                turn = node.downloads.bucket_turns.acquire().await;
                match download.read_from_bucket().await? {
                    true => break,
                    false => return Ok(None),
                }
            }
            Answer::Missing => return Ok(None),
            other => return Err(unexpected(&other)),
        };
        let from_chunk = download.intake.chunks();
        let link = peer::dial(node, &source, Purpose::Fetch { blob, from_chunk });
        // A download that has a source goes on without a leader.
        let redirected = async {
            loop {
                match sources.next().await {
                    Ok(reply) => break reply.answer,
                    Err(_) => tokio::time::sleep(PACE_EVERY).await,
                }
            }
        };
        let error = match download.read(link, from_chunk, redirected).await {
            Ok(()) => break,
            Err(Break::Redirected(next)) => {
                tracing::info!(digest = %blob.digest, source = source.name, "moving off a slow chain");
                answer = next;
                continue;
            }
            Err(Break::Disk(error)) => return Err(disk_error(error)),
            Err(Break::Source(error)) => error,
        };
        tracing::info!(digest = %blob.digest, source = source.name, "leaving a source: {error}");
        // A source that broke off after some chunks may be worth another try.
        if download.intake.chunks() > from_chunk {
            avoid.clear();
        } else if avoid.len() == FRUITLESS_SOURCES {
            let why = format!("cannot fetch the program from {:?}: {error}", source.name);
            return Err(Error::unavailable(why));
        } else {
            avoid.push(source.id);
        }
        sources.amend(|standing| *standing = ask(avoid.clone()));
        answer = sources.next().await?.answer;
    }
    let kept = download.keep().await;
    drop(turn);
    kept.map(Some).map_err(disk_error)
}

impl Download<'_> {
    /// A failure is a miss, and the leader is told so that the next one need not find it out.
    async fn read_from_bucket(&mut self) -> Result<bool> {
        let (node, digest) = (self.node, self.blob.digest);
        let url = node.replica.read().backlog().url().map(String::from);
        let Some(bucket) =
            node.bucket.as_ref().filter(|bucket| Some(bucket.url()) == url.as_deref())
        else {
            let why = format!("{:?} was not given the leader's --object-store", node.me.name);
            node.uplink.tell(|| Some(Up::BucketFailed(why)));
            return Ok(false);
        };
        let error = match self.read(bucket.open_blob(digest), 0, std::future::pending()).await {
            Ok(()) => return Ok(true),
            Err(Break::Redirected(answer)) => return Err(unexpected(&answer)),
            Err(Break::Disk(error)) => return Err(disk_error(error)),
            Err(Break::Source(error)) => error,
        };
        tracing::warn!(%digest, "cannot read a program from the object store: {error}");
        if bucket::is_damage(&error) {
            let lost = Command::Bucket(BucketCommand::Lost(digest));
            node.change(new_request_id(), lost, Patience::Normal).await?;
        } else {
            let why = limits::abridge(&format!("cannot read a program: {error}"));
            node.uplink.tell(|| Some(Up::BucketFailed(why)));
        }
        Ok(false)
    }

    /// Reads a link that begins with chunk `first`, and keeps the leader told of the pace.
    async fn read(
        &mut self,
        link: impl Future<Output = io::Result<Link>> + Send,
        first: usize,
        redirected: impl Future<Output = Answer>,
    ) -> Result<(), Break> {
        let (blob, received) = (self.blob, &self.node.downloads.received);
        let chunks = link.and_then(|link| unpack(link, blob, first)).try_flatten_stream();
        let (mut runs, mut redirected) = (chunks.ready_chunks(RUN).boxed(), pin!(redirected));
        let mut since = (Instant::now(), received.load(Ordering::Relaxed));
        let mut reports = tokio::time::interval_at(since.0 + PACE_EVERY, PACE_EVERY);
        reports.set_missed_tick_behavior(MissedTickBehavior::Delay);
        while self.intake.chunks() < chunk_count(blob.size) {
            let run = tokio::select! {
                Some(run) = runs.next() => run,
                answer = &mut redirected => return Err(Break::Redirected(answer)),
                _ = reports.tick() => {
                    let now = (Instant::now(), received.load(Ordering::Relaxed));
                    self.report(((now.1 - since.1) as f64 / (now.0 - since.0).as_secs_f64()) as u64);
                    since = now;
                    continue;
                }
            };
            let mut chunks = Vec::new();
            let read = run.into_iter().try_for_each(|chunk| chunk.map(|chunk| chunks.push(chunk)));
            let bytes = chunks.iter().map(|chunk| chunk.piece.size() as u64).sum();
            received.fetch_add(bytes, Ordering::Relaxed);
            chunks.retain(|chunk| chunk.index >= self.intake.chunks());
            self.intake.take(chunks).await.map_err(Break::Disk)?;
            read.map_err(Break::Source)?;
        }
        Ok(())
    }

    /// Workers and peers have the blob before its sync, but it counts as a copy only after it.
    async fn keep(&mut self) -> io::Result<BlobFile> {
        let (file, unsynced) = self.intake.store().await?;
        if let Some(unsynced) = unsynced {
            self.report(0);
            self.intake.hand_over();
            // The store drops a blob that it cannot sync. Those who read it have it all the same.
            drop(blocking(|| unsynced.sync()).await);
            self.node.report_holdings();
        }
        Ok(file)
    }

    fn report(&self, bytes_per_second: u64) {
        let pace = Pace { chunks: self.intake.chunks() as u64, bytes_per_second };
        self.node.uplink.tell(|| Some(Up::Progress(self.id, pace)));
    }
}
