//! `tpucache run`: a command with the cache, and a node for as long as it needs one.
//!
//! `run` leaves a detached [`standby`] behind, and then becomes the command. Of all the standbys
//! on a data directory one runs the node, and the others hold a connection to it while their
//! commands live. Only with an object store does `run` stay, as a [`supervisor`], since somebody
//! must wait for the uploads. It also stays for a [`member`] of a cluster, which must hand over.

mod command;
mod control;
mod data_dir;
mod group_signals;
mod helper;
mod member;
mod node;
mod processes;
mod serve_flags;
mod standby;
mod supervisor;
mod uploads;

use std::ffi::OsString;
use std::path::{Path, absolute};
use std::process::ExitCode;
use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use clap::Args;
use tokio::runtime::{Builder, Runtime};
use tpucache_client::{Client, Options, address_in};
use tpucache_node::Settings;

pub use self::control::make_way;
pub use self::helper::Helper;
use self::member::Member;
use self::serve_flags::ServeFlags;
use self::standby::Report;
use self::supervisor::Supervisor;
use crate::output::note;
use crate::storage::{Storage, Wishes};

const STATUS_WITHIN: Duration = Duration::from_secs(5);

#[derive(Args)]
#[command(after_help = "\
A setting that is left out is the one that the data directory had last. With an object store, this
waits for the uploads after the command has ended, and names what did not arrive.

Examples:
  tpucache run -- python train.py
  tpucache run --capacity 50GiB -- python train.py --steps 100
  tpucache run -- tpucache ls
  tpucache run --join cache-0:7701 --peer-listen 0.0.0.0:7701 --tls-dir secrets -- python train.py")]
pub struct Run {
    /// It takes the place of `run`, with TPUCACHE_ADDR set
    #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    serve_flags: ServeFlags,
    #[command(flatten, next_help_heading = "For the node that is started if no address is set")]
    storage: Storage,
}

impl Run {
    /// The process must have no other thread, or that could take the command's signals.
    pub fn run(self, mut options: Options) -> Result<ExitCode> {
        let wishes = self.storage.wishes()?;
        let mut data_dir = None;
        if options.addr.is_none() {
            match data_dir::choose(self.storage.data_dir.as_deref()) {
                Ok(chosen) => options.addr = Some(address_in(data_dir.insert(chosen))),
                Err(error) => {
                    note(format!("running without a cache: {error:#}"));
                    return Ok(command::exec(&self.command, None));
                }
            }
        }
        if let Some(data_dir) = data_dir.as_ref().filter(|_| self.serve_flags.need_serve) {
            let member = Member::new(self.serve_flags.words, data_dir)?;
            return run_as_member(&self.command, member, options);
        }
        let bucket = match &data_dir {
            Some(data_dir) => bucket_of_node_in(data_dir, &wishes, &options)?,
            None => bucket_of_served_node(&wishes, &options)?,
        };
        let Some(bucket) = bucket else {
            return Ok(command::exec(&self.command, Some(&options)));
        };

        let started = SystemTime::now().into();
        let runtime = runtime()?;
        let exit = runtime.block_on(async {
            let client = Client::new(options.clone())?;
            let mut supervisor = Supervisor::start(&self.command, &options)?;
            let exit = supervisor.command_ended().await?;
            let restart = || data_dir.iter().for_each(|dir| drop(standby::start(dir, &wishes)));
            uploads::wait(&client, &bucket, started, restart, supervisor.interrupted()).await;
            anyhow::Ok(exit)
        });
        runtime.shutdown_background();
        Ok(supervisor::exit_like(exit?))
    }
}

fn run_as_member(words: &[OsString], mut member: Member, mut options: Options) -> Result<ExitCode> {
    let config = member.config.clone();
    options.addr = Some(format!("unix://{}", absolute(&config.socket)?.display()));
    let tokens = config.token_file.or(config.read_token_file);
    options.token_file = options.token_file.or(tokens).map(absolute).transpose()?;
    let (started, runtime) = (SystemTime::now().into(), runtime()?);
    let exit = runtime.block_on(async {
        let client = Client::new(options.clone())?;
        let joined = member.start().and(member.await_leader(&client).await);
        if let Err(error) = &joined {
            note(format!("running without a cache: {error:#}"));
        }
        let mut supervisor = Supervisor::start(words, &options)?;
        let exit = supervisor.command_ended().await?;
        if let Some(bucket) = config.object_store.filter(|_| joined.is_ok()) {
            let restart = || drop(member.start());
            uploads::wait(&client, bucket.as_str(), started, restart, supervisor.interrupted())
                .await;
        }
        member.stop().await;
        anyhow::Ok(exit)
    });
    runtime.shutdown_background();
    Ok(supervisor::exit_like(exit?))
}

/// Makes sure that there is a node, and returns the object store to wait for, if any.
fn bucket_of_node_in(
    data_dir: &Path,
    wishes: &Wishes,
    options: &Options,
) -> Result<Option<String>> {
    match standby::start(data_dir, wishes) {
        Report::Ready(settings) => {
            let writes = settings.object_store.is_some() && !settings.object_store_read_only;
            check_read_only(wishes, writes).map(|()| granted_bucket(wishes, settings))
        }
        Report::Served => bucket_of_served_node(wishes, options),
        Report::Failed(why) => {
            note(format!("running without a cache: {why}"));
            Ok(None)
        }
    }
}

/// What a command that must only read has compiled would be uploaded by a node that `writes`.
fn check_read_only(wishes: &Wishes, writes: bool) -> Result<()> {
    ensure!(
        !(writes && wishes.over(Settings::default()).object_store_read_only),
        "--object-store-read-only cannot be kept, since the node that is in use writes to its \
         object store: give --data-dir, and no address"
    );
    Ok(())
}

/// The node's object store. Warns of flags that had no effect, since a node that other commands
/// are using keeps its settings.
fn granted_bucket(wishes: &Wishes, settings: Settings) -> Option<String> {
    let wanted = wishes.over(settings.clone());
    let denied = [
        ("--capacity", wanted.capacity != settings.capacity),
        ("--keep-free", wanted.keep_free != settings.keep_free),
        ("--object-store", wanted.object_store_read_only != settings.object_store_read_only),
        ("--time-to-live", wanted.time_to_live != settings.time_to_live),
    ];
    for (flag, _) in denied.into_iter().filter(|&(_, is_denied)| is_denied) {
        note(format!("{flag} has no effect while another `run` uses the node: give --data-dir"));
    }
    if wanted.object_store != settings.object_store {
        note_other_bucket(wanted.object_store.as_deref(), settings.object_store.as_deref());
    }
    settings.object_store
}

/// The object store to wait for, on a node that `run` did not start. That node outlives the
/// command, so `run` waits only if it was given the same `--object-store`.
fn bucket_of_served_node(wishes: &Wishes, options: &Options) -> Result<Option<String>> {
    let client = Client::new(options.clone())?;
    let Some(wanted) = wishes.over(Settings::default()).object_store else { return Ok(None) };
    let ask = async move { tokio::time::timeout(STATUS_WITHIN, client.status()).await };
    // A node that does not answer now may yet do so.
    let Ok(Ok(status)) = runtime()?.block_on(ask) else { return Ok(Some(wanted)) };
    check_read_only(wishes, status.object_store.as_ref().is_some_and(|it| !it.read_only))?;
    let actual = status.object_store.map(|bucket| bucket.url);
    if actual.as_ref() != Some(&wanted) {
        note_other_bucket(Some(&wanted), actual.as_deref());
    }
    Ok(actual.filter(|actual| *actual == wanted))
}

fn note_other_bucket(wanted: Option<&str>, actual: Option<&str>) {
    let outcome = wanted.map(|url| format!(", so nothing will reach {url}")).unwrap_or_default();
    note(format!(
        "--object-store has no effect{outcome}: the node that is running has {}. \
         Start that with the flag, or give this `run` a --data-dir of its own and no address",
        actual.unwrap_or("no object store")
    ));
}

fn runtime() -> Result<Runtime> {
    Ok(Builder::new_current_thread().enable_all().build()?)
}
