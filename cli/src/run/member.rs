//! The node of a `run` that is one of a cluster: a whole `serve`, for as long as the command lives.

use std::ffi::OsString;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ExitCode, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::Parser;
use nix::sys::prctl;
use nix::sys::signal::{SigSet, Signal, kill};
use nix::unistd::Pid;
use tokio::time::{sleep, timeout};
use tpucache_client::Client;
use tpucache_node::Config;
use tpucache_proto::logging::Logging;
use tracing::level_filters::LevelFilter;

use super::node::LOG_NAME;
use super::processes::this_program_as;
use crate::output::note;
use crate::serve::Serve;

pub const PROCESS_NAME: &str = "tpucache-member";

/// The other hosts' lines may start later. Without them, the command starts after this long.
const LEADER_WITHIN: Duration = Duration::from_secs(30);
/// A hand-over takes up to 10 s.
const STOPPED_WITHIN: Duration = Duration::from_secs(12);
const POLL_EVERY: Duration = Duration::from_millis(50);

#[derive(Parser)]
#[command(name = "tpucache run")]
struct Arguments {
    #[command(flatten)]
    serve: Serve,
    #[command(flatten)]
    logging: Logging,
}

pub fn main() -> Result<ExitCode> {
    let Arguments { serve, logging } = Arguments::parse();
    // A scheduler may signal every process of a job ahead of a preemption, and the node must survive.
    let mut for_the_job = SigSet::all();
    for_the_job.remove(Signal::SIGTERM);
    for_the_job.thread_set_mask()?;
    prctl::set_pdeathsig(Signal::SIGTERM)?;
    logging.start(LevelFilter::INFO);
    let mut config = serve.into_config()?;
    config.object_store_on_demand = true;
    Serve::run_with(config).map(|()| ExitCode::SUCCESS)
}

pub struct Member {
    pub config: Config,
    words: Vec<OsString>,
    log: PathBuf,
    process: Option<Child>,
}

impl Member {
    /// Refuses flags that `serve` would refuse.
    pub fn new(mut words: Vec<OsString>, data_dir: &Path) -> Result<Member> {
        words.retain(|word| !word.as_encoded_bytes().starts_with(b"--data-dir="));
        words.extend(["--data-dir".into(), data_dir.into()]);
        let arguments = Arguments::parse_from([PROCESS_NAME.into()].iter().chain(&words));
        let config = arguments.serve.into_config()?;
        Ok(Member { config, words, log: data_dir.join(LOG_NAME), process: None })
    }

    /// Starts the node, unless it runs.
    pub fn start(&mut self) -> Result<()> {
        if !self.is_running() {
            let log =
                fs::create_dir_all(&self.config.data_dir).and_then(|()| File::create(&self.log));
            let log = log.with_context(|| format!("cannot write {}", self.log.display()))?;
            let mut node = this_program_as(PROCESS_NAME);
            node.args(&self.words).stdin(Stdio::null()).stdout(Stdio::null()).stderr(log);
            self.process = Some(node.process_group(0).spawn().context("cannot start the node")?);
        }
        Ok(())
    }

    pub async fn await_leader(&mut self, client: &Client) -> Result<()> {
        let joined = async {
            while !client.status().await.is_ok_and(|status| status.leader().is_some()) {
                if !self.is_running() {
                    let log = fs::read_to_string(&self.log).unwrap_or_default();
                    let why = log.lines().last().unwrap_or("the node has exited");
                    bail!("{}", why.trim_start_matches("tpucache: "));
                }
                sleep(POLL_EVERY).await;
            }
            Ok(())
        };
        timeout(LEADER_WITHIN, joined).await.unwrap_or_else(|_| {
            note(format!("the cluster has no leader after {LEADER_WITHIN:?}, so the command starts without it"));
            Ok(())
        })
    }

    /// Returns once the node has handed over and gone.
    pub async fn stop(&mut self) {
        if self.is_running()
            && let Some(node) = &self.process
        {
            _ = kill(Pid::from_raw(node.id() as i32), Signal::SIGTERM);
        }
        let gone = async {
            while self.is_running() {
                sleep(POLL_EVERY).await;
            }
        };
        drop(timeout(STOPPED_WITHIN, gone).await);
    }

    /// The supervisor may have reaped it, which makes the wait fail.
    fn is_running(&mut self) -> bool {
        self.process.as_mut().is_some_and(|node| matches!(node.try_wait(), Ok(None)))
    }
}
