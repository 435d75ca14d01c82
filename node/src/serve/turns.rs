//! Bounds on connections and transfers that a stalled client cannot use up.
//!
//! Nobody is cut off while there is room. When another needs a turn, a holder that has stopped
//! moving loses its whole connection, since only that frees what HTTP/2 has buffered for it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::io::{InspectReader, InspectWriter};
use tokio_util::sync::CancellationToken;
use tpucache_core::{Error, Result};
use tpucache_proto::Io;

/// A holder has stalled if its connection moves less than this, which is more than its pings do,
/// while it is found idle by so many looks.
const HEADWAY_BYTES: u64 = 16 << 10;
const IDLE_LOOKS: u32 = 5;
const LOOK_EVERY: Duration = Duration::from_millis(200);

/// One connection.
#[derive(Default)]
pub(super) struct Line {
    moved: AtomicU64,
    pub hang_up: CancellationToken,
}

impl Line {
    /// Counts the bytes that go either way.
    pub fn meter(self: &Arc<Self>, io: impl Io) -> impl Io {
        let count = |line: Arc<Line>| {
            move |bytes: &[u8]| _ = line.moved.fetch_add(bytes.len() as u64, Ordering::Relaxed)
        };
        InspectWriter::new(InspectReader::new(io, count(self.clone())), count(self.clone()))
    }
}

pub(super) struct Turns {
    what: &'static str,
    most: usize,
    patience: Duration,
    room: Arc<Semaphore>,
    holders: Arc<Mutex<Holders>>,
}

struct Holders {
    by_number: BTreeMap<u64, Holder>,
    next_number: u64,
    looked: Instant,
}

struct Holder {
    line: Arc<Line>,
    busy: Busy,
    moved: u64,
    idle_looks: u32,
}

pub(super) struct Turn {
    pub line: Arc<Line>,
    busy: Busy,
    number: u64,
    holders: Arc<Mutex<Holders>>,
    _permit: OwnedSemaphorePermit,
}

/// While one of these lives besides the turn's own two, it is the node that takes its time.
#[derive(Clone, Default)]
pub(super) struct Busy(Arc<()>);

impl Turns {
    pub fn new(what: &'static str, most: usize, patience: Duration) -> Turns {
        let holders =
            Holders { by_number: BTreeMap::new(), next_number: 0, looked: Instant::now() };
        let (room, holders) = (Arc::new(Semaphore::new(most)), Arc::new(Mutex::new(holders)));
        Turns { what, most, patience, room, holders }
    }

    /// For a listener, whose newcomers cannot wait side by side: the oldest holder that is idle
    /// makes room at once.
    pub async fn take_from_idle(&self, line: &Arc<Line>) -> Result<Turn> {
        if self.room.available_permits() == 0 {
            let holders = self.holders.lock();
            let idle = holders.by_number.values().find(|holder| holder.is_idle());
            idle.into_iter().for_each(|holder| holder.line.hang_up.cancel());
        }
        self.take(line).await
    }

    pub async fn take(&self, line: &Arc<Line>) -> Result<Turn> {
        let make_room = async {
            let started = Instant::now();
            while started.elapsed() < self.patience {
                tokio::time::sleep(LOOK_EVERY).await;
                self.holders.lock().cut_off_stalled(self.what);
            }
        };
        let permit = tokio::select! {
            biased;
            Ok(permit) = self.room.clone().acquire_owned() => permit,
            () = make_room => {
                let why = format!("the node is at its limit of {} {}", self.most, self.what);
                return Err(Error::ResourceExhausted(why));
            }
        };
        let (mut holders, busy) = (self.holders.lock(), Busy::default());
        holders.next_number += 1;
        let (number, moved) = (holders.next_number, line.moved.load(Ordering::Relaxed));
        let holder = Holder { line: line.clone(), busy: busy.clone(), moved, idle_looks: 0 };
        holders.by_number.insert(number, holder);
        Ok(Turn {
            line: line.clone(),
            busy,
            number,
            holders: self.holders.clone(),
            _permit: permit,
        })
    }
}

impl Holders {
    fn cut_off_stalled(&mut self, what: &str) {
        if self.looked.elapsed() < LOOK_EVERY {
            return;
        }
        self.looked = Instant::now();
        for holder in self.by_number.values_mut() {
            let moved = holder.line.moved.load(Ordering::Relaxed);
            if moved - holder.moved >= HEADWAY_BYTES {
                (holder.moved, holder.idle_looks) = (moved, 0);
            } else if holder.is_idle() {
                holder.idle_looks += 1;
            }
            if holder.idle_looks >= IDLE_LOOKS && !holder.line.hang_up.is_cancelled() {
                tracing::debug!("cutting off a client that has stalled, to make room for {what}");
                holder.line.hang_up.cancel();
            }
        }
    }
}

impl Holder {
    fn is_idle(&self) -> bool {
        Arc::strong_count(&self.busy.0) <= 2
    }
}

impl Turn {
    pub fn busy(&self) -> Busy {
        self.busy.clone()
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.holders.lock().by_number.remove(&self.number);
    }
}
