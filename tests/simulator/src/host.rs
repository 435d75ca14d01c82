//! One simulated machine, and the process that runs the real node on it.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::Notify;
use tokio::task::JoinHandle;
use tokio::time::sleep;
use tpucache_core::Time;
use tpucache_core::sharing::Wishes;
use tpucache_node::calls::Calls;
use tpucache_node::seams::disk::Disk;
use tpucache_node::seams::simulator::Simulator;
use tpucache_node::{Config, Ending, Machine, Node};
use turmoil::net::TcpListener;

use crate::bucket::Bucket;
use crate::disk::Drive;
use crate::network::{PORT, Turmoil, listen};

pub struct Host {
    pub name: String,
    pub drive: Arc<Drive>,
    pub bucket: Bucket,
    /// For the next start.
    pub config: Mutex<Config>,
    pub wishes: Wishes,
    pub clock_ahead_ms: Mutex<i64>,
    /// While the peer port is closed, what comes to it is dropped.
    pub port_is_closed: Arc<AtomicBool>,
    pub process: Mutex<Option<Process>>,
}

pub struct Process {
    runtime: Handle,
    disk: Disk,
    pub sigterm: Arc<Notify>,
    /// Set while the node serves workers.
    pub calls: Option<Arc<Calls>>,
    pub exit: Option<Exit>,
}

#[derive(Clone, Debug)]
pub enum Exit {
    Stopped,
    ToStartAgain,
    Failed(String),
}

impl Host {
    pub fn address(&self) -> String {
        format!("{}:{PORT}", self.name)
    }

    /// Runs a task on this host, if its node serves.
    pub fn call<T: Send + 'static, F: Future<Output = T> + Send + 'static>(
        &self,
        task: impl FnOnce(Arc<Calls>) -> F,
    ) -> Option<JoinHandle<T>> {
        let (runtime, calls) = self
            .process
            .lock()
            .as_ref()
            .and_then(|it| Some((it.runtime.clone(), it.calls.clone()?)))?;
        Some(runtime.spawn(task(calls)))
    }

    /// One life of the node's process. `workers` runs beside the node while that serves.
    pub async fn run<F: Future<Output = ()>>(
        self: Arc<Self>,
        all: &'static [Arc<Host>],
        workers: impl FnOnce(Arc<Calls>) -> F,
    ) {
        let (disk, sigterm) = (Disk::new(Arc::new(self.drive.mount())), Arc::<Notify>::default());
        let process = Process {
            runtime: Handle::current(),
            disk: disk.clone(),
            sigterm: sigterm.clone(),
            calls: None,
            exit: None,
        };
        *self.process.lock() = Some(process);
        let set = |change: &dyn Fn(&mut Process)| self.process.lock().iter_mut().for_each(change);
        let life = async {
            let is_up =
                |at: &str| all.iter().any(|it| it.address() == at && it.process.lock().is_some());
            let config = self.config.lock().clone();
            let bucket = config.object_store.is_some().then(|| Arc::new(self.bucket.clone()) as _);
            let machine = Machine {
                disk,
                network: Arc::new(Turmoil(is_up)),
                bucket,
                address: self.address(),
            };
            let node = Node::open(config, machine).await?;
            node.divide_among(self.wishes.clone());
            let listener = TcpListener::bind(("0.0.0.0", PORT)).await?;
            tokio::spawn(listen(listener, node.peer_server().clone(), self.port_is_closed.clone()));
            node.start().await?;
            set(&|process| process.calls = Some(node.calls().clone()));
            tokio::select! {
                () = workers(node.calls().clone()) => {}
                () = sigterm.notified() => {}
                ending = node.ending() => return Err(ending.into()),
            }
            set(&|process| process.calls = None);
            node.stop().await;
            anyhow::Ok(())
        };
        let exit = match life.await {
            Ok(()) => Exit::Stopped,
            Err(error) if matches!(error.downcast_ref(), Some(Ending::Restart)) => {
                Exit::ToStartAgain
            }
            Err(error) => Exit::Failed(format!("{error:#}")),
        };
        set(&|process| (process.calls, process.exit) = (None, Some(exit.clone())));
        // The world ends the process, and all of its tasks with it.
        std::future::pending().await
    }
}

/// The clocks and threads of all hosts.
pub struct Hosts(pub Vec<Arc<Host>>);

impl Hosts {
    /// The host whose task is running, and its disk.
    pub fn current(&self) -> Option<(Arc<Host>, Disk)> {
        let runtime = Handle::try_current().ok()?.id();
        self.0.iter().find_map(|host| {
            let process = host.process.lock();
            let process = process.as_ref().filter(|it| it.runtime.id() == runtime)?;
            Some((host.clone(), process.disk.clone()))
        })
    }
}

impl Simulator for Hosts {
    fn wall_clock(&self) -> Time {
        let ahead = self.current().map_or(0, |(host, _)| *host.clock_ahead_ms.lock());
        let now = turmoil::since_epoch().unwrap_or_default().as_millis() as u64;
        Time(now.saturating_add_signed(ahead))
    }

    /// The work is done at one stroke. If it has synced, its result is held back for as long as
    /// that would have taken.
    fn spawn_blocking(&self, work: Box<dyn FnOnce() + Send>) -> JoinHandle<()> {
        let current = self.current();
        tokio::spawn(async move {
            let Some((host, disk)) = current else { return };
            let condition = || host.drive.condition.lock();
            if rand::random_ratio(1, 4) {
                sleep(Duration::from_millis(1)).await;
            }
            let syncs = condition().syncs;
            work();
            if condition().syncs > syncs {
                let _writing = disk.begin(0, true);
                sleep(Duration::from_millis(rand::random_range(0..4))).await;
                while condition().is_hung {
                    sleep(Duration::from_millis(100)).await;
                }
            }
        })
    }
}
