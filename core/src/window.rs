//! How much a source may send ahead of what its reader has taken.
//!
//! Too little wastes a long link. Too much waits in the queues of a slow one, and heartbeats wait
//! behind it. So the window is what has arrived in the last two round trips: it doubles with each
//! while the link has room, and on a full link it queues for one round trip more.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// What may be on its way however slow the link is. It has to hold the largest piece twice.
pub const LEAST_BYTES: u64 = 256 << 10;
/// The first window grows by this much for each second of a round trip, as if the link had
/// 100 Mbit/s. TCP's own start is then the only one.
const FIRST_BYTES_PER_SECOND: f64 = 12.5e6;
/// Covers the moments in which the reader is busy with what it has.
const SLACK: Duration = Duration::from_millis(10);
/// A longer round trip was measured behind a queue, or on a busy host.
const LONGEST_ROUND_TRIP: Duration = Duration::from_millis(150);

pub struct Window {
    span: Duration,
    received: u64,
    /// What had been received before each arrival within the span.
    arrivals: VecDeque<(Instant, u64)>,
    allowed: u64,
}

impl Window {
    pub fn new(round_trip: Duration) -> Window {
        let round_trip = round_trip.min(LONGEST_ROUND_TRIP);
        let allowed = LEAST_BYTES + (FIRST_BYTES_PER_SECOND * round_trip.as_secs_f64()) as u64;
        Window { span: 2 * round_trip + SLACK, received: 0, arrivals: VecDeque::new(), allowed }
    }

    /// The source begins no piece once it has sent this many bytes in all.
    pub fn allowed(&self) -> u64 {
        self.allowed
    }

    /// Takes note of a piece. Returns a new allowance, if it is worth a message.
    pub fn arrived(&mut self, bytes: u64, now: Instant) -> Option<u64> {
        while self.arrivals.pop_front_if(|(at, _)| now - *at > self.span).is_some() {}
        self.arrivals.push_back((now, self.received));
        self.received += bytes;
        let window = LEAST_BYTES + self.received - self.arrivals[0].1 - bytes;
        let is_due = self.received + window >= self.allowed + window / 4;
        is_due.then(|| self.received + window).inspect(|&allowed| self.allowed = allowed)
    }
}
