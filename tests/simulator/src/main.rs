//! Runs whole clusters of the real node, each in one deterministic process, and checks the promises.

mod bucket;
mod checks;
mod disk;
mod entropy;
mod faults;
mod greed;
mod history;
mod host;
mod network;
mod run;
mod worker;
mod world;

use std::collections::BTreeMap;
use std::fmt;
use std::process::{Command, ExitCode, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum};
use parking_lot::Mutex;
use tpucache_node::INSPECTING_THREAD;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::prelude::*;

use crate::faults::Fault;
use crate::run::Report;

/// A run that takes this long in real time is stuck, as on a lock that is held across an `await`.
const STUCK_AFTER: Duration = Duration::from_secs(300);
/// Every so many seeds are run twice, to show that they replay.
const REPLAY_EVERY: u64 = 20;

#[derive(Parser)]
struct Options {
    /// Run this one seed, and print its report as JSON
    #[arg(long)]
    seed: Option<u64>,
    /// With --seed: log what the nodes do, and with `debug` every call
    #[arg(long, default_value = "off")]
    log: LevelFilter,
    /// How many seeds to run
    #[arg(long, default_value = "100")]
    seeds: u64,
    /// The first of them. By default it is a fresh one
    #[arg(long)]
    first: Option<u64>,
    /// Strike only this fault
    #[arg(long)]
    only: Option<Fault>,
    /// Go on after a seed has failed
    #[arg(long)]
    keep_going: bool,
}

fn main() -> Result<ExitCode> {
    let options = Options::parse();
    let passed = match options.seed {
        Some(seed) => run_here(seed, &options)?,
        None => run_many(&options)?,
    };
    Ok(if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn run_here(seed: u64, options: &Options) -> Result<bool> {
    entropy::seed(seed);
    let time: fn(&mut Writer) -> fmt::Result = |log| {
        let between_steps = Duration::from_millis(world::ELAPSED_MS.load(Ordering::Relaxed));
        write!(log, "{:8.3}", turmoil::sim_elapsed().unwrap_or(between_steps).as_secs_f64())
    };
    let ours = Targets::new().with_targets([
        ("tpucache", options.log),
        ("turmoil::sim", options.log.min(LevelFilter::INFO)),
    ]);
    let format =
        tracing_subscriber::fmt::layer().with_timer(time).with_target(false).with_ansi(false);
    tracing_subscriber::registry().with(format.with_writer(std::io::stderr)).with(ours).init();
    // Tokio would swallow the panic of a task, where a real node ends.
    let report_panic = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if std::thread::current().name() != Some(INSPECTING_THREAD) {
            report_panic(panic);
            std::process::exit(101);
        }
    }));
    std::thread::spawn(|| {
        std::thread::sleep(STUCK_AFTER);
        panic!("the run is stuck");
    });
    let report = run::run(options.only);
    println!("{}", serde_json::to_string(&report)?);
    Ok(report.violations.is_empty())
}

/// Each seed gets a process, since Tokio and the standard library keep random state for good.
fn run_many(options: &Options) -> Result<bool> {
    let first = options.first.unwrap_or(SystemTime::UNIX_EPOCH.elapsed()?.as_millis() as u64);
    let (seeds, reports) = (Mutex::new(first..first + options.seeds), Mutex::new(Vec::new()));
    let has_failed = AtomicBool::new(false);
    let next = || {
        seeds.lock().next().filter(|_| options.keep_going || !has_failed.load(Ordering::Relaxed))
    };
    let work = || {
        while let Some(seed) = next() {
            let mut words = vec!["--seed".into(), seed.to_string()];
            words.extend(
                options
                    .only
                    .and_then(|it| it.to_possible_value())
                    .map(|it| format!("--only={}", it.get_name())),
            );
            match run_apart(&words, seed % REPLAY_EVERY == 0) {
                Ok(report) => reports.lock().push(report),
                Err(error) => {
                    has_failed.store(true, Ordering::Relaxed);
                    println!(
                        "seed {seed} fails: {error:#}\n  replay it: make simulate ARGS='{} --log info'",
                        words.join(" ")
                    );
                }
            }
        }
    };
    let cores = std::thread::available_parallelism()?.get();
    std::thread::scope(|scope| (0..cores).for_each(|_| drop(scope.spawn(work))));
    summarise(first, &reports.lock());
    Ok(!has_failed.into_inner())
}

fn run_apart(words: &[String], twice: bool) -> Result<Report> {
    let run = || {
        let output =
            Command::new(std::env::current_exe()?).args(words).stdin(Stdio::null()).output()?;
        serde_json::from_slice::<Report>(&output.stdout)
            .ok()
            .with_context(|| String::from_utf8_lossy(&output.stderr).into_owned())
    };
    let report = run()?;
    if let Some((promise, what)) = report.violations.first() {
        anyhow::bail!("after {:?}, {promise:?} is broken: {what}", report.faults);
    }
    ensure!(!twice || run()? == report, "a second run differs from the first");
    Ok(report)
}

fn summarise(first: u64, reports: &[Report]) {
    let mut faults = BTreeMap::<Fault, u64>::new();
    reports
        .iter()
        .flat_map(|it| &it.faults)
        .for_each(|&fault| *faults.entry(fault).or_default() += 1);
    let sum = |figure: fn(&Report) -> u64| reports.iter().map(figure).sum::<u64>();
    let (calls, hours) = (sum(|it| it.calls), sum(|it| it.simulated_seconds) as f64 / 3600.0);
    println!(
        "{} seeds from {first} passed: {calls} calls in {hours:.1} simulated hours",
        reports.len()
    );
    println!("faults: {faults:?}");
}
