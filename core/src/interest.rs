//! How clusters that share a bucket respect each other's use of an entry.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::ClusterId;
use crate::uplink::PING_EVERY;

/// An entry's last use is recorded no more often than this, or than ten times in its life.
const COARSEST: Duration = Duration::from_secs(600);
/// Allows for the delay of a write, and for stores that round their times.
const MARGIN: Duration = Duration::from_secs(2);

/// What a cluster leaves in the bucket when it writes or uses an entry.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Interest {
    pub cluster: ClusterId,
    pub time_to_live: Option<Duration>,
}

impl Interest {
    /// How much longer this keeps an entry from expiring in `judge`, `since` it was written.
    pub fn lasts(&self, judge: &ClusterId, since: Duration) -> Duration {
        match self.time_to_live {
            // The judge has found its own use to be long enough ago.
            _ if self.cluster == *judge => Duration::ZERO,
            Some(span) => with_delays(span).saturating_add(MARGIN).saturating_sub(since),
            None => Duration::MAX,
        }
    }
}

/// How coarsely uses are recorded.
pub fn grain(time_to_live: Option<Duration>) -> Duration {
    time_to_live.map_or(COARSEST, |span| COARSEST.min(span / 10))
}

/// The time to live with a margin, since the true last use may be later than the recorded one, and
/// may not be reported yet.
pub(crate) fn with_delays(time_to_live: Duration) -> Duration {
    time_to_live.saturating_add(grain(Some(time_to_live)) + PING_EVERY)
}
