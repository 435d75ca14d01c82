//! The time. Monotonic time is Tokio's, which a simulator can pause and advance.

use std::io;
use std::time::{Duration, Instant, SystemTime};

use tokio::time::{Interval, MissedTickBehavior};
use tpucache_core::Time;

use super::simulator::SIMULATOR;

/// The wall clock, which may be wrong or be set.
pub fn now() -> Time {
    SIMULATOR.get().map_or_else(|| SystemTime::now().into(), |it| it.wall_clock())
}

/// The monotonic clock, as the core takes it.
pub fn instant() -> Instant {
    tokio::time::Instant::now().into_std()
}

/// Ticks when the wall clock is at a multiple of the period. Waking is most of what an idle leader
/// does, and this way it wakes once for its own work and for the pings of all the nodes.
pub fn beat(period: Duration) -> Interval {
    let past = Duration::from_millis(now().0 % period.as_millis() as u64);
    let mut beat = tokio::time::interval_at((instant() + period - past).into(), period);
    beat.set_missed_tick_behavior(MissedTickBehavior::Skip);
    beat
}

pub async fn within<T>(
    limit: Duration,
    work: impl Future<Output = io::Result<T>>,
) -> io::Result<T> {
    let late = |_| io::Error::new(io::ErrorKind::TimedOut, format!("no answer within {limit:?}"));
    tokio::time::timeout(limit, work).await.map_err(late)?
}
