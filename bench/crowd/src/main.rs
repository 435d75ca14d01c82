//! More hosts than one machine can run, or more days, for the benchmarks. Each command prints JSON.

mod host;
mod lead;
mod month;
mod planner;
mod simulation;
mod uplinks;
mod wire;

use clap::Parser;
use tpucache_core::{Member, NodeId, PROTOCOL};

#[derive(Parser)]
enum Command {
    /// Simulate the spread of one blob from one host, as the real planner directs it.
    Simulate(simulation::Scenario),
    /// Simulate a month of a shared cluster whose stores are full.
    Month(month::Options),
    /// Open uplinks to a running leader, and time its answers.
    Uplinks(uplinks::Crowd),
}

fn main() -> anyhow::Result<()> {
    match Command::parse() {
        Command::Simulate(scenario) => {
            println!("{}", serde_json::to_string(&simulation::run(&scenario)?)?);
            Ok(())
        }
        Command::Month(options) => month::run(&options),
        Command::Uplinks(crowd) => uplinks::run(crowd),
    }
}

/// A host that is a failure domain of its own, and has no room for anyone's second copies.
fn member(number: usize, address: &str) -> Member {
    Member {
        id: NodeId(number as u64),
        start: 1,
        name: format!("host-{number}"),
        address: address.into(),
        failure_domain: format!("host-{number}"),
        stable: false,
        capacity: 0,
        protocol: PROTOCOL,
        has_bucket: false,
        version: env!("CARGO_PKG_VERSION").into(),
    }
}
