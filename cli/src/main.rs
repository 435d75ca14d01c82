//! The `tpucache` program: its commands, its runtime and its exit statuses.

mod barrier;
mod certs;
mod completions;
mod directory;
mod doctor;
mod entries;
mod files;
mod fingerprint;
mod listing;
mod output;
mod progress;
mod recover;
mod run;
mod serve;
mod span;
mod status;
mod storage;
mod values;
mod why;

use std::io::{self, ErrorKind};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use tpucache_client::{Client, Error, Options};
use tpucache_logging::Logging;
use tracing::level_filters::LevelFilter;

/// A TPU host has hundreds of cores, and they belong to the job.
const THREADS: usize = 4;
/// Uploads take up to 256, and the disk needs the rest.
const BLOCKING_THREADS: usize = 300;

const NOT_FOUND: u8 = 1;
const USAGE: u8 = 2;
const FAILURE: u8 = 3;

/// glibc's allocator keeps an arena for each thread that touches the disk, and they only grow.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A compilation cache for XLA that spans a cluster.
#[derive(Parser)]
#[command(
    version,
    after_help = "Exit status: 0 done, 1 not found, 2 usage, 3 any other failure.

Examples:
  tpucache run -- python train.py
  tpucache doctor
  tpucache why --job nightly"
)]
struct Cli {
    /// The node to ask: unix:///PATH or HOST:PORT, or several with commas
    ///
    /// By default the socket of a `tpucache serve` without flags. Clients also read TPUCACHE_TOKEN
    /// or TPUCACHE_TOKEN_FILE, and TPUCACHE_CA_FILE, which turns on TLS.
    #[arg(long, global = true, env = "TPUCACHE_ADDR", help_heading = "Global options")]
    addr: Option<String>,

    #[command(flatten)]
    logging: Logging,

    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a command with the cache, starting a node for it if there is none
    Run(run::Run),
    /// Run a cache node
    Serve(Box<serve::Serve>),
    /// Show the node and its cluster
    Status(status::Status),
    /// Check the set-up, and say how to mend it
    Doctor(doctor::Doctor),
    /// Explain why a key or a job missed
    Why(why::Why),
    /// List the entries
    Ls(listing::List),
    /// Describe an entry, and say where it came from
    Show(listing::Show),
    /// Store a file under a key
    Put(values::Put),
    /// Fetch a key's value
    Get(values::Get),
    /// Remove an entry, or all with a prefix
    Rm(entries::Remove),
    /// Keep an entry from being evicted or expiring
    Pin(entries::Pin),
    /// Let a pinned entry be evicted and expire again
    Unpin(entries::Pin),
    /// Copy the programs of a JAX cache directory into the cache
    Import(directory::Import),
    /// Copy the cache's programs into a JAX cache directory
    Export(directory::Export),
    /// Read and fill the fingerprint table
    #[command(subcommand)]
    Fingerprint(fingerprint::Fingerprint),
    /// Wait until all ranks of a group have arrived
    Barrier(barrier::Barrier),
    /// Start a new epoch from this node, after the quorum is lost for good
    Recover(recover::Recover),
    /// Make the TLS files and tokens for a cluster, or renew its certificate
    Certs(certs::Certs),
    /// Print the script with which a shell completes commands and flags
    Completions(completions::Completions),
}

fn main() -> ExitCode {
    let Cli { addr, logging, command } = Cli::parse();
    let serving = matches!(command, Command::Serve(_));
    logging.start(if serving { LevelFilter::INFO } else { LevelFilter::ERROR });
    block_on(dispatch(command, options(addr))).unwrap_or_else(|error| {
        if error.downcast_ref().map(io::Error::kind) == Some(ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        match logging.is_json() {
            true => tracing::error!("{error:#}"),
            false => output::note(format!("{error:#}")),
        }
        ExitCode::from(match error.downcast_ref() {
            Some(Error::NotFound(_)) => NOT_FOUND,
            Some(Error::InvalidArgument(_)) => USAGE,
            _ => FAILURE,
        })
    })
}

fn block_on(work: impl Future<Output = Result<ExitCode>>) -> Result<ExitCode> {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(std::thread::available_parallelism().map_or(1, usize::from).min(THREADS))
        .max_blocking_threads(BLOCKING_THREADS)
        .enable_all()
        .build()?;
    let outcome = runtime.block_on(work);
    runtime.shutdown_background();
    outcome
}

fn options(addr: Option<String>) -> Options {
    let mut options = Options::from_env();
    options.addr = addr.filter(|addr| !addr.is_empty());
    options.on_warning = Arc::new(|message| output::note(message));
    options
}

async fn dispatch(command: Command, options: Options) -> Result<ExitCode> {
    let client = || Client::new(options.clone());
    match command {
        Command::Run(run) => return run.run(options).await,
        Command::Doctor(doctor) => return doctor.run(options).await,
        Command::Serve(serve) => serve.run().await,
        Command::Status(status) => status.run(&client()?).await,
        Command::Why(why) => why.run(&client()?).await,
        Command::Ls(list) => list.run(&client()?).await,
        Command::Show(show) => show.run(&client()?).await,
        Command::Put(put) => put.run(&client()?).await,
        Command::Get(get) => get.run(&client()?).await,
        Command::Rm(remove) => remove.run(&client()?).await,
        Command::Pin(pin) => pin.run(&client()?, true).await,
        Command::Unpin(pin) => pin.run(&client()?, false).await,
        Command::Import(import) => import.run(&client()?).await,
        Command::Export(export) => export.run(&client()?).await,
        Command::Fingerprint(fingerprint) => fingerprint.run(&client()?).await,
        Command::Barrier(barrier) => barrier.run(&client()?).await,
        Command::Recover(recover) => recover.run(&client()?).await,
        Command::Certs(certs) => certs.run(),
        Command::Completions(completions) => completions.run(Cli::command()),
    }
    .map(|()| ExitCode::SUCCESS)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check_examples(command: &clap::Command) {
        let name = command.get_name();
        let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        let (_, examples) = help.split_once("Examples:\n").unwrap_or_else(|| panic!("{name}"));
        assert!(examples.contains(name), "no example shows {name}");
        for example in examples.lines() {
            let words = example.split_whitespace().take_while(|word| !"<|>".contains(word));
            Cli::try_parse_from(words).unwrap_or_else(|error| panic!("{example}: {error}"));
        }
        command.get_subcommands().for_each(check_examples);
    }

    #[test]
    fn every_command_has_examples_that_parse() {
        check_examples(&Cli::command());
    }
}
