//! The `tpucache` program: its commands, and how their errors become exit statuses.

mod barrier;
mod batch;
mod blocks;
mod bundle;
mod certs;
mod check;
mod completions;
mod directory;
mod doctor;
mod entries;
mod exit_status;
mod files;
mod fingerprint;
mod jobs;
mod listed;
mod listing;
mod output;
mod prefetch;
mod progress;
mod recover;
mod removal;
mod run;
mod runtime;
mod selection;
mod serve;
mod span;
mod status;
mod storage;
mod upgrade;
mod values;
mod why;

use std::io::{self, ErrorKind};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use tpucache_client::{Client, Error, Options};
use tpucache_proto::logging::Logging;
use tracing::level_filters::LevelFilter;

use crate::exit_status::{FAILURE, NOT_FOUND, USAGE};
use crate::runtime::block_on;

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
  tpucache job train.py
  tpucache why --job train.py"
)]
struct Cli {
    /// The node to ask: unix:///PATH or HOST:PORT, or several with commas
    ///
    /// HOST:PORT may follow http://, grpc:// or https://, which insists on TLS. By default it is
    /// the socket of a `tpucache serve` without flags. Clients also read TPUCACHE_TOKEN or
    /// TPUCACHE_TOKEN_FILE, and TPUCACHE_CA_FILE, which turns on TLS.
    #[arg(long, global = true, env = "TPUCACHE_ADDR", help_heading = "Global options")]
    addr: Option<String>,

    /// With an admin's token: the team to act for
    ///
    /// Without it, an admin acts for the team `default`, and sees all teams in lists.
    #[arg(long, global = true, env = "TPUCACHE_TEAM", value_name = "NAME")]
    #[arg(help_heading = "Global options")]
    team: Option<String>,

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
    /// List the jobs, with the time that each has saved
    Jobs(jobs::Jobs),
    /// Show where the time of a job's start went
    Job(jobs::Job),
    /// Explain why a key or a job missed
    Why(why::Why),
    /// Say whether every program of a job's latest run can be had
    Check(check::Check),
    /// List the entries
    Ls(listing::List),
    /// Describe an entry, and say where it came from
    Show(listing::Show),
    /// Store a file under a key
    Put(values::Put),
    /// Fetch a key's value
    Get(values::Get),
    /// Bring entries to nodes before a job asks for them
    Prefetch(prefetch::Prefetch),
    /// Remove an entry, or many
    Rm(removal::Remove),
    /// Remove an entry, and refuse its bytes from now on
    Block(blocks::Block),
    /// Take the bytes of a blocked key again
    Unblock(blocks::Unblock),
    /// Keep an entry from being evicted or expiring
    Pin(entries::Pin),
    /// Let a pinned entry be evicted and expire again
    Unpin(entries::Pin),
    /// Write the cache, or a part of it, as one file that JAX can use without a node
    Bundle(bundle::Write),
    /// Copy a bundle, or the programs of a JAX cache directory, into the cache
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
    /// Use an upgrade's new protocol now, and give up going back to the older release
    CommitUpgrade(upgrade::CommitUpgrade),
    /// Make the TLS files and tokens for a cluster, or renew its certificate
    Certs(certs::Certs),
    /// Print the script with which a shell completes commands and flags
    Completions(completions::Completions),
}

fn main() -> ExitCode {
    if let Some(helper) = run::Helper::of_this_process() {
        return helper.main().unwrap_or_else(|error| {
            output::note(format!("{error:#}"));
            FAILURE.into()
        });
    }
    let Cli { addr, team, logging, command } = Cli::parse();
    let serving = matches!(command, Command::Serve(_));
    logging.start(if serving { LevelFilter::INFO } else { LevelFilter::ERROR });
    dispatch(command, options(addr, team)).unwrap_or_else(|error| {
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

fn options(addr: Option<String>, team: Option<String>) -> Options {
    let mut options = Options::from_env();
    options.addr = addr.filter(|addr| !addr.is_empty());
    options.team = team.filter(|team| !team.is_empty());
    options.on_warning = Arc::new(|message| output::note(message));
    options
}

fn dispatch(command: Command, options: Options) -> Result<ExitCode> {
    let client = || Client::new(options.clone());
    match command {
        Command::Run(run) => return run.run(options),
        Command::Doctor(doctor) => return block_on(doctor.run(options)),
        Command::Serve(serve) => serve.run(),
        Command::Status(status) => block_on(status.run(&client()?)),
        Command::Jobs(jobs) => block_on(jobs.run(&client()?)),
        Command::Job(job) => block_on(job.run(&client()?)),
        Command::Prefetch(prefetch) => block_on(prefetch.run(&client()?)),
        Command::Why(why) => block_on(why.run(&client()?)),
        Command::Ls(list) => block_on(list.run(&client()?)),
        Command::Show(show) => block_on(show.run(&client()?)),
        Command::Put(put) => block_on(put.run(&client()?)),
        Command::Get(get) => block_on(get.run(&client()?)),
        Command::Rm(remove) => block_on(remove.run(&client()?)),
        Command::Block(block) => block_on(block.run(&client()?)),
        Command::Unblock(unblock) => block_on(unblock.run(&client()?)),
        Command::Check(check) => block_on(check.run(&client()?)),
        Command::Bundle(bundle) => block_on(bundle.run(&client()?)),
        Command::Pin(pin) => block_on(pin.run(&client()?, true)),
        Command::Unpin(pin) => block_on(pin.run(&client()?, false)),
        Command::Import(import) => block_on(import.run(&client()?)),
        Command::Export(export) => block_on(export.run(&client()?)),
        Command::Fingerprint(fingerprint) => block_on(fingerprint.run(&client()?)),
        Command::Barrier(barrier) => block_on(barrier.run(&client()?)),
        Command::CommitUpgrade(commit) => block_on(commit.run(&client()?)),
        Command::Recover(recover) => block_on(recover.run(&client()?)),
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
