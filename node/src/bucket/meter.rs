//! Measures the writing to the bucket, so that a wait can tell slow from stuck.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use tpucache_core::flush::Traffic;

#[derive(Default)]
pub struct Meter {
    sent: AtomicU64,
    under_way: AtomicU64,
}

/// One write. What it has sent stops counting if it is dropped before it has succeeded.
pub struct Attempt<'a> {
    meter: &'a Meter,
    sent: u64,
}

impl Meter {
    pub fn traffic(&self) -> Traffic {
        Traffic { sent: self.sent.load(Relaxed), busy: self.under_way.load(Relaxed) > 0 }
    }

    pub fn attempt(&self) -> Attempt<'_> {
        self.under_way.fetch_add(1, Relaxed);
        Attempt { meter: self, sent: 0 }
    }
}

impl Attempt<'_> {
    pub fn sent(&mut self, bytes: u64) {
        self.sent += bytes;
        self.meter.sent.fetch_add(bytes, Relaxed);
    }

    /// This is progress in itself, as a deletion sends nothing.
    pub fn succeeded(mut self) {
        self.sent(1);
        self.sent = 0;
    }
}

impl Drop for Attempt<'_> {
    fn drop(&mut self) {
        self.meter.sent.fetch_sub(self.sent, Relaxed);
        self.meter.under_way.fetch_sub(1, Relaxed);
    }
}
