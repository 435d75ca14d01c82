//! The parts of a running node, which all of its tasks share.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio::sync::watch;
use tokio::time::{Instant, Interval, MissedTickBehavior};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tpucache_core::contacts::Contacts;
use tpucache_core::{Member, RequestId, Time};

use crate::bucket::Bucket;
use crate::cases::OwnCases;
use crate::cluster::Cluster;
use crate::config::Config;
use crate::data_dir::DataDir;
use crate::keeper::Keeper;
use crate::leader::Tenure;
use crate::replica::Replica;
use crate::secrets::Secrets;
use crate::store::Store;
use crate::transfer::Downloads;
use crate::uplink::Uplink;
use crate::usage::Usage;

/// Locks are taken in the order replica, tenure, uplink, store, and never held across an `await`.
pub struct Node {
    pub me: Member,
    pub config: Config,
    pub dir: DataDir,
    pub secrets: Secrets,
    pub store: Arc<Store>,
    pub keeper: Keeper,
    pub replica: Arc<Replica>,
    pub cluster: Cluster,
    pub contacts: watch::Sender<Contacts>,
    pub uplink: Uplink,
    pub downloads: Downloads,
    pub bucket: Option<Bucket>,
    pub usage: Usage,
    pub cases: OwnCases,
    /// Present while this node leads and has a quorum.
    pub tenure: watch::Sender<Option<Arc<Tenure>>>,
    /// Whether workers should be sent here.
    pub ready: watch::Sender<bool>,
    /// Why the node cannot go on.
    pub failure: watch::Sender<Option<String>>,
    pub stopped: CancellationToken,
    pub tasks: TaskTracker,
}

impl Node {
    /// Runs a task until it ends or the node stops.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(self.stopped.clone().run_until_cancelled_owned(task));
    }

    pub fn fail(&self, why: String) {
        self.failure.send_replace(Some(why));
    }
}

/// Runs work that waits for the disk or keeps a core busy, away from the heartbeats.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(|error| error.try_into_panic()) {
        Ok(value) => value,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and is about to drop this task too.
        Err(Err(_)) => std::future::pending().await,
    }
}

/// Waits until a watched value yields something.
pub async fn until<T, U>(watched: &watch::Sender<T>, mut pick: impl FnMut(&T) -> Option<U>) -> U {
    let mut picked = None;
    let mut receiver = watched.subscribe();
    let found = receiver.wait_for(|value| {
        picked = pick(value);
        picked.is_some()
    });
    drop(found.await);
    picked.expect("the sender is borrowed, so only a pick ends the wait")
}

pub fn now() -> Time {
    SystemTime::now().into()
}

/// Ticks when the wall clock is at a multiple of the period. Waking is most of what an idle leader
/// does, and this way it wakes once for its own chores and for the pings of all the nodes.
pub fn beat(period: Duration) -> Interval {
    let past = Duration::from_millis(now().0 % period.as_millis() as u64);
    let mut beat = tokio::time::interval_at(Instant::now() + period - past, period);
    beat.set_missed_tick_behavior(MissedTickBehavior::Skip);
    beat
}

pub fn new_request_id() -> RequestId {
    RequestId(rand::random())
}
