//! A standby is a detached process that keeps a node running for as long as one command lives.
//!
//! It connects to the node that another standby runs, and takes over if there is none or that one
//! dies. If several try at once, the one that locks the data directory becomes the node.

use std::fs;
use std::io::{self, Write};
use std::os::fd::{OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{ExitCode, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use clap::Parser;
use nix::sys::signal::{SigSet, Signal};
use serde::{Deserialize, Serialize};
use tpucache_client::{Client, Error, Options, address_in};
use tpucache_node::{InUse, Settings};
use tpucache_proto::logging::Logging;
use tracing::level_filters::LevelFilter;

use super::control::{self, Request};
use super::node::{Ending, TransientNode};
use super::processes::{Process, this_program_as};
use crate::storage::Wishes;

pub const PROCESS_NAME: &str = "tpucache-node";

/// If no node is ready by then, the command starts without one.
const REPORT_WITHIN: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_millis(10);
/// A node opens its socket right after it has locked its directory.
const SOCKET_WITHIN: Duration = Duration::from_secs(2);

/// What a standby tells its `run`.
#[derive(Serialize, Deserialize)]
pub enum Report {
    Ready(Settings),
    /// The directory belongs to a `tpucache serve`.
    Served,
    Failed(String),
}

/// Starts a standby for this process. Blocks until that has a node.
pub fn start(data_dir: &Path, wishes: &Wishes) -> Report {
    let report = || {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_read_timeout(Some(REPORT_WITHIN))?;
        let this = Process::this().context("cannot read /proc")?;
        spawn(data_dir, wishes, this, OwnedFd::from(theirs).into())?;
        let first = serde_json::Deserializer::from_reader(ours).into_iter().next();
        first.context("the node's process has died")?.with_context(|| {
            format!("no node was ready on {} within {REPORT_WITHIN:?}", data_dir.display())
        })
    };
    report().unwrap_or_else(|error: anyhow::Error| Report::Failed(format!("{error:#}")))
}

fn spawn(data_dir: &Path, wishes: &Wishes, command: Process, reports: Stdio) -> Result<()> {
    let mut standby = this_program_as(PROCESS_NAME);
    standby.arg(data_dir).arg(serde_json::to_string(wishes)?).env_remove("TPUCACHE_ADDR");
    let spawned = standby.stdin(command).stdout(reports).stderr(Stdio::null()).spawn();
    // It forks and exits, so that the command gets no child that it does not know of.
    drop(spawned.context("cannot start the node's process")?.wait());
    Ok(())
}

#[derive(Parser)]
struct Arguments {
    data_dir: PathBuf,
    wishes: String,
    #[command(flatten)]
    logging: Logging,
}

pub fn main() -> Result<ExitCode> {
    let Arguments { data_dir, wishes, logging } = Arguments::parse();
    detach()?;
    logging.start(LevelFilter::INFO);
    crate::serve::prepare_process();
    let (wishes, command) = (serde_json::from_str(&wishes)?, Process::from_stdin()?);
    crate::runtime::block_on(async {
        match stand_by(&data_dir, &wishes, &command).await {
            Ok(Ending::DirectoryLost) if !command.has_ended() => {
                spawn(&data_dir, &wishes, command, Stdio::null())?;
            }
            Ok(_) => {}
            Err(error) => {
                tracing::error!("{error:#}");
                report(&Report::Failed(format!("{error:#}")));
            }
        }
        Ok(ExitCode::SUCCESS)
    })
}

/// Lets go of the caller's session, and of its pipes and locks.
fn detach() -> Result<()> {
    let open = fs::read_dir("/proc/self/fd")?.flatten();
    let open: Vec<RawFd> = open.filter_map(|fd| fd.file_name().to_str()?.parse().ok()).collect();
    for inherited in open.into_iter().filter(|&fd| fd > 2) {
        _ = nix::unistd::close(inherited);
    }
    // A scheduler may signal every process of a job ahead of a preemption, and the node must survive.
    let mut for_the_job = SigSet::all();
    for_the_job.remove(Signal::SIGTERM);
    for_the_job.thread_set_mask()?;
    let (keep_directory, keep_streams) = (true, true);
    Ok(nix::unistd::daemon(keep_directory, keep_streams)?)
}

async fn stand_by(data_dir: &Path, wishes: &Wishes, command: &Process) -> Result<Ending> {
    let request = Request::Use { wishes: wishes.clone(), credentials: control::own_credentials() };
    let mut socket_missing_since = None;
    while !command.has_ended() {
        let use_running_node = async {
            let (settings, mut node) = control::ask(data_dir, &request).await?;
            report(&Report::Ready(settings));
            socket_missing_since = None;
            node.closed().await;
            io::Result::Ok(())
        };
        tokio::select! {
            () = command.ended() => break,
            _ = use_running_node => if command.has_ended() { break },
        }
        match TransientNode::start(data_dir, wishes).await {
            Ok(node) => {
                report(&Report::Ready(node.settings.clone()));
                return node.serve(command).await;
            }
            Err(error) if !error.is::<InUse>() => return Err(error),
            Err(_) if is_served(data_dir).await? => {
                report(&Report::Served);
                break;
            }
            Err(_) => tokio::time::sleep(RETRY).await,
        }
        if data_dir.join(tpucache_proto::local::SOCKET_NAME).exists() {
            socket_missing_since = None;
        } else if socket_missing_since.get_or_insert_with(Instant::now).elapsed() > SOCKET_WITHIN {
            bail!(
                "{} is in use by a node that has its socket elsewhere: set TPUCACHE_ADDR to that",
                data_dir.display()
            );
        }
    }
    Ok(Ending::Unused)
}

/// Whether the node is a `tpucache serve`. That of a `run` has neither a peer address nor tokens.
async fn is_served(data_dir: &Path) -> Result<bool> {
    let mut options = Options::default();
    options.addr = Some(address_in(data_dir));
    Ok(match Client::new(options)?.status().await {
        Ok(status) => {
            status.nodes.iter().any(|node| node.id == status.id && !node.address.is_empty())
        }
        Err(error) => matches!(error, Error::PermissionDenied(_)),
    })
}

/// Tells `run` how the start went. It reads only the first report.
fn report(report: &Report) {
    let json = serde_json::to_string(report).expect("a report is plain data");
    drop(writeln!(io::stdout(), "{json}"));
}
