//! The core's state machines, driven by events and a made-up clock.

mod bucket;
mod catalog;
mod chunks;
mod copies;
mod counts;
mod eviction;
mod fleet;
mod greetings;
mod history;
mod keys;
mod leases;
mod meetings;
mod properties;
mod recovery;
mod retention;
mod simulation;
mod sources;
mod voters;
mod why;
mod world;

use proptest::test_runner::{Config, RngSeed};

/// Quick, and the same on every run.
fn seeded() -> Config {
    Config {
        cases: 128,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}
