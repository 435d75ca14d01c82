//! `/metrics`, read off the node at each scrape. It needs no token, so it holds no user's text.
//!
//! A scrape that does bring a token also gets the figures of the teams that it may see.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use axum::extract::State;
use axum::http::{HeaderMap, header};
use axum::response::IntoResponse;
use prometheus_client::encoding::prometheus_text;
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::info::Info;
use prometheus_client::registry::Registry;
use tpucache_core::access::Grant;
use tpucache_core::uplink::{Compile, Lookups};
use tpucache_core::why::Kind;
use tpucache_core::{Scope, limits};
use tpucache_proto::v1::{StatusResponse, TeamStatus};

use super::login;
use crate::calls::Figures;
use crate::listeners::served::Served;
use crate::seams::clock::now;

pub(super) async fn scrape(
    State(node): State<Arc<Served>>,
    headers: HeaderMap,
) -> impl IntoResponse {
    let mut metrics = Metrics(Registry::with_prefix("tpucache"));
    let figures = node.calls.status.figures();
    metrics.of_workers(&figures);
    metrics.of_store(&figures);
    metrics.of_replica(&figures);
    metrics.of_membership(&figures, node.health.is_serving());
    // Were every node to ask for these, a thousand scrapes would all land on the leader.
    if figures.leads {
        let everything = Grant { scope: Scope::All, ..Grant::default() };
        metrics.of_cluster(&node.calls.status.of_cluster(&everything).await);
        node.calls
            .activity
            .compiles(Scope::All)
            .await
            .iter()
            .for_each(|it| metrics.of_compiles(it));
    }
    if let Some(grant) = login::grant(&node, &headers, "").ok().filter(|_| !node.is_private) {
        metrics.of_teams(&node.calls.status.teams(grant.scope));
    }
    let mut text = String::new();
    prometheus_text::encode(&mut text, &metrics.0).expect("a string takes any text");
    ([(header::CONTENT_TYPE, prometheus_text::CONTENT_TYPE)], text)
}

struct Metrics(Registry);

impl Metrics {
    fn of_workers(&mut self, node: &Figures) {
        let counts = &node.counts;
        let Lookups { hits, misses, saved_ms } = counts.lookups;
        self.counter("hits", "Lookups that found their entry", hits);
        self.counter("misses", "Lookups that did not, but for trivial programs", misses);
        let saved = Duration::from_millis(saved_ms);
        self.time_spent(
            "saved_seconds",
            "Wall time saved by runs whose first rank was here",
            saved,
        );
        self.counter("compiles", "Compiles that workers have reported", counts.compiles);
        self.time_spent("compile_seconds", "Time that those compiles took", counts.compile_time);

        let reasons = Family::<[(&str, &str); 1], Counter>::default();
        for kind in Kind::OF_MISSES {
            let count = counts.misses.get(&kind).copied().unwrap_or_default();
            reasons.get_or_create(&[("reason", kind.name())]).inc_by(count);
        }
        self.0.register("miss_reasons", "Misses by their first reason, trivial ones too", reasons);

        let help = "Workers that have reported in the last hour that their plugin is inactive";
        self.gauge("inactive_workers", help, node.status.inactive_workers);
        self.counter("inactive_reports", "Reports of an inactive plugin", counts.inactive_reports);
        self.counter("stale_traces", "Remembered traces that failed an audit", counts.stale_traces);
    }

    fn of_store(&mut self, node: &Figures) {
        let status = &node.status;
        self.gauge("store_blobs", "Blobs on this node", status.blobs);
        self.gauge("store_used_bytes", "Size of the blobs on this node", status.used_bytes);
        self.gauge("store_capacity_bytes", "What --capacity allows for blobs", status.capacity);
        if let Some(free) = status.disk_free_bytes {
            self.gauge("disk_free_bytes", "What the disk has left for blobs", free);
        }
        for (name, help, count) in [
            ("received_bytes", "Downloads of blobs, as they travelled", node.received_bytes),
            ("evicted_bytes", "Size of the blobs evicted to make room", node.evicted_bytes),
            ("damaged_blobs", "Blobs that were dropped as damaged", node.damaged_blobs),
        ] {
            self.counter(name, help, count);
        }
    }

    fn of_replica(&mut self, node: &Figures) {
        let status = &node.status;
        self.gauge(
            "applied_index",
            "How far this node's replica has followed the log",
            status.applied,
        );
        self.gauge("entries", "Entries in the catalog", status.entries);
        self.gauge("fingerprints", "Fingerprints in the catalog", status.fingerprints);
        self.gauge("program_bytes", "Size of all blobs in the catalog", status.catalog_bytes);
        self.gauge("catalog_used_bytes", "Size of the catalog itself", node.catalog_weight);
        self.gauge("catalog_limit_bytes", "Size at which it is full", limits::CATALOG_BYTES);
        let pending = status.object_store.as_ref().map_or(0, |store| store.pending);
        self.gauge("object_store_pending", "Objects yet to be written, deleted or read", pending);
    }

    fn of_membership(&mut self, node: &Figures, is_serving: bool) {
        let version = Info::new([("version", env!("CARGO_PKG_VERSION"))]);
        self.0.register("build", "The version of tpucache", version);
        self.gauge("ready", "1 while the node serves workers", is_serving);
        self.gauge("has_leader", "1 while a leader is in reach", node.has_leader);
        self.gauge("is_leader", "1 on the node that leads", node.leads);
        let epoch = node.status.epoch.map_or(0, |epoch| epoch.counter);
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

    /// They are the cluster's, by this node's replica, and so the same on every node.
    fn of_teams(&mut self, teams: &[TeamStatus]) {
        type Of = fn(&TeamStatus) -> f64;
        let gauges: [(&str, &str, Of); _] = [
            ("team_entries", "A team's entries", |it| it.entries as f64),
            ("team_program_bytes", "Size of a team's programs", |it| it.bytes as f64),
            ("team_share_bytes", "A team's part of all nodes' capacity", |it| {
                it.share_bytes as f64
            }),
            ("team_pinned_bytes", "Size of a team's pinned entries", |it| it.pinned_bytes as f64),
            ("team_saved_seconds", "Wall time that a team's jobs have gained", |it| {
                it.totals.unwrap_or_default().saved_seconds
            }),
        ];
        let label = |team: &TeamStatus| [("team", team.name.clone())];
        for (name, help, of) in gauges.into_iter().filter(|_| !teams.is_empty()) {
            let family = Family::<_, Gauge<f64, AtomicU64>>::default();
            teams.iter().for_each(|team| _ = family.get_or_create(&label(team)).set(of(team)));
            self.0.register(name, help, family);
        }
        let [hits, misses] = [(); 2].map(|()| Family::<_, Counter>::default());
        for team in teams {
            let totals = team.totals.unwrap_or_default();
            hits.get_or_create(&label(team)).inc_by(totals.hits);
            misses.get_or_create(&label(team)).inc_by(totals.misses);
        }
        if !teams.is_empty() {
            self.0.register("team_hits", "A team's lookups that found their entry", hits);
            self.0.register("team_misses", "A team's lookups that did not", misses);
        }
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
