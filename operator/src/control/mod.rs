//! The controller: what sets off a reconcile, and what is remembered between two.

mod apply;
mod children;
pub mod election;
mod prerequisites;
mod reconcile;
mod report;
mod steering;
pub mod teardown;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use kube::ResourceExt;
use kube::runtime::controller::{self, Action, Controller};
use kube::runtime::reflector::{self, ObjectRef};
use kube::runtime::{WatchStreamExt, predicates, watcher};
use parking_lot::Mutex;

pub use self::apply::swap;
use crate::decide::drains::Drains;
use crate::kubernetes::{Kind, Kubernetes, Object, Place};
use crate::observe::{Change, World};
use crate::settings::Settings;

const CACHES_AT_ONCE: u16 = 8;
const RETRY_AFTER: Duration = Duration::from_secs(2);
/// Gathers a burst of changes into one reconcile.
const GATHER_FOR: Duration = Duration::from_millis(200);
/// The longest wait for a watch to show what the operator has just done.
const WATCH_LAG: Duration = Duration::from_secs(5);

pub struct Operator {
    pub settings: Settings,
    pub kubernetes: Kubernetes,
    pub world: World,
}

/// What is known of one cache besides its objects. Losing it costs only time.
#[derive(Default)]
pub struct Memory {
    /// The digests of each child's manifest, and of what applying it gave.
    applied: BTreeMap<Place, [blake3::Hash; 2]>,
    /// The UIDs of the starting workers whose nodes have been told of them.
    expected: HashSet<String>,
    drains: Drains,
    /// Runs from the first pass on.
    clock: Stopwatch,
    leaderless: Stopwatch,
    awaiting_starters: Stopwatch,
    unwell: Stopwatch,
    held: Stopwatch,
    deleting: Stopwatch,
}

#[derive(Default)]
struct Stopwatch(Option<Instant>);

impl Stopwatch {
    /// How long something has been so without a break.
    fn time(&mut self, is_so: bool) -> Duration {
        self.0 = is_so.then(|| self.0.unwrap_or_else(Instant::now));
        self.elapsed()
    }

    fn elapsed(&self) -> Duration {
        self.0.map_or(Duration::ZERO, |since| since.elapsed())
    }
}

struct Context {
    operator: Arc<Operator>,
    caches: reflector::Store<Object>,
    /// Each cache's memory, by the cache's UID.
    memories: Mutex<HashMap<String, Memory>>,
}

/// Reconciles every cache until it is dropped.
pub async fn control(operator: Arc<Operator>) {
    let resource = Kind::Cache.resource();
    let writer = reflector::store::Writer::new(resource.clone());
    let caches = writer.as_reader();
    // If a new status counted as a change, a busy cache would be reconciled without pause.
    let specs = watcher(operator.kubernetes.api(Kind::Cache, ""), watcher::Config::default())
        .default_backoff()
        .reflect(writer)
        .applied_objects()
        .predicate_filter(predicates::generation, Default::default());
    let context =
        Arc::new(Context { operator, caches: caches.clone(), memories: Mutex::default() });
    let touched = stream::unfold((context.operator.world.changes(), context.clone()), touched);
    Controller::for_stream_with(specs, caches, resource)
        .with_config(controller::Config::default().concurrency(CACHES_AT_ONCE))
        .reconcile_on(touched.flatten())
        .run(reconcile, |_, never, _| match *never {}, context)
        .for_each(async |_| ())
        .await;
}

type Changes = (tokio::sync::broadcast::Receiver<Change>, Arc<Context>);

/// The caches that the next burst of changes concerns.
async fn touched(
    (mut changes, context): Changes,
) -> Option<(impl futures::Stream<Item = ObjectRef<Object>>, Changes)> {
    let mut burst = vec![changes.recv().await.unwrap_or(Change::ForAll)];
    tokio::time::sleep(GATHER_FOR).await;
    burst.extend((0..changes.len()).map(|_| changes.try_recv().unwrap_or(Change::ForAll)));
    let concerned = context.caches.state().into_iter().filter(move |cache| {
        burst.iter().any(|change| match change {
            Change::Of(uid) => cache.metadata.uid.as_ref() == Some(uid),
            Change::ForAll => true,
        })
    });
    let references =
        concerned.map(|cache| ObjectRef::from_obj_with(&*cache, Kind::Cache.resource()));
    Some((stream::iter(references), (changes, context)))
}

async fn reconcile(
    resource: Arc<Object>,
    context: Arc<Context>,
) -> Result<Action, std::convert::Infallible> {
    let Context { operator, caches, memories } = &*context;
    let (uid, started) = (resource.uid().unwrap_or_default(), Instant::now());
    let mut memory = memories.lock().remove(&uid).unwrap_or_default();
    let outcome = reconcile::reconcile(operator, &resource, &mut memory).await;

    let mut memories = memories.lock();
    memories.insert(uid, memory);
    memories.retain(|uid, _| caches.find(|it| it.metadata.uid.as_ref() == Some(uid)).is_some());
    let metrics = &operator.kubernetes.metrics;
    metrics.reconciles.inc();
    metrics.reconcile_seconds.observe(started.elapsed().as_secs_f64());
    Ok(Action::requeue(outcome.unwrap_or_else(|error| {
        metrics.reconcile_errors.inc();
        tracing::warn!("{}: {error:#}", Kind::Cache.place_of(&resource));
        RETRY_AFTER
    })))
}
