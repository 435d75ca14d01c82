//! A month of a shared cluster, under tpucache's rules and under three others.

mod central;
mod cluster;
mod spares_first;
mod trace;

use clap::Args;
use serde::Serialize;
use serde_json::json;

use self::trace::{Event, HOSTS, Trace};

#[derive(Args)]
pub struct Options {
    #[arg(long)]
    seed: u64,
    /// All stores together, as a share of the working set.
    #[arg(long)]
    capacity: f64,
    #[arg(long, default_value_t = 30.0)]
    days: f64,
    /// Divides every size.
    #[arg(long, default_value_t = 1)]
    shrink: u64,
    /// Divides every time but those of the compiles.
    #[arg(long, default_value_t = 1.0)]
    speed_up: f64,
    /// Also print the events.
    #[arg(long)]
    trace: bool,
}

#[derive(Default, Serialize)]
struct Cost {
    /// Spent on compiling programs again.
    lost_seconds: f64,
    moved_bytes: u64,
}

trait Policy {
    /// Time passes up to this second.
    fn advance(&mut self, _at: f64) {}

    /// Returns whether the host got the program without a compile.
    fn get(&mut self, host: usize, program: usize) -> bool;

    fn put(&mut self, host: usize, program: usize, job: usize);

    /// A start is over.
    fn ran(&mut self, _host: usize, _job: usize, _compiles: u64) {}

    /// The hosts come back empty. If they are `warned`, they first hand over what they can.
    fn preempt(&mut self, _hosts: &[usize], _warned: bool) {}

    fn moved_bytes(&self) -> u64;
}

pub fn run(options: &Options) -> anyhow::Result<()> {
    let trace = Trace::new(options.seed, options.days, options.shrink, options.speed_up);
    let working_set = trace.working_set();
    let each = (working_set as f64 * options.capacity) as u64 / HOSTS as u64;
    let all = each * HOSTS as u64;
    let report = json!({
        "tpucache": replay(&trace, cluster::Cluster::new(&trace, each)),
        "spares_first": replay(&trace, spares_first::SparesFirst::new(&trace, each)),
        "central_lru": replay(&trace, central::Central::lru(&trace, all)),
        "clairvoyant": replay(&trace, central::Central::clairvoyant(&trace, all)),
        "working_set": working_set,
        "host_capacity": each,
        "trace": options.trace.then_some(&trace),
    });
    println!("{report}");
    Ok(())
}

fn replay(trace: &Trace, mut policy: impl Policy) -> Cost {
    let (mut was_compiled, mut lost_seconds) = (vec![false; trace.programs.len()], 0.0);
    for (at, event) in &trace.events {
        policy.advance(*at);
        match event {
            Event::Preempt { hosts, warned } => policy.preempt(hosts, *warned),
            Event::Start { job, hosts, programs } => {
                let mut compiles = 0;
                let reads =
                    programs.iter().flat_map(|&it| hosts.iter().map(move |&host| (host, it)));
                for (host, program) in reads {
                    if !policy.get(host, program) {
                        policy.put(host, program, *job);
                        compiles += 1;
                        if std::mem::replace(&mut was_compiled[program], true) {
                            lost_seconds += trace.programs[program].compile_seconds;
                        }
                    }
                }
                policy.ran(hosts[0], *job, compiles);
            }
        }
    }
    Cost { lost_seconds, moved_bytes: policy.moved_bytes() }
}
