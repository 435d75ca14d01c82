//! Fetches one blob, from one source after another, never storing a chunk twice.

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use futures::{StreamExt, TryFutureExt};
use tokio::sync::{Semaphore, watch};
use tokio::time::{Instant, MissedTickBehavior};
use tpucache_core::catalog::{BucketCommand, Command};
use tpucache_core::chunks::chunk_count;
use tpucache_core::eviction::Role;
use tpucache_core::node::link::Patience;
use tpucache_core::uplink::{Answer, Ask, PACE_EVERY, Pace, Up};
use tpucache_core::{Blob, Error, RequestId, Result, limits};

use super::feed::{Feed, SpareLinks};
use super::intake::{Cause, Intake};
use super::piece::RUN;
use super::precedence::{Asked, Precedence};
use super::progress::Progress;
use crate::bucket::Bucket;
use crate::bucket::blobs::is_damage;
use crate::evictor::Evictor;
use crate::inventory::Inventory;
use crate::peers::Peers;
use crate::replica::Replica;
use crate::seams::random;
use crate::seams::threads::blocking;
use crate::store::{BlobFile, disk_error};
use crate::uplink::{Uplink, unexpected};

const DOWNLOADS_AT_ONCE: usize = 32;
/// Sources that may fail one after another without yielding a chunk.
const FRUITLESS_SOURCES: usize = 8;

/// Where downloads come from, and where they go.
pub struct Sources {
    pub uplink: Arc<Uplink>,
    pub peers: Arc<Peers>,
    pub bucket: Option<Arc<Bucket>>,
    pub replica: Arc<Replica>,
    pub inventory: Arc<Inventory>,
    pub evictor: Arc<Evictor>,
}

impl Sources {
    /// This node's bucket, if that is the cluster's.
    pub(super) fn clusters_bucket(&self) -> Result<&Bucket, String> {
        let is_the_clusters = |it: &&Bucket| Some(it.url()) == self.replica.read().backlog().url();
        let name = &self.peers.profile.me.name;
        let other = || format!("{name:?} was not given the leader's --object-store");
        self.bucket.as_deref().filter(is_the_clusters).ok_or_else(other)
    }
}

/// What all of a node's downloads share of its link.
pub(super) struct Bandwidth {
    turns: Semaphore,
    /// Apart, so that a slow bucket holds up no second copy.
    bucket_turns: Semaphore,
    spare_links: Arc<SpareLinks>,
    precedence: Precedence,
    /// The bytes that all downloads have read, as they travelled.
    pub received: AtomicU64,
}

impl Default for Bandwidth {
    fn default() -> Bandwidth {
        let turns = || Semaphore::new(DOWNLOADS_AT_ONCE);
        let (spare_links, precedence, received) = Default::default();
        Bandwidth { turns: turns(), bucket_turns: turns(), spare_links, precedence, received }
    }
}

struct Download<'a> {
    from: &'a Sources,
    bandwidth: &'a Bandwidth,
    asked: &'a Asked,
    /// The id under which this download asks the leader for sources.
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
    /// It is a guess, and another download needs the link.
    GaveWay,
}

enum Ending {
    Fetched(BlobFile),
    Missing,
    GaveWay,
}

pub(super) async fn run(
    from: &Sources,
    bandwidth: &Bandwidth,
    blob: Blob,
    cause: Cause,
    (progress, asked): &(watch::Sender<Progress>, Asked),
) -> Result<Option<BlobFile>> {
    let _demand = (cause != Cause::Guess).then(|| bandwidth.precedence.demand());
    let intake = Intake::new(&from.evictor, cause, progress);
    let mut download = Download { from, bandwidth, asked, id: random::request_id(), blob, intake };
    loop {
        if cause == Cause::Guess {
            bandwidth.precedence.free(asked).await;
            download.intake.set_paused(false);
        }
        match download.attempt().await? {
            Ending::Fetched(file) => return Ok(Some(file)),
            Ending::Missing => return Ok(None),
            Ending::GaveWay => download.intake.set_paused(true),
        }
        // The leader may still be answering under the old id.
        download.id = random::request_id();
    }
}

impl Download<'_> {
    async fn attempt(&mut self) -> Result<Ending> {
        let Download { from, bandwidth, blob, .. } = *self;
        // The turn comes before the ask, so the leader never names a source that is still queueing.
        let mut turn = bandwidth.turns.acquire().await;
        let ask = |avoid| Ask::Source { digest: blob.digest, avoid, reading: None };
        let mut sources = from.uplink.ask(self.id, ask(Vec::new()), Patience::Normal)?;
        let (mut avoid, mut answer) = (Vec::new(), sources.next().await?.answer);
        loop {
            let source = match answer {
                Answer::Source(source) => source,
                Answer::Bucket => {
                    drop(turn);
                    turn = bandwidth.bucket_turns.acquire().await;
                    match self.read_from_bucket().await? {
                        None => break,
                        Some(early) => return Ok(early),
                    }
                }
                Answer::Missing => return Ok(Ending::Missing),
                other => return Err(unexpected(&other)),
            };
            let from_chunk = self.intake.chunks();
            let feed = Feed::open(&from.peers, &bandwidth.spare_links, &source, blob, from_chunk);
            // A download that has a source goes on without a leader.
            let redirected = async {
                loop {
                    match sources.next().await {
                        Ok(reply) => break reply.answer,
                        Err(_) => tokio::time::sleep(PACE_EVERY).await,
                    }
                }
            };
            let error = match self.read(feed, from_chunk, redirected).await {
                Ok(()) => break,
                Err(Break::Redirected(next)) => {
                    tracing::info!(digest = %blob.digest, source = source.name, "moving off a slow chain");
                    answer = next;
                    continue;
                }
                Err(Break::GaveWay) => return Ok(Ending::GaveWay),
                Err(Break::Disk(error)) => return Err(disk_error(error)),
                Err(Break::Source(error)) => error,
            };
            tracing::info!(digest = %blob.digest, source = source.name, "leaving a source: {error}");
            // A source that broke off after some chunks may be worth another try.
            if self.intake.chunks() > from_chunk {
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
        let kept = self.keep().await;
        drop(turn);
        kept.map(Ending::Fetched).map_err(disk_error)
    }

    /// Returns how it ended, unless it got every chunk. A failure is a miss, and the leader is told
    /// so that the next one need not find it out.
    async fn read_from_bucket(&mut self) -> Result<Option<Ending>> {
        let (uplink, digest) = (&self.from.uplink, self.blob.digest);
        let bucket = match self.from.clusters_bucket() {
            Ok(bucket) => bucket,
            Err(why) => {
                uplink.tell(|| Some(Up::BucketFailed(why)));
                return Ok(Some(Ending::Missing));
            }
        };
        let feed = bucket.open_blob(digest).map_ok(Feed::from);
        let error = match self.read(feed, 0, std::future::pending()).await {
            Ok(()) => return Ok(None),
            Err(Break::GaveWay) => return Ok(Some(Ending::GaveWay)),
            Err(Break::Redirected(answer)) => return Err(unexpected(&answer)),
            Err(Break::Disk(error)) => return Err(disk_error(error)),
            Err(Break::Source(error)) => error,
        };
        tracing::warn!(%digest, "cannot read a program from the object store: {error}");
        if is_damage(&error) {
            let lost = Command::Bucket(BucketCommand::Lost(digest));
            uplink.change(random::request_id(), lost, Patience::Normal).await?;
        } else {
            let why = limits::abridge(&format!("cannot read a program: {error}"));
            uplink.tell(|| Some(Up::BucketFailed(why)));
            bucket.doubted.notify_one();
        }
        Ok(Some(Ending::Missing))
    }

    /// Reads a feed that begins with chunk `first`, and keeps the leader told of the pace.
    async fn read(
        &mut self,
        feed: impl Future<Output = io::Result<Feed>> + Send,
        first: usize,
        redirected: impl Future<Output = Answer>,
    ) -> Result<(), Break> {
        let Download { blob, asked, bandwidth: Bandwidth { received, precedence, .. }, .. } = *self;
        let chunks = feed.and_then(|feed| feed.chunks(blob, first)).try_flatten_stream();
        let (mut runs, mut redirected) = (chunks.ready_chunks(RUN).boxed(), pin!(redirected));
        let mut since = (Instant::now(), received.load(Ordering::Relaxed));
        let mut reports = tokio::time::interval_at(since.0 + PACE_EVERY, PACE_EVERY);
        reports.set_missed_tick_behavior(MissedTickBehavior::Delay);
        while self.intake.chunks() < chunk_count(blob.size) {
            let run = tokio::select! {
                Some(run) = runs.next() => run,
                answer = &mut redirected => return Err(Break::Redirected(answer)),
                () = precedence.taken(asked), if !asked.is_cancelled() => return Err(Break::GaveWay),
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
        let (file, stored) = self.intake.store().await?;
        if let Some((unsynced, mut hold)) = stored {
            let Sources { inventory, evictor, .. } = self.from;
            self.report(0);
            self.intake.hand_over();
            let synced = blocking(|| unsynced.sync());
            // A copy that a put waits for has to stay. Any other may itself be what goes.
            if self.intake.cause == Cause::Copy(Role::Promised) {
                hold.settle();
                evictor.tidy().await;
            }
            // The store drops a blob that it cannot sync. Those who read it have it all the same.
            drop((synced.await, hold));
            inventory.report_changes();
            evictor.tidy().await;
        }
        Ok(file)
    }

    fn report(&self, bytes_per_second: u64) {
        let pace = Pace { chunks: self.intake.chunks() as u64, bytes_per_second };
        self.from.uplink.tell(|| Some(Up::Progress(self.id, pace)));
    }
}
