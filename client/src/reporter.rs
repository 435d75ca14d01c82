//! Sends a worker's reports of misses and of its run in the background, in batches and in order.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tpucache_core::jobs::Report;
use tpucache_proto::v1::{Miss, MissReport, RunReport};

use crate::client::Client;

/// How long a report waits for others to share its batch.
const LINGER: Duration = Duration::from_millis(250);
const MOST_QUEUED: usize = 1024;
const MOST_QUEUED_BYTES: usize = 16 << 20;
/// Half of what a request to an older node may hold, so that rough sizes will do.
const BATCH_BYTES: usize = 32 << 10;

/// Reports are only a help to people, so one that cannot be sent is dropped without a word.
#[derive(Clone)]
pub struct Reporter(Arc<Shared>);

struct Shared {
    client: Client,
    queue: Mutex<Queue>,
    sending: tokio::sync::Mutex<()>,
    /// All that the process has said of its run, and when it last did.
    run: Mutex<(Report, Instant)>,
}

#[derive(Default)]
struct Queue {
    misses: Vec<(Instant, MissReport)>,
    miss_bytes: usize,
    turned_off: Option<String>,
    run_has_changed: bool,
    flush_is_due: bool,
}

impl Reporter {
    pub fn new(client: &Client) -> Reporter {
        let (queue, sending) = Default::default();
        let run = Mutex::new((Report::default(), Instant::now()));
        Reporter(Arc::new(Shared { client: client.impatient(), queue, sending, run }))
    }

    /// Returns at once. It needs a Tokio runtime.
    pub fn miss(&self, report: MissReport) {
        self.enqueue(|queue| {
            if queue.misses.len() < MOST_QUEUED && queue.miss_bytes < MOST_QUEUED_BYTES {
                queue.miss_bytes += size(&report);
                queue.misses.push((Instant::now(), report));
            }
        });
    }

    /// Adds to the report of this process's run, whose `age` is kept up to date. It is sent once it
    /// has its `ranks`. Returns at once.
    pub fn run(&self, change: impl FnOnce(&mut Report)) {
        let (report, changed) = &mut *self.0.run.lock();
        report.age += std::mem::replace(changed, Instant::now()).elapsed();
        change(report);
        if report.ranks > 0 {
            self.enqueue(|queue| queue.run_has_changed = true);
        }
    }

    /// Says which setting keeps this worker from using the cache. Returns at once.
    pub fn turned_off(&self, by: String) {
        self.enqueue(|queue| queue.turned_off = Some(by));
    }

    /// Reports a miss now, and returns its reasons if they come `within` that time.
    pub async fn explain(&self, report: MissReport, within: Duration) -> Option<Miss> {
        self.send_within(Some((Instant::now(), report)), within).await
    }

    /// Sends what is queued, as a process should before it ends.
    pub async fn flush(&self, within: Duration) {
        self.send_within(None, within).await;
    }

    fn enqueue(&self, add: impl FnOnce(&mut Queue)) {
        let mut queue = self.0.queue.lock();
        add(&mut queue);
        if !std::mem::replace(&mut queue.flush_is_due, true) {
            let shared = self.0.clone();
            tokio::spawn(async move {
                tokio::time::sleep(LINGER).await;
                shared.send(None).await
            });
        }
    }

    /// The sending goes on after the wait for it has ended.
    async fn send_within(
        &self,
        last: Option<(Instant, MissReport)>,
        limit: Duration,
    ) -> Option<Miss> {
        let shared = self.0.clone();
        let sending = tokio::spawn(async move { shared.send(last).await });
        tokio::time::timeout(limit, sending).await.ok()?.ok()?
    }
}

impl Shared {
    /// Sends the queue and then `last`, and returns the final answer.
    async fn send(&self, last: Option<(Instant, MissReport)>) -> Option<Miss> {
        let _in_order = self.sending.lock().await;
        let Queue { misses, turned_off, run_has_changed, .. } =
            std::mem::take(&mut *self.queue.lock());
        if run_has_changed && self.client.jobs().report(&self.run_report()).await.is_err() {
            // It goes with the next batch, or at the end.
            self.queue.lock().run_has_changed = true;
        }
        if let Some(by) = turned_off {
            self.client.report_turned_off(&by).await.ok()?;
        }
        let mut reports = misses.into_iter().chain(last).peekable();
        let mut answer = None;
        while let Some(first) = reports.next() {
            let (mut bytes, mut batch) = (size(&first.1), vec![first]);
            while let Some(next) = reports.next_if(|(_, next)| bytes + size(next) <= BATCH_BYTES) {
                bytes += size(&next.1);
                batch.push(next);
            }
            answer =
                self.client.report_misses(batch.into_iter().map(aged).collect()).await.ok()?.pop();
        }
        answer
    }

    fn run_report(&self) -> RunReport {
        let (report, changed) = &*self.run.lock();
        RunReport { age_ms: (report.age + changed.elapsed()).as_millis() as u64, ..report.into() }
    }
}

/// Adds the time that a report was queued to its age.
fn aged((queued, report): (Instant, MissReport)) -> MissReport {
    MissReport {
        age_ms: report.age_ms.saturating_add(queued.elapsed().as_millis() as u64),
        ..report
    }
}

fn size(report: &MissReport) -> usize {
    let key = report.key.as_ref().map_or(0, |key| key.prefix.len());
    let parts: usize = report.parts.iter().map(|(name, part)| name.len() + part.len()).sum();
    64 + key + parts + report.cause.len() + report.not_stored.len() + report.sketch.len()
}
