//! Keeps blobs from filling the disk, which the host needs too, and so does the Raft log.

use std::sync::Arc;

use parking_lot::Mutex;
use tpucache_core::eviction::{KeepFree, Space};

use crate::seams::disk::Volume;

const FOR_THE_LOG: Space = Space { bytes: 64 << 20, files: 1024 };

pub struct Room {
    /// Less what has been promised to blobs on their way in.
    pub free: Space,
    pub block_bytes: u64,
    /// The whole disk, less the reserve.
    pub for_all_blobs: u64,
    reserve: Space,
}

impl Room {
    pub(super) fn on(volume: Volume, keep_free: KeepFree, promised: Space) -> Room {
        let Volume { total, free, block_bytes } = volume;
        let known = |total: u64, free: u64| if total == 0 { u64::MAX } else { free };
        let for_the_host = keep_free.of(total);
        let reserve = Space {
            bytes: FOR_THE_LOG.bytes.min(total.bytes / 8).max(for_the_host.bytes),
            files: FOR_THE_LOG.files.min(total.files / 8).max(for_the_host.files),
        };
        Room {
            free: Space {
                bytes: known(total.bytes, free.bytes).saturating_sub(promised.bytes),
                files: known(total.files, free.files).saturating_sub(promised.files),
            },
            block_bytes,
            for_all_blobs: known(total.bytes, total.bytes.saturating_sub(reserve.bytes)),
            reserve,
        }
    }

    pub fn for_blobs(&self) -> u64 {
        self.free.bytes.saturating_sub(self.reserve.bytes)
    }

    /// What would have to go for a blob of this size to fit.
    pub fn shortage(&self, size: u64) -> Space {
        Space {
            bytes: size.saturating_add(self.reserve.bytes).saturating_sub(self.free.bytes),
            files: (1 + self.reserve.files).saturating_sub(self.free.files),
        }
    }
}

/// What blobs on their way in have yet to write.
#[derive(Default)]
pub(super) struct Promises(pub Space);

/// Room for one blob. It shrinks as the blob is written, which the disk's own count then shows.
pub struct Reservation {
    promises: Arc<Mutex<Promises>>,
    bytes: u64,
}

impl Reservation {
    pub(super) fn new(promises: Arc<Mutex<Promises>>, bytes: u64) -> Reservation {
        {
            let Promises(all) = &mut *promises.lock();
            *all = Space { bytes: all.bytes + bytes, files: all.files + 1 };
        }
        Reservation { promises, bytes }
    }

    pub(super) fn used(&mut self, bytes: u64) {
        let bytes = bytes.min(self.bytes);
        self.bytes -= bytes;
        self.promises.lock().0.bytes -= bytes;
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.used(self.bytes);
        self.promises.lock().0.files -= 1;
    }
}
