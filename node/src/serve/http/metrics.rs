//! `/metrics`, read off the node at each scrape. It needs no token, so it holds no user's text.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use prometheus_client::encoding::prometheus_text;
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::info::Info;
use prometheus_client::registry::Registry;
use tpucache_core::limits;
use tpucache_core::uplink::{Answer, Ask, Compile, Lookups};
use tpucache_core::why::Kind;
use tpucache_proto::v1::StatusResponse;

use crate::node::{Node, now};

pub(super) async fn scrape(State(node): State<Arc<Node>>) -> impl IntoResponse {
    let mut metrics = Metrics(Registry::with_prefix("tpucache"));
    metrics.of_workers(&node);
    metrics.of_store(&node);
    metrics.of_replica(&node);
    metrics.of_membership(&node);
    // Were every node to ask for these, a thousand scrapes would all land on the leader.
    if node.tenure.borrow().is_some() {
        metrics.of_cluster(&node.status().await);
        if let Some(Answer::Compiles(compiles)) = node.consult(Ask::Compiles).await {
            metrics.of_compiles(&compiles);
        }
    }
    let mut text = String::new();
    prometheus_text::encode(&mut text, &metrics.0).expect("a string takes any text");
    ([(header::CONTENT_TYPE, prometheus_text::CONTENT_TYPE)], text)
}

struct Metrics(Registry);

impl Metrics {
    fn of_workers(&mut self, node: &Node) {
        let counts = node.usage.counts();
        let Lookups { hits, misses, saved_ms } = counts.lookups;
        self.counter("hits", "Lookups that found their entry", hits);
        self.counter("misses", "Lookups that did not, but for trivial programs", misses);
        let saved = Duration::from_millis(saved_ms);
        self.time_spent("saved_seconds", "Compile time of the programs that were hit", saved);
        self.counter("compiles", "Compiles that workers have reported", counts.compiles);
        self.time_spent("compile_seconds", "Time that those compiles took", counts.compile_time);

        let reasons = Family::<[(&str, &str); 1], Counter>::default();
        for kind in Kind::OF_MISSES {
            let count = counts.misses.get(&kind).copied().unwrap_or_default();
            reasons.get_or_create(&[("reason", kind.name())]).inc_by(count);
        }
        self.0.register("miss_reasons", "Misses by their first reason, trivial ones too", reasons);

        let help = "Workers that have reported in the last hour that their plugin is inactive";
        self.gauge("inactive_workers", help, node.cases.inactive_workers());
        self.counter("inactive_reports", "Reports of an inactive plugin", counts.inactive_reports);
    }

    fn of_store(&mut self, node: &Node) {
        let usage = node.store.usage();
        self.gauge("store_blobs", "Blobs on this node", usage.blobs);
        self.gauge("store_used_bytes", "Size of the blobs on this node", usage.used);
        self.gauge("store_capacity_bytes", "What --capacity allows for blobs", node.me.capacity);
        if let Ok(disk) = node.store.disk() {
            self.gauge("disk_free_bytes", "What the disk has left for blobs", disk.for_blobs());
        }
        for (name, help, count) in [
            ("received_bytes", "Downloads of blobs, as they travelled", &node.downloads.received),
            ("evicted_bytes", "Size of the blobs evicted to make room", &node.keeper.evicted_bytes),
            ("damaged_blobs", "Blobs that were dropped as damaged", &node.store.damaged),
        ] {
            self.counter(name, help, count.load(Ordering::Relaxed));
        }
    }

    fn of_replica(&mut self, node: &Node) {
        let applied = node.replica.applied().unwrap_or_default();
        self.gauge("applied_index", "How far this node's replica has followed the log", applied);
        let catalog = node.replica.read();
        self.gauge("entries", "Entries in the catalog", catalog.entries().count() as u64);
        let fingerprints = catalog.fingerprints().count() as u64;
        self.gauge("fingerprints", "Fingerprints in the catalog", fingerprints);
        self.gauge("program_bytes", "Size of all blobs in the catalog", catalog.blobs().bytes());
        self.gauge("catalog_used_bytes", "Size of the catalog itself", catalog.weight());
        self.gauge("catalog_limit_bytes", "Size at which it is full", limits::CATALOG_BYTES);
        let pending = catalog.backlog().count() as u64;
        self.gauge("object_store_pending", "Objects yet to be written, deleted or read", pending);
    }

    fn of_membership(&mut self, node: &Node) {
        let version = Info::new([("version", env!("CARGO_PKG_VERSION"))]);
        self.0.register("build", "The version of tpucache", version);
        self.gauge("ready", "1 while the node serves workers", *node.ready.borrow());
        self.gauge("has_leader", "1 while a leader is in reach", node.uplink.leader().is_some());
        self.gauge("is_leader", "1 on the node that leads", node.tenure.borrow().is_some());
        let epoch = node.cluster.belonging().map_or(0, |(_, epoch)| epoch.counter);
        self.gauge("epoch", "0 until the node has joined, and raised by each recovery", epoch);
    }

    fn of_cluster(&mut self, status: &StatusResponse) {
        let nodes = Family::<[(&str, &str); 2], Gauge>::default();
        for (role, votes) in [("voter", true), ("mirror", false)] {
            for (state, up) in [("up", true), ("down", false)] {
                let all = status.nodes.iter();
                let such = all.filter(|it| (it.votes(), it.up) == (votes, up));
                nodes.get_or_create(&[("role", role), ("state", state)]).set(such.count() as i64);
            }
        }
        self.0.register("cluster_nodes", "Nodes that the leader knows", nodes);

        let up = || status.nodes.iter().filter(|node| node.up);
        let versions = up().map(|node| &node.version).collect::<HashSet<_>>().len() as u64;
        self.gauge("cluster_versions", "Versions of tpucache among the nodes", versions);
        let last_copies: u64 = up().map(|node| node.last_copies).sum();
        self.gauge("cluster_last_copies", "Blobs that one lost node would take", last_copies);
        let failing = status.object_store.as_ref().is_some_and(|store| store.problem.is_some());
        self.gauge("cluster_object_store_failing", "1 while the object store fails", failing);

        let longest = status.groups.iter().map(|group| group.waited_ms).max().unwrap_or_default();
        let help = "How long the oldest group that is still gathering has waited";
        self.seconds("cluster_longest_rendezvous_seconds", help, Duration::from_millis(longest));
    }

    fn of_compiles(&mut self, compiles: &[Compile]) {
        let count = compiles.len() as u64;
        self.gauge("cluster_compiles", "Compiles under way, up to a hundred", count);
        let longest = compiles.iter().map(|it| now().since(it.since)).max().unwrap_or_default();
        self.seconds("cluster_longest_compile_seconds", "Age of the oldest compile", longest);
    }

    fn counter(&mut self, name: &str, help: &str, value: u64) {
        self.0.register(name, help, ConstCounter::new(value));
    }

    fn time_spent(&mut self, name: &str, help: &str, value: Duration) {
        self.0.register(name, help, ConstCounter::new(value.as_secs_f64()));
    }

    fn gauge(&mut self, name: &str, help: &str, value: impl Into<u64>) {
        self.0.register(name, help, ConstGauge::new(value.into()));
    }

    fn seconds(&mut self, name: &str, help: &str, value: Duration) {
        self.0.register(name, help, ConstGauge::new(value.as_secs_f64()));
    }
}
