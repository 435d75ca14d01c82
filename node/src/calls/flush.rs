//! Waits for the bucket to catch up with the catalog.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};
use tpucache_core::flush::{Flush, Progress, Shortfall, Traffic};
use tpucache_core::node::link::Patience;
use tpucache_core::uplink::{Answer, Ask};
use tpucache_core::{Error, Key, Result, Scope, Time, limits};
use tpucache_proto::v1::{FlushRequest, FlushResponse};

use super::counts::HitCounts;
use crate::bucket::Bucket;
use crate::leader::Office;
use crate::replica::Replica;
use crate::seams::clock::now;
use crate::uplink::Uplink;

const LOOK_EVERY: Duration = Duration::from_millis(50);
const PROBE_EVERY: Duration = Duration::from_secs(1);
const PROBE_WITHIN: Duration = Duration::from_secs(5);
const NAMED_KEYS: usize = 100;

#[derive(Clone)]
pub struct Flusher {
    pub(crate) replica: Arc<Replica>,
    pub(crate) uplink: Arc<Uplink>,
    pub(crate) bucket: Option<Arc<Bucket>>,
    pub(crate) office: Office,
    pub(crate) hit_counts: HitCounts,
}

impl Flusher {
    pub async fn flush(&self, scope: Scope, request: FlushRequest) -> Result<FlushResponse> {
        self.hit_counts.hand_over().await;
        self.uplink.sync(Patience::Normal).await?;
        if self.replica.read().backlog().url().is_none() {
            return Err(Error::FailedPrecondition("the cluster has no object store".into()));
        }
        if self.bucket.as_ref().is_some_and(|bucket| bucket.is_read_only) {
            return Ok(FlushResponse { problem: self.problem().await, ..FlushResponse::default() });
        }
        let mut flush = Flush::new(&self.replica.read(), Time(0));
        let start = request.since_unix_ms.map_or_else(now, Time);
        let silence = if request.no_wait { None } else { self.wait_for(&mut flush).await.err() };
        let Shortfall { entries, removals, fingerprints } =
            flush.shortfall(&self.replica.read(), scope, start);
        let shown = |key: &Key| match key.is_plain() {
            true => limits::abridge(key.prefix()),
            false => limits::abridge(&key.to_string()),
        };
        Ok(FlushResponse {
            missing_entries: entries.len() as u64,
            missing_keys: entries.iter().take(NAMED_KEYS).map(shown).collect(),
            missing_removals: removals,
            missing_fingerprints: fingerprints,
            problem: self.problem().await.or(silence),
        })
    }

    async fn problem(&self) -> Option<String> {
        match self.uplink.consult(Ask::Overview).await? {
            Answer::Overview(overview) => overview.bucket_problem,
            _ => None,
        }
    }

    /// Fails if it has found the bucket not answering.
    async fn wait_for(&self, flush: &mut Flush) -> Result<(), String> {
        let began = Instant::now();
        loop {
            let (traffic, elapsed) = (self.traffic(), Time(0) + began.elapsed());
            let progress = flush.progress(&self.replica.read(), traffic, elapsed);
            match (progress, &self.bucket) {
                (Progress::Done | Progress::Stalled, _) => return Ok(()),
                (Progress::Slow, Some(bucket)) => {
                    let late = |_| format!("it did not answer within {PROBE_WITHIN:?}");
                    let answer = timeout(PROBE_WITHIN, bucket.probe()).await.map_err(late)?;
                    answer.map_err(|error| error.to_string())?;
                    sleep(PROBE_EVERY).await;
                }
                (Progress::Moving | Progress::Slow, _) => sleep(LOOK_EVERY).await,
            }
        }
    }

    /// Only the leader writes, so any other node must assume that it is at work.
    fn traffic(&self) -> Traffic {
        let writing = self.bucket.as_ref().filter(|_| self.office.tenure().is_some());
        writing.map_or(Traffic { sent: 0, busy: true }, |bucket| bucket.meter.traffic())
    }
}
