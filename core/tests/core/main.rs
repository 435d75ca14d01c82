//! The core's state machines, driven by events and a made-up clock.

mod blocks;
mod bucket;
mod catalog;
mod chunks;
mod copies;
mod counts;
mod eviction;
mod greetings;
mod history;
mod jobs;
mod keys;
mod leases;
mod meetings;
mod node;
mod pace;
mod properties;
mod recovery;
mod retention;
mod sketches;
mod sources;
mod teams;
mod upgrade;
mod voters;
mod why;
mod window;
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
