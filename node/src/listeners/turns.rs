//! Bounds on connections and transfers that a stalled client cannot use up.
//!
//! Nobody is cut off while there is room. When another needs a turn, a holder that has stopped
//! moving loses its whole connection, since only that frees what HTTP/2 has buffered for it.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;
use tokio_util::io::{InspectReader, InspectWriter};
use tokio_util::sync::CancellationToken;
use tpucache_core::{Error, Result, Team};
use tpucache_proto::Io;

use super::rations::{Ration, Rations};
use crate::calls::Origin;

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
    /// The answer to all of its calls, if it is a stranger's.
    pub refusal: OnceLock<Error>,
    pub origin: OnceLock<Origin>,
    /// On a node with teams, the team of its latest call.
    pub team: Mutex<Option<Team>>,
    /// Its place among its team's connections, which its calls keep alive.
    pub ration: Mutex<Weak<Ration>>,
}

impl Line {
    pub fn refuse(&self, refusal: Option<Error>) {
        refusal.into_iter().for_each(|error| _ = self.refusal.set(error));
    }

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
    rations: Rations,
    holders: Arc<Mutex<Holders>>,
}

struct Holders {
    by_number: BTreeMap<u64, Holder>,
    next_number: u64,
    looked: Instant,
    /// How many had stalled then. Thousands may wait, and need not each go through all holders.
    stalled: usize,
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
    _permits: (OwnedSemaphorePermit, Option<Ration>),
}

/// While one of these lives besides the turn's own two, it is the node that takes its time.
#[derive(Clone, Default)]
pub(super) struct Busy(Arc<()>);

impl Turns {
    pub fn new(what: &'static str, most: usize, patience: Duration) -> Turns {
        let holders = Holders {
            by_number: BTreeMap::new(),
            next_number: 0,
            looked: Instant::now(),
            stalled: 0,
        };
        let (room, holders) = (Arc::new(Semaphore::new(most)), Arc::new(Mutex::new(holders)));
        Turns { what, most, patience, room, rations: Rations::new(what, most), holders }
    }

    pub fn is_full(&self) -> bool {
        self.room.available_permits() == 0
    }

    /// For a listener, whose newcomers cannot wait side by side: the oldest holder that is idle
    /// makes room at once.
    pub async fn take_from_idle(&self, line: &Arc<Line>) -> Result<Turn> {
        if self.is_full() {
            let holders = self.holders.lock();
            let idle = holders.by_number.values().find(|holder| holder.is_idle());
            idle.into_iter().for_each(|holder| holder.line.hang_up.cancel());
        }
        self.take(line).await
    }

    pub async fn take(&self, line: &Arc<Line>) -> Result<Turn> {
        let (team, deadline) = (*line.team.lock(), Instant::now() + self.patience);
        let ration = match team {
            None => None,
            Some(team) => tokio::select! {
                biased;
                ration = self.rations.take(team) => Some(ration),
                () = self.make_room(Some(team), deadline) => return Err(self.rations.refusal(team)),
            },
        };
        let permit = tokio::select! {
            biased;
            Ok(permit) = self.room.clone().acquire_owned() => permit,
            () = self.make_room(None, deadline) => {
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
            _permits: (permit, ration),
        })
    }

    /// A team that waits for its own ration cuts off none but its own.
    async fn make_room(&self, only: Option<Team>, deadline: Instant) {
        while Instant::now() < deadline {
            tokio::time::sleep(LOOK_EVERY).await;
            self.holders.lock().cut_off_stalled(self.what, only);
        }
    }
}

impl Holders {
    fn cut_off_stalled(&mut self, what: &str, only: Option<Team>) {
        if self.looked.elapsed() >= LOOK_EVERY {
            self.looked = Instant::now();
            self.by_number.values_mut().for_each(Holder::look);
            self.stalled = self.by_number.values().filter(|it| it.has_stalled()).count();
        }
        let stalled = self.by_number.values().filter(|holder| holder.has_stalled());
        for Holder { line, .. } in stalled.take(self.stalled) {
            if only.is_none() || *line.team.lock() == only {
                tracing::debug!("cutting off a client that has stalled, to make room for {what}");
                line.hang_up.cancel();
            }
        }
    }
}

impl Holder {
    fn look(&mut self) {
        let moved = self.line.moved.load(Ordering::Relaxed);
        if moved - self.moved >= HEADWAY_BYTES {
            (self.moved, self.idle_looks) = (moved, 0);
        } else if self.is_idle() {
            self.idle_looks += 1;
        }
    }

    fn has_stalled(&self) -> bool {
        self.idle_looks >= IDLE_LOOKS && !self.line.hang_up.is_cancelled()
    }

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
