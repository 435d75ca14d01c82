//! The node that a standby runs. It counts the commands that use it, and exits soon after the last.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use tokio::net::UnixListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep, timeout};
use tpucache_client::address_in;
use tpucache_node::{Config, Daemon, InUse, Settings, host_name};
use tpucache_proto::socket_path::OpenDirectory;

use super::control::{Connection, Request, SOCKET_NAME};
use super::processes::{self, Process};
use crate::storage::Wishes;

/// Long enough for the next line of a script to find the node still there.
const LINGER: Duration = Duration::from_secs(2);
/// Time for the standbys to notice commands that have just ended.
const DEPARTURES_WITHIN: Duration = Duration::from_millis(500);
const REQUEST_WITHIN: Duration = Duration::from_secs(10);
const CHECK_EVERY: Duration = Duration::from_millis(100);
/// A new node must not fill the directory again while it is still being deleted.
const DELETION_WITHIN: Duration = Duration::from_secs(1);
pub const LOG_NAME: &str = "run.log";
const LOG_BYTES: u64 = 4 << 20;

pub struct TransientNode {
    pub settings: Settings,
    daemon: Daemon,
    listener: UnixListener,
    data_dir: PathBuf,
    /// The node reaches its files through this. If its directory is deleted, it can then neither
    /// make that again nor touch a new one of the same name.
    directory: OpenDirectory,
    log: Option<File>,
}

pub enum Ending {
    Unused,
    Terminated,
    /// The data directory has been deleted, emptied or moved.
    DirectoryLost,
}

impl TransientNode {
    pub async fn start(data_dir: &Path, wishes: &Wishes) -> Result<TransientNode> {
        let directory = fs::create_dir_all(data_dir)
            .and_then(|()| OpenDirectory::new(data_dir))
            .with_context(|| format!("cannot open the data directory {}", data_dir.display()))?;
        let settings = wishes.over(Settings::remembered_in(data_dir)?);
        let (root, shown) = (directory.path(), data_dir.to_string_lossy());
        let mut config = Config::new(root.clone(), host_name());
        (config.transient, config.object_store_on_demand) = (true, true);
        settings.clone().apply_to(&mut config)?;
        let daemon = Daemon::start(config).await.map_err(|error| match error.is::<InUse>() {
            true => error,
            false => anyhow!(format!("{error:#}").replace(&*root.to_string_lossy(), &shown)),
        })?;
        let listener = listen(&root.join(SOCKET_NAME))
            .with_context(|| format!("cannot listen on {shown}/{SOCKET_NAME}"))?;
        let log = start_log(&root.join(LOG_NAME)).ok();
        Ok(TransientNode { settings, daemon, listener, data_dir: data_dir.into(), directory, log })
    }

    /// The process must exit after this: that is what tells waiting callers to try again.
    pub async fn serve(self, command: &Process) -> Result<Ending> {
        let mut terminate = signal(SignalKind::terminate())?;
        let ending = tokio::select! {
            ending = self.count_users(command) => ending,
            ending = self.daemon.ending() => Err(ending.into()),
            _ = terminate.recv() => Ok(Ending::Terminated),
        };
        let TransientNode { daemon, listener, directory, .. } = self;
        let (socket, lock) = (directory.path().join(SOCKET_NAME), daemon.lookup());
        // The directory stays locked until exit, so the socket removed below cannot be a new node's.
        std::mem::forget((lock, listener, directory));
        if let Ok(Ending::Unused | Ending::Terminated) = ending {
            daemon.stop().await;
        }
        drop(fs::remove_file(socket));
        ending
    }

    /// Returns when the node should exit. A caller that wants other settings is `conflicting`: the
    /// node exits for it if no user is left, and otherwise takes it on as a user after all.
    async fn count_users(&self, command: &Process) -> Result<Ending> {
        let socket = fs::metadata(self.directory.path().join(SOCKET_NAME))?;
        let mut users = FuturesUnordered::from_iter([command.ended().boxed()]);
        let (mut callers, mut conflicting) = (FuturesUnordered::new(), FuturesUnordered::new());
        let (mut last_used, mut checks) = (Instant::now(), tokio::time::interval(CHECK_EVERY));
        while !users.is_empty() || conflicting.is_empty() {
            tokio::select! {
                Ok((stream, _)) = self.listener.accept() => callers.push(read_request(Connection(stream))),
                Some(received) = callers.next() => match received {
                    Some((request, user)) if request.is_met_by(&self.settings) => {
                        users.push(self.serve_user(user).boxed());
                    }
                    Some((_, caller)) => conflicting.push(sleep(DEPARTURES_WITHIN).map(|()| caller)),
                    None => {}
                },
                Some(caller) = conflicting.next() => users.push(self.serve_user(caller).boxed()),
                Some(()) = users.next() => last_used = Instant::now(),
                _ = checks.tick() => {
                    if !self.is_found_at(&socket) {
                        if !users.is_empty() {
                            sleep(DELETION_WITHIN).await;
                        }
                        return Ok(Ending::DirectoryLost);
                    }
                    self.trim_log();
                    if users.is_empty() && last_used.elapsed() >= LINGER {
                        if !self.has_background_users().await {
                            break;
                        }
                        last_used = Instant::now();
                    }
                }
            }
        }
        Ok(Ending::Unused)
    }

    /// Sends the settings, and returns once the user has hung up.
    async fn serve_user(&self, mut user: Connection) {
        if user.send(&self.settings).await.is_ok() {
            user.closed().await;
        }
    }

    async fn has_background_users(&self) -> bool {
        let address = address_in(&self.data_dir);
        let search = spawn_blocking(move || processes::any_points_at(&address));
        matches!(timeout(LINGER, search).await, Ok(Ok(true)))
    }

    /// Whether the data directory's path still leads to this node's socket.
    fn is_found_at(&self, socket: &fs::Metadata) -> bool {
        let found = fs::metadata(self.data_dir.join(SOCKET_NAME));
        found.is_ok_and(|found| (found.dev(), found.ino()) == (socket.dev(), socket.ino()))
    }

    fn trim_log(&self) {
        let is_long = |log: &&File| log.metadata().is_ok_and(|log| log.len() > LOG_BYTES);
        self.log.iter().filter(is_long).for_each(|log| drop(log.set_len(0)));
    }
}

async fn read_request(mut caller: Connection) -> Option<(Request, Connection)> {
    let request = timeout(REQUEST_WITHIN, caller.receive()).await.ok()?.ok()?;
    Some((request, caller))
}

fn listen(socket: &Path) -> Result<UnixListener> {
    // A node that was killed leaves its socket behind.
    drop(fs::remove_file(socket));
    let listener = UnixListener::bind(socket)?;
    fs::set_permissions(socket, Permissions::from_mode(0o600))?;
    Ok(listener)
}

fn start_log(path: &Path) -> Result<File> {
    let log = File::options().append(true).create(true).open(path)?;
    nix::unistd::dup2_stderr(&log)?;
    Ok(log)
}
