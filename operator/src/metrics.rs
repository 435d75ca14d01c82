//! What the operator counts.

use prometheus_client::encoding::prometheus_text;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

pub struct Metrics {
    pub leader: Gauge,
    pub reconciles: Counter,
    pub reconcile_errors: Counter,
    pub reconcile_seconds: Histogram,
    pub writes: Counter,
    pub epochs: Counter,
    pub admissions: Family<[(&'static str, &'static str); 1], Counter>,
    registry: Registry,
}

impl Default for Metrics {
    fn default() -> Metrics {
        let mut metrics = Metrics {
            leader: Gauge::default(),
            reconciles: Counter::default(),
            reconcile_errors: Counter::default(),
            reconcile_seconds: Histogram::new(exponential_buckets(0.01, 2.0, 12)),
            writes: Counter::default(),
            epochs: Counter::default(),
            admissions: Family::default(),
            registry: Registry::with_prefix("tpucache_operator"),
        };
        let all = &mut metrics.registry;
        all.register("leader", "1 on the replica that leads", metrics.leader.clone());
        all.register("reconciles", "Reconciles", metrics.reconciles.clone());
        all.register("reconcile_errors", "Failed reconciles", metrics.reconcile_errors.clone());
        all.register("reconcile_seconds", "Time per reconcile", metrics.reconcile_seconds.clone());
        all.register("writes", "API writes, other than to the Lease", metrics.writes.clone());
        all.register("epochs", "Foundings and recoveries", metrics.epochs.clone());
        all.register("admissions", "Pods that the webhook saw", metrics.admissions.clone());
        metrics
    }
}

impl Metrics {
    pub fn encode(&self) -> String {
        let mut text = String::new();
        prometheus_text::encode(&mut text, &self.registry).expect("a string takes any text");
        text
    }
}
