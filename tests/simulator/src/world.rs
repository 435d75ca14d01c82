//! The hosts on turmoil's network, and the means to run them, strike them and ask them.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use futures::FutureExt;
use parking_lot::Mutex;
use tpucache_core::ClusterId;
use tpucache_core::sharing::Wishes;
use tpucache_node::seams::simulator::SIMULATOR;
use tpucache_node::{Config, Ports};
use tpucache_proto::v1::StatusResponse;
use turmoil::Sim;

use crate::bucket::{Bucket, Objects};
use crate::disk::Drive;
use crate::greed;
use crate::history::{History, Promise};
use crate::host::{Exit, Host, Hosts};
use crate::network::PORT;
use crate::worker::Worker;

/// Messages are delivered this often. Within a tick, each host's timers are exact.
const TICK: Duration = Duration::from_millis(10);
const START: Duration = Duration::from_secs(1_800_000_000);
const ASK_WITHIN: Duration = Duration::from_secs(120);
pub const SMALL_STORE_BYTES: u64 = 600_000;

/// For the log: the simulated time between two steps.
pub static ELAPSED_MS: AtomicU64 = AtomicU64::new(0);

/// What a seed chooses before any fault.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub nodes: usize,
    /// Five stable nodes all vote.
    pub stable: usize,
    pub has_bucket: bool,
    /// Whether the stores are so small that they are soon full.
    pub is_cramped: bool,
    /// Whether two more teams share the stores with the default one.
    pub has_teams: bool,
    /// Whether `--bootstrap-expect` founds the cluster, and not a node without `--join`.
    pub bootstraps: bool,
}

pub struct World {
    pub sim: Sim<'static>,
    pub shape: Shape,
    /// The cluster's nodes, and then a spare host.
    pub hosts: &'static [Arc<Host>],
    pub history: Arc<Mutex<History>>,
    pub objects: Arc<Mutex<Objects>>,
}

impl World {
    pub fn new(shape: Shape) -> World {
        let mut builder = turmoil::Builder::new();
        builder
            .epoch(SystemTime::UNIX_EPOCH + START)
            .rng_seed(rand::random())
            .enable_random_order();
        builder.tick_duration(TICK).max_message_latency(2 * TICK).tcp_capacity(1024);
        let (mut sim, objects, history) =
            (builder.build(), Arc::default(), Arc::<Mutex<History>>::default());
        let host = |number| Host {
            name: format!("h{number}"),
            drive: Drive::new(),
            bucket: Bucket { objects: Arc::clone(&objects), service: Arc::default() },
            config: Mutex::new(config(shape, number)),
            wishes: if shape.has_teams { greed::wishes() } else { Wishes::new() },
            clock_ahead_ms: Mutex::default(),
            port_is_closed: Arc::default(),
            process: Mutex::default(),
        };
        let hosts: &Hosts =
            Box::leak(Box::new(Hosts((0..=shape.nodes).map(host).map(Arc::new).collect())));
        SIMULATOR.set(Some(hosts));
        for (number, host) in hosts.0.iter().enumerate() {
            let history = history.clone();
            sim.host(&*host.name, move || {
                let history = history.clone();
                host.clone()
                    .run(&hosts.0, move |calls| Worker::new(number, calls, history).run())
                    .map(Ok)
            });
            sim.crash(&*host.name);
        }
        World { sim, shape, hosts: &hosts.0, history, objects }
    }

    pub fn nodes(&self) -> Vec<usize> {
        (0..self.shape.nodes).collect()
    }

    pub fn others(&self, these: &[usize]) -> Vec<usize> {
        (0..self.shape.nodes).filter(|host| !these.contains(host)).collect()
    }

    pub fn is_running(&self, host: usize) -> bool {
        self.hosts[host].process.lock().is_some()
    }

    /// Starts the host's node, unless it runs.
    pub fn start(&mut self, host: usize) {
        if !self.sim.is_host_running(self.name(host)) {
            if !self.shape.is_cramped && host < self.shape.nodes {
                self.history.lock().local.insert(host, Vec::new());
            }
            self.sim.bounce(self.name(host));
        }
    }

    /// Ends the process. What it has written stays in the page cache.
    pub fn kill(&mut self, host: usize) {
        self.hosts[host].drive.mount();
        let process = self.hosts[host].process.lock().take();
        self.sim.crash(self.name(host));
        drop(process);
    }

    /// Lets no packet pass from some hosts to others.
    pub fn sever(&mut self, from: &[usize], to: &[usize]) {
        for (&from, &to) in from.iter().flat_map(|from| to.iter().map(move |to| (from, to))) {
            self.sim.partition_oneway(self.name(from), self.name(to));
        }
    }

    pub fn isolate(&mut self, side: &[usize]) {
        let rest = Vec::from_iter((0..self.hosts.len()).filter(|host| !side.contains(host)));
        self.sever(side, &rest);
        self.sever(&rest, side);
    }

    pub fn mend_network(&mut self) {
        for (number, host) in self.hosts.iter().enumerate() {
            host.port_is_closed.store(false, Ordering::Relaxed);
            (0..number).for_each(|other| self.sim.repair(self.name(number), self.name(other)));
        }
    }

    pub fn run_for(&mut self, span: Duration) {
        self.run_until(span, |_| false);
    }

    /// Returns whether the condition came true in time.
    pub fn run_until(
        &mut self,
        limit: Duration,
        mut condition: impl FnMut(&mut World) -> bool,
    ) -> bool {
        let deadline = self.sim.elapsed() + limit;
        while !condition(self) {
            if self.sim.elapsed() >= deadline {
                return false;
            }
            ELAPSED_MS.store((self.sim.elapsed() + TICK).as_millis() as u64, Ordering::Relaxed);
            self.sim.step().expect("a host's task never ends");
            (0..self.hosts.len()).for_each(|host| self.supervise(host));
        }
        true
    }

    /// Runs a worker's task on a host. `None` if its node does not serve, or dies meanwhile.
    pub fn ask<T: Send + 'static, F: Future<Output = T> + Send + 'static>(
        &mut self,
        host: usize,
        task: impl FnOnce(Worker) -> F,
    ) -> Option<T> {
        let asked = self.spawn(host, task)?;
        self.run_until(ASK_WITHIN, |_| asked.is_finished());
        asked.now_or_never()?.ok()
    }

    pub fn spawn<T: Send + 'static, F: Future<Output = T> + Send + 'static>(
        &self,
        host: usize,
        task: impl FnOnce(Worker) -> F,
    ) -> Option<tokio::task::JoinHandle<T>> {
        self.hosts[host].call(|calls| task(Worker::new(host, calls, self.history.clone())))
    }

    pub fn status(&mut self, host: usize) -> Option<StatusResponse> {
        self.ask(host, async |worker| worker.calls.status.of_cluster(&worker.caller().grant).await)
    }

    pub fn violate(&self, promise: Promise, what: String) {
        self.history.lock().violate(promise, what);
    }

    pub fn name(&self, host: usize) -> &'static str {
        &self.hosts[host].name
    }

    /// Does for a process that has ended what its kernel and its service manager would.
    fn supervise(&mut self, host: usize) {
        let exit =
            self.hosts[host].process.lock().as_ref().and_then(|process| process.exit.clone());
        let (has_no_power, is_full) = {
            let disk = self.hosts[host].drive.condition.lock();
            (disk.fuse == Some(0), disk.is_full)
        };
        if has_no_power || exit.is_some() {
            self.kill(host);
        }
        match exit {
            _ if has_no_power => self.hosts[host].drive.lose_power(),
            Some(Exit::ToStartAgain) => self.start(host),
            Some(Exit::Failed(why)) if !is_full => {
                self.violate(
                    Promise::HealedClustersServe,
                    format!("the node of host {host} failed: {why}"),
                );
            }
            _ => {}
        }
    }
}

pub fn config(shape: Shape, host: usize) -> Config {
    let mut config = Config::new("/".into(), format!("h{host}"));
    let unused = ([0; 4], PORT).into();
    config.ports = Some(Ports {
        workers: unused,
        peers: unused,
        advertise: None,
        http: unused,
        tensorflow: None,
    });
    config.stable = host < shape.stable;
    config.cluster_id = Some(ClusterId("simulated".into()));
    config.forget_after = Duration::from_secs(120);
    config.object_store = "gs://bucket".parse().ok().filter(|_| shape.has_bucket);
    config.bootstrap_expect = shape.bootstraps.then_some(shape.nodes / 2 + 1);
    if shape.bootstraps || host > 0 {
        config.join = (0..shape.nodes).map(|seed| format!("h{seed}:{PORT}")).collect();
    }
    if shape.is_cramped {
        config.capacity = SMALL_STORE_BYTES;
    }
    config
}
