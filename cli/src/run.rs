//! `tpucache run`: a command with the cache, and a node for as long as it needs one.

use std::convert::Infallible;
use std::ffi::OsString;
use std::io::IsTerminal;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;
use rustix::process::{Pid, Signal, kill_process};
use tokio::process::{Child, Command};
use tokio::signal::unix::{SignalKind, signal};
use tpucache_client::{Client, Options};
use tpucache_node::{Config, Daemon, InUse, host_name};

use crate::output::note;
use crate::storage::Storage;

const TAKE_OVER_EVERY: Duration = Duration::from_millis(200);
/// Time for a node that another `run` has just started to open its socket.
const STARTING_WITHIN: Duration = Duration::from_secs(5);

#[derive(Args)]
#[command(after_help = "Examples:
  tpucache run -- python train.py
  tpucache run --capacity 50GiB -- python train.py --steps 100
  tpucache run -- tpucache ls")]
pub struct Run {
    /// It gets TPUCACHE_ADDR, and its exit status is passed on
    #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
    command: Vec<OsString>,
    #[command(flatten, next_help_heading = "For the node that is started if no address is set")]
    storage: Storage,
}

impl Run {
    pub async fn run(self, mut options: Options) -> Result<ExitCode> {
        if let Some(address) = &options.addr {
            Client::new(options.clone())?;
            return execute(&self.command, address).await;
        }
        let config = self.storage.into_config(host_name())?;
        let address = format!("unix://{}", std::path::absolute(&config.socket)?.display());
        options.addr = Some(address.clone());

        let mut daemon = None;
        let borrowed = match Daemon::start(config.clone()).await {
            Ok(started) => daemon.replace(started).is_some(),
            Err(error) if error.is::<InUse>() => {
                belongs_to_another_run(&Client::new(options)?).await
            }
            Err(error) => {
                note(format!("running without a cache: {error:#}"));
                false
            }
        };
        let outcome = tokio::select! {
            outcome = execute(&self.command, &address) => outcome,
            never = take_over(&config, &mut daemon), if borrowed => match never {},
        };
        if let Some(daemon) = daemon {
            daemon.stop().await;
        }
        outcome
    }
}

/// Such a node has no peer address, and ends with its own command.
async fn belongs_to_another_run(client: &Client) -> bool {
    let answer = async {
        loop {
            match client.status().await {
                Err(tpucache_client::Error::Unavailable(_)) => {
                    tokio::time::sleep(TAKE_OVER_EVERY / 4).await
                }
                status => {
                    return status.is_ok_and(|status| {
                        status.nodes.iter().all(|node| node.address.is_empty())
                    });
                }
            }
        }
    };
    tokio::time::timeout(STARTING_WITHIN, answer).await.unwrap_or(true)
}

/// Starts a node on the same data and socket once the other `run` has ended.
async fn take_over(config: &Config, daemon: &mut Option<Daemon>) -> Infallible {
    loop {
        tokio::time::sleep(TAKE_OVER_EVERY).await;
        match Daemon::start(config.clone()).await {
            Err(error) if error.is::<InUse>() => continue,
            Err(error) => note(format!("going on without a cache: {error:#}")),
            Ok(started) => *daemon = Some(started),
        }
        return std::future::pending().await;
    }
}

/// Passes signals on, and reports a death by one as a shell does.
async fn execute(command: &[OsString], address: &str) -> Result<ExitCode> {
    let [mut terminate, mut hangup, mut interrupt] = [
        signal(SignalKind::terminate())?,
        signal(SignalKind::hangup())?,
        signal(SignalKind::interrupt())?,
    ];
    let spawned =
        Command::new(&command[0]).args(&command[1..]).env("TPUCACHE_ADDR", address).spawn();
    let mut child = spawned.with_context(|| format!("cannot run {:?}", command[0]))?;
    let status = loop {
        tokio::select! {
            status = child.wait() => break status?,
            _ = terminate.recv() => forward(&child, Signal::TERM),
            _ = hangup.recv() => forward(&child, Signal::HUP),
            // A terminal sends Ctrl-C to the command itself.
            _ = interrupt.recv() => if !std::io::stdin().is_terminal() { forward(&child, Signal::INT) },
        }
    };
    Ok(ExitCode::from(
        status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or_default()) as u8
    ))
}

fn forward(child: &Child, signal: Signal) {
    // It fails only if the command has just ended.
    child.id().and_then(|id| Pid::from_raw(id as i32)).map(|pid| kill_process(pid, signal));
}
