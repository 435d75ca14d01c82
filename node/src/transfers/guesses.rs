//! The blobs that jobs are likely to ask for, in the order in which they are fetched.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tpucache_core::Blob;

const MOST_QUEUED: usize = 8192;
/// Small blobs are fetched side by side up to this size, or round trips would be the limit. A
/// larger one has the link to itself, so that the first that a job needs is the first to arrive.
const BYTES_AT_ONCE: u64 = 2 << 20;
const BLOBS_AT_ONCE: u64 = 8;

pub(super) struct Guesses {
    queue: Mutex<VecDeque<Blob>>,
    added: Notify,
    room: Arc<Semaphore>,
}

impl Default for Guesses {
    fn default() -> Guesses {
        let room = Arc::new(Semaphore::new(BYTES_AT_ONCE as usize));
        Guesses { queue: Mutex::default(), added: Notify::new(), room }
    }
}

impl Guesses {
    pub fn add(&self, blobs: impl Iterator<Item = Blob>) {
        let mut queue = self.queue.lock();
        let room = MOST_QUEUED - queue.len();
        queue.extend(blobs.take(room));
        self.added.notify_one();
    }

    /// The next blob, once there is room for it on the link. That lasts as long as the permit.
    pub async fn next(&self) -> (Blob, OwnedSemaphorePermit) {
        let blob = loop {
            if let Some(blob) = self.queue.lock().pop_front() {
                break blob;
            }
            self.added.notified().await;
        };
        let bytes = blob.size.clamp(BYTES_AT_ONCE / BLOBS_AT_ONCE, BYTES_AT_ONCE);
        let permit = self.room.clone().acquire_many_owned(bytes as u32).await;
        (blob, permit.expect("the semaphore is never closed"))
    }
}
