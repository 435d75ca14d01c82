//! A moment, as the state machines are told it.

use std::ops::Add;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

/// Milliseconds since the Unix epoch. As a cluster's *age*, the milliseconds that it has been led.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Time(pub u64);

impl Time {
    /// The milliseconds from `other` to this, which may be before it.
    pub(crate) fn offset_from(self, other: Time) -> i64 {
        self.0.wrapping_sub(other.0) as i64
    }

    pub(crate) fn shifted(self, milliseconds: i64) -> Time {
        Time(self.0.saturating_add_signed(milliseconds))
    }

    pub fn before(self, span: Duration) -> Time {
        Time(self.0.saturating_sub(span.as_millis().try_into().unwrap_or(u64::MAX)))
    }

    /// How long after `earlier` this is, or zero.
    pub fn since(self, earlier: Time) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0))
    }
}

impl Add<Duration> for Time {
    type Output = Time;

    fn add(self, span: Duration) -> Time {
        Time(self.0.saturating_add(span.as_millis().try_into().unwrap_or(u64::MAX)))
    }
}

impl From<SystemTime> for Time {
    fn from(moment: SystemTime) -> Time {
        Time(0) + moment.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()
    }
}
