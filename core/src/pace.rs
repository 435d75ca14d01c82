//! Whether a worker that could compile a program does better to wait for its download.

use std::time::Duration;

/// A download's first moments say little of its pace.
const WARM_UP: Duration = Duration::from_millis(1500);
const DISK_BYTES_PER_SECOND: f64 = 100e6;

/// A worker's wait for one blob.
pub struct Wait {
    /// What it would take to compile the program instead. Zero if nobody has said.
    pub compile_time: Duration,
    /// The time that the worker is ready to lose, beyond that of the compile.
    pub slack: Duration,
}

impl Wait {
    /// How long a node may take to check its own copy of so many bytes.
    pub fn for_disk(&self, bytes: u64) -> Duration {
        self.slack
            + self.compile_time
            + Duration::from_secs_f64(bytes as f64 / DISK_BYTES_PER_SECOND)
    }

    /// Whether the worker should go on waiting. `done` of the blob's `chunks` are here, and
    /// `gained` of them came in the time that it has `waited`.
    pub fn goes_on(&self, waited: Duration, gained: usize, done: usize, chunks: usize) -> bool {
        // The next chunk is counted as here, so that one which is merely large is no standstill.
        let left = waited.mul_f64(chunks.saturating_sub(done) as f64 / (gained + 1) as f64);
        let patience = self.slack + self.compile_time / 10;
        match gained {
            _ if waited < WARM_UP.min(patience) => true,
            0 => waited < patience,
            _ if done == chunks => waited < self.slack + self.compile_time,
            _ => left <= self.compile_time || waited + left <= self.slack + self.compile_time,
        }
    }
}
