//! Keeps blobs from filling the disk, on which the Raft log must still be able to grow.

use std::io;
use std::path::Path;

const RESERVE_BYTES: u64 = 64 << 20;

pub struct Room {
    pub free: u64,
    reserve: u64,
}

impl Room {
    pub(super) fn on(path: &Path) -> io::Result<Room> {
        let disk = rustix::fs::statvfs(path)?;
        // Some network file systems give no size.
        if disk.f_blocks == 0 {
            return Ok(Room { free: u64::MAX, reserve: 0 });
        }
        let reserve = RESERVE_BYTES.min(disk.f_blocks.saturating_mul(disk.f_frsize) / 8);
        Ok(Room { free: disk.f_bavail.saturating_mul(disk.f_frsize), reserve })
    }

    pub fn for_blobs(&self) -> u64 {
        self.free.saturating_sub(self.reserve)
    }

    /// The bytes that would have to go for a blob of this size to fit.
    pub fn shortage(&self, size: u64) -> u64 {
        (size + self.reserve).saturating_sub(self.free)
    }
}
