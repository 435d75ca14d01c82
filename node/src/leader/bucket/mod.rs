//! The leader's work for the bucket, in lanes, so that a large upload holds up neither fingerprints
//! nor reading.

mod audit;
mod blocks;
mod entries;
mod expiry;
mod fingerprints;
mod scan;
mod writer;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::future::{BoxFuture, join, join_all};
use futures::{FutureExt, StreamExt};
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tpucache_core::Key;

use self::entries::Entries;
use self::expiry::Expiry;
use self::fingerprints::Fingerprints;
use self::writer::Headway;
pub use self::writer::Writer;
use crate::bucket::is_throttled;
use crate::transfers::Transfers;

const RETRY: Duration = Duration::from_secs(1);
/// A store that asks for more pauses than this is falling behind.
const PAUSES_IN_A_ROW: u32 = 10;

/// Takes one turn of a lane.
type Lane<'a> = &'a (dyn Fn() -> BoxFuture<'a, Result<Headway>> + Sync);

/// `lookups` are the keys that workers have missed.
pub async fn keep_in_step(
    writer: &Writer<'_>,
    transfers: &Arc<Transfers>,
    lookups: mpsc::Receiver<Key>,
) -> Infallible {
    let (fingerprints, entries, expiry) =
        (Fingerprints::new(writer), Entries::new(writer, transfers), Expiry::new(writer));
    let reading: [Lane; _] =
        [&|| fingerprints.follow().boxed(), &|| scan::scan(writer).boxed(), &|| {
            blocks::follow(writer).boxed()
        }];
    let writing: [Lane; _] =
        [&|| entries.follow().boxed(), &|| audit::audit(writer, &fingerprints).boxed(), &|| {
            expiry.expire().boxed()
        }];
    let writing = writing.into_iter().filter(|_| !writer.bucket.is_read_only);
    let lanes = Vec::from_iter(reading.into_iter().chain(writing));
    let problems = Mutex::new(vec![None; lanes.len()]);
    let lanes =
        join_all((0..).zip(lanes).map(|(number, lane)| work(writer, lane, number, &problems)));
    let look_up =
        ReceiverStream::new(lookups).for_each_concurrent(None, |key| scan::look_up(writer, key));
    join(lanes.boxed(), look_up.boxed()).await.0[0]
}

async fn work(
    writer: &Writer<'_>,
    lane: Lane<'_>,
    number: usize,
    problems: &Mutex<Vec<Option<String>>>,
) -> Infallible {
    let (mut changes, mut throttled) = (writer.replica.changes(), 0);
    loop {
        changes.mark_unchanged();
        let turn = lane().await;
        throttled = if turn.as_ref().is_err_and(is_throttled) { throttled + 1 } else { 0 };
        if !(1..=PAUSES_IN_A_ROW).contains(&throttled) {
            let problem = turn.as_ref().err().map(|it| format!("{it:#}"));
            report(writer, &mut problems.lock(), number, problem);
        }
        match turn {
            Ok(Headway::Made) => {}
            Ok(Headway::NothingToDo) => drop(changes.changed().await),
            Ok(Headway::DoneUntil(then)) => tokio::time::sleep_until(then).await,
            Ok(Headway::Blocked) | Err(_) => tokio::time::sleep(RETRY).await,
        }
    }
}

/// Logs only the start and the end of an outage.
fn report(writer: &Writer, problems: &mut [Option<String>], lane: usize, problem: Option<String>) {
    let before = problems.iter().any(Option::is_some);
    problems[lane] = problem;
    let first = problems.iter().flatten().next().cloned();
    match &first {
        Some(why) if !before => tracing::warn!(?why, "the object store is falling behind"),
        None if before => tracing::info!("the object store is catching up"),
        None => return,
        Some(_) => {}
    }
    writer.tenure.step(|leader, _| leader.followed(first.map_or(Ok(()), Err)));
}
