//! The `tpucache` program.

mod barrier;
mod certs;
mod entries;
mod fingerprint;
mod output;
mod recover;
mod run;
mod serve;
mod status;
mod storage;

use std::io::{ErrorKind, IsTerminal};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;
use clap::{Parser, Subcommand};
use tpucache_client::{Client, Error, Options};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// A TPU host has hundreds of cores, and they belong to the job.
const THREADS: usize = 4;

/// glibc's allocator keeps an arena for each thread that touches the disk, and they only grow.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A compilation cache for XLA that spans a cluster.
#[derive(Parser)]
#[command(version, after_help = "Exit status: 0 done, 1 not found, 2 usage, 3 any other failure.")]
struct Cli {
    /// The node to ask: unix:///PATH or HOST:PORT, or several with commas
    ///
    /// By default the socket of a `tpucache serve` without flags. Clients also read TPUCACHE_TOKEN
    /// or TPUCACHE_TOKEN_FILE, and TPUCACHE_CA_FILE, which turns on TLS.
    #[arg(long, global = true, env = "TPUCACHE_ADDR")]
    addr: Option<String>,

    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a cache node
    Serve(Box<serve::Serve>),
    /// Run a command with the cache, starting a node for it if there is none
    Run(run::Run),
    /// Store a file under a key
    Put(entries::Put),
    /// Fetch a key's value
    Get(entries::Get),
    /// Remove an entry, or all with a prefix
    Rm(entries::Remove),
    /// Keep an entry from being evicted or expiring
    Pin(entries::Pin),
    /// Let a pinned entry be evicted and expire again
    Unpin(entries::Pin),
    /// List the entries
    Ls(entries::List),
    /// Show the node and its cluster
    Status(status::Status),
    /// Read and fill the fingerprint table
    #[command(subcommand)]
    Fingerprint(fingerprint::Fingerprint),
    /// Wait until all ranks of a group have arrived
    Barrier(barrier::Barrier),
    /// Start a new epoch from this node, after the quorum is lost for good
    Recover(recover::Recover),
    /// Make the TLS files and tokens for a cluster, or renew its certificate
    Certs(certs::Certs),
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    start_logging(matches!(cli.command, Command::Serve(_)));
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(THREADS);
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build();
    let outcome = runtime.map_err(Into::into).and_then(|runtime| {
        let outcome = runtime.block_on(dispatch(cli));
        runtime.shutdown_background();
        outcome
    });
    outcome.unwrap_or_else(|error| {
        if error
            .downcast_ref::<std::io::Error>()
            .is_some_and(|error| error.kind() == ErrorKind::BrokenPipe)
        {
            return ExitCode::SUCCESS;
        }
        eprintln!("tpucache: {}", output::printable(&format!("{error:#}")));
        ExitCode::from(match error.downcast_ref() {
            Some(Error::NotFound(_)) => 1,
            Some(Error::InvalidArgument(_)) => 2,
            _ => 3,
        })
    })
}

async fn dispatch(cli: Cli) -> Result<ExitCode> {
    let mut options = Options::from_env();
    options.addr = cli.addr.filter(|addr| !addr.is_empty());
    options.on_warning = Arc::new(|message| eprintln!("tpucache: {}", output::printable(message)));
    let client = || Client::new(options.clone());
    match cli.command {
        Command::Run(run) => return run.run(options).await,
        Command::Serve(serve) => serve.run().await,
        Command::Put(put) => put.run(&client()?).await,
        Command::Get(get) => get.run(&client()?).await,
        Command::Rm(remove) => remove.run(&client()?).await,
        Command::Pin(pin) => pin.run(&client()?, true).await,
        Command::Unpin(pin) => pin.run(&client()?, false).await,
        Command::Ls(list) => list.run(&client()?).await,
        Command::Status(status) => status.run(&client()?).await,
        Command::Fingerprint(fingerprint) => fingerprint.run(&client()?).await,
        Command::Barrier(barrier) => barrier.run(&client()?).await,
        Command::Recover(recover) => recover.run(&client()?).await,
        Command::Certs(certs) => certs.run(),
    }
    .map(|()| ExitCode::SUCCESS)
}

/// `TPUCACHE_LOG` is a level for tpucache's own lines, or a list such as `tpucache=debug,openraft=info`.
fn start_logging(serving: bool) {
    let own = |level| Targets::new().with_target("tpucache", level);
    let setting = std::env::var("TPUCACHE_LOG").ok().filter(|setting| !setting.is_empty());
    let chosen =
        setting.and_then(|setting| setting.parse().map(own).ok().or_else(|| setting.parse().ok()));
    let filter =
        chosen.unwrap_or_else(|| own(if serving { LevelFilter::INFO } else { LevelFilter::ERROR }));
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    tracing_subscriber::registry()
        .with(lines.with_ansi(std::io::stderr().is_terminal()))
        .with(filter)
        .init();
}
