//! Slack is the total time that a worker is ready to lose to a slow cache when it could compile
//! instead. Slow calls spend it, and it slowly comes back.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// Together with the time that it takes to find a node hung, a job loses under ten seconds.
const AT_FIRST: Duration = Duration::from_secs(5);
const REGAINED_PER_SECOND: f64 = 1.0 / 60.0;
/// What a healthy cache takes for a call is not counted as lost.
const FREE: Duration = Duration::from_millis(50);
const FREE_BYTES_PER_SECOND: f64 = 50e6;

pub(crate) struct Slack(Mutex<(Duration, Instant)>);

impl Default for Slack {
    fn default() -> Slack {
        Slack(Mutex::new((AT_FIRST, Instant::now())))
    }
}

impl Slack {
    pub fn left(&self) -> Duration {
        self.spend(Duration::ZERO)
    }

    /// Returns what is left.
    pub fn spend(&self, lost: Duration) -> Duration {
        let (left, at) = &mut *self.0.lock();
        let regained = std::mem::replace(at, Instant::now()).elapsed().mul_f64(REGAINED_PER_SECOND);
        *left = (*left + regained).min(AT_FIRST).saturating_sub(lost);
        *left
    }
}

/// The time in which a healthy cache moves so many bytes.
pub(crate) fn free_for(bytes: u64) -> Duration {
    FREE + Duration::from_secs_f64(bytes as f64 / FREE_BYTES_PER_SECOND)
}
