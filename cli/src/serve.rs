//! `tpucache serve`: the flags of a node, and its life as a process.

use std::net::{SocketAddr, ToSocketAddrs};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::str::FromStr;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use clap::Args;
use clap::builder::BoolishValueParser;
use futures::FutureExt;
use nix::sys::signal::{SigSet, Signal};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use tpucache_client::{Error, TcpAddress, default_data_dir};
use tpucache_core::ClusterId;
use tpucache_node::{Config, Daemon, Ending, INSPECTING_THREAD, InUse, Ports, Settings, host_name};

use crate::run;
use crate::span::Span;
use crate::storage::Storage;

/// Time for a node that has closed its sockets to exit.
const LOCK_WITHIN: Duration = Duration::from_millis(500);

#[derive(Args)]
#[command(after_help = "Examples:
  tpucache serve
  tpucache serve --capacity 100GiB --object-store gs://my-bucket/tpucache --log-format json
  tpucache serve --join cache-0:7701 --peer-listen 10.0.0.5:7701 --tls-dir /etc/tpucache")]
pub struct Serve {
    #[command(flatten)]
    storage: Storage,
    /// Shown in status and logs [default: the host name]
    #[arg(long, env = "TPUCACHE_NAME")]
    name: Option<String>,
    /// For workers on this host [default: DIR/tpucache.sock]
    #[arg(long, env = "TPUCACHE_SOCKET", value_name = "PATH")]
    socket: Option<PathBuf>,
    /// For workers, over gRPC
    #[arg(long, env = "TPUCACHE_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:7700")]
    listen: Listen,
    /// For other nodes
    #[arg(
        long,
        env = "TPUCACHE_PEER_LISTEN",
        value_name = "ADDR",
        default_value = "127.0.0.1:7701"
    )]
    peer_listen: Listen,
    /// What other nodes dial [default: the peer address, or the host name if that is 0.0.0.0]
    #[arg(long, env = "TPUCACHE_ADVERTISE", value_name = "ADDR")]
    advertise: Option<Peer>,
    /// For the status page, /metrics, /healthz and /readyz
    #[arg(
        long,
        env = "TPUCACHE_HTTP_LISTEN",
        value_name = "ADDR",
        default_value = "127.0.0.1:7702"
    )]
    http_listen: Listen,
    /// For TensorFlow's GetTpuProgram, which is read-only and cannot ask for a token
    #[arg(long, env = "TPUCACHE_TF_LISTEN", value_name = "ADDR")]
    tf_listen: Option<Listen>,
    /// Peer addresses of any members. Without this, a node with no data founds a cluster
    #[arg(long, env = "TPUCACHE_JOIN", value_name = "ADDR,...", value_delimiter = ',')]
    join: Vec<Peer>,
    /// Found a cluster once this many empty nodes of --join reach each other, and none knows of one
    #[arg(long, env = "TPUCACHE_BOOTSTRAP_EXPECT", value_name = "N")]
    bootstrap_expect: Option<usize>,
    /// Join or found only the cluster of this id [default: any, or a random one]
    #[arg(long, env = "TPUCACHE_CLUSTER_ID", value_name = "ID")]
    cluster_id: Option<String>,
    /// Names the nodes that vanish together, such as a slice [default: the node's name]
    #[arg(long, env = "TPUCACHE_FAILURE_DOMAIN", value_name = "NAME")]
    failure_domain: Option<String>,
    /// Prefer this node for votes and second copies
    #[arg(long, env = "TPUCACHE_STABLE", value_parser = BoolishValueParser::new())]
    stable: bool,
    /// While this node leads, it forgets a node that has been away for this long
    #[arg(long, env = "TPUCACHE_FORGET_AFTER", value_name = "TIME")]
    #[arg(default_value_t = Span(Config::DEFAULT_FORGET_AFTER))]
    forget_after: Span,
    /// Holds ca.crt, tls.crt and tls.key, which are reread when they change
    #[arg(long, env = "TPUCACHE_TLS_DIR", value_name = "DIR")]
    tls_dir: Option<PathBuf>,
    /// Tokens that may read and write, one a line
    #[arg(long, env = "TPUCACHE_TOKEN_FILE", value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Tokens that may only read, one a line
    #[arg(long, env = "TPUCACHE_READ_TOKEN_FILE", value_name = "FILE")]
    read_token_file: Option<PathBuf>,
    /// Teams with their tokens and shares, and admins, in YAML. It is reread when it changes
    #[arg(long, env = "TPUCACHE_TEAMS_FILE", value_name = "FILE")]
    teams_file: Option<PathBuf>,
    /// Without TLS and tokens, trust every user of this host, and allow addresses beyond loopback
    #[arg(long, env = "TPUCACHE_INSECURE", value_parser = BoolishValueParser::new())]
    insecure: bool,
}

impl Serve {
    pub fn run(self) -> Result<()> {
        Serve::run_with(self.into_config()?)
    }

    pub fn run_with(config: Config) -> Result<()> {
        prepare_process();
        crate::runtime::block_on(Serve::serve(config))
    }

    async fn serve(config: Config) -> Result<()> {
        let (mut terminate, mut interrupt) =
            (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let mut told_to_stop =
            async || tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} };
        let founds = config.join.is_empty();
        let daemon = tokio::select! {
            started = start(config) => match started {
                Err(error) if matches!(error.downcast_ref(), Some(Ending::Restart)) => {
                    return Err(start_again(None));
                }
                started => started?,
            },
            () = told_to_stop() => return Ok(()),
        };
        let ending = tokio::select! {
            ending = daemon.ending() => Some(ending),
            () = told_to_stop() => None,
        };
        match ending {
            Some(Ending::Restart) => Err(start_again(None)),
            Some(failure @ Ending::Failed(_)) => Err(failure.into()),
            Some(Ending::Cleared(cluster)) => {
                daemon.stop().await;
                match told_to_stop().now_or_never() {
                    // Under the same id, what a founder founds gives way to its old cluster.
                    None => Err(start_again(cluster.filter(|_| founds))),
                    Some(()) => Ok(()),
                }
            }
            None => {
                tracing::info!("stopping");
                daemon.stop().await;
                Ok(())
            }
        }
    }

    pub fn into_config(self) -> Result<Config> {
        self.check_addresses()?;
        let settings = self.storage.wishes()?.over(Settings::default());
        let data_dir = self.storage.data_dir.map_or_else(default_data_dir, Ok)?;
        let mut config = Config::new(data_dir, self.name.unwrap_or_else(host_name));
        settings.apply_to(&mut config)?;
        config.socket = self.socket.unwrap_or(config.socket);
        config.failure_domain = self.failure_domain.unwrap_or(config.failure_domain);
        config.stable = self.stable;
        config.ports = Some(Ports {
            workers: self.listen.address,
            peers: self.peer_listen.address,
            advertise: self.advertise.and_then(Peer::into_address),
            http: self.http_listen.address,
            tensorflow: self.tf_listen.map(|listen| listen.address),
        });
        config.join = self.join.into_iter().filter_map(Peer::into_address).collect();
        config.bootstrap_expect = self.bootstrap_expect;
        config.cluster_id = self.cluster_id.filter(|id| !id.is_empty()).map(ClusterId);
        config.forget_after = self.forget_after.0;
        config.tls_dir = self.tls_dir;
        config.token_file = self.token_file;
        config.read_token_file = self.read_token_file;
        config.teams_file = self.teams_file;
        config.insecure = self.insecure;
        config.check().map_err(|error| Error::invalid(format!("{error:#}")))?;
        Ok(config)
    }

    /// `https://` is refused wherever it would come to clear text.
    fn check_addresses(&self) -> Result<(), Error> {
        let lack = self.tls_dir.is_none().then_some("give --tls-dir");
        let never = Some("that port has none");
        let flags = [
            ("--listen", self.listen.needs_tls, lack),
            ("--peer-listen", self.peer_listen.needs_tls, lack),
            ("--advertise", self.advertise.iter().any(Peer::needs_tls), lack),
            ("--join", self.join.iter().any(Peer::needs_tls), lack),
            ("--http-listen", self.http_listen.needs_tls, never),
            ("--tf-listen", self.tf_listen.iter().any(|listen| listen.needs_tls), never),
        ];
        flags.into_iter().try_for_each(|flag| match flag {
            (name, true, Some(why)) => {
                Err(Error::invalid(format!("{name}: https:// asks for TLS: {why}")))
            }
            _ => Ok(()),
        })
    }
}

/// Replaces this process with a new start of itself. Returns only if that fails.
fn start_again(cluster: Option<ClusterId>) -> anyhow::Error {
    let mut words = std::env::args_os();
    // By its own path the process keeps its name. An upgrade may have deleted that.
    let path = std::env::current_exe().ok().filter(|path| path.exists());
    let mut command = Command::new(path.unwrap_or("/proc/self/exe".into()));
    command.arg0(words.next().unwrap_or_default()).args(words);
    let error = command.envs(cluster.map(|ClusterId(id)| ("TPUCACHE_CLUSTER_ID", id))).exec();
    anyhow::Error::from(error).context("cannot start again")
}

/// For a process that is to be a node, before it has started any thread.
pub fn prepare_process() {
    // A node that has lost one of its tasks is better restarted than left to limp.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if std::thread::current().name() != Some(INSPECTING_THREAD) {
            report(panic);
            std::process::abort();
        }
    }));
    tpucache_node::seams::memory::GIVE_BACK.get_or_init(|| purge_allocator);
    // A write past a limit on the size of files is then an error, and not the end of the process.
    _ = SigSet::from(Signal::SIGXFSZ).thread_block();
    let most_files = getrlimit(Resource::Nofile).maximum;
    if let Err(error) =
        setrlimit(Resource::Nofile, Rlimit { current: most_files, maximum: most_files })
    {
        tracing::warn!("cannot raise the limit on open files: {error}");
    }
}

#[allow(unsafe_code)]
fn purge_allocator() {
    // SAFETY: it takes no arguments, and any thread may call it at any time.
    unsafe { mimalloc::sys::mi_arenas_purge() }
}

/// Takes the data directory over from a node that only lingers after a `run`.
async fn start(config: Config) -> Result<Daemon> {
    run::make_way(&config.data_dir).await;
    let deadline = Instant::now() + LOCK_WITHIN;
    loop {
        match Daemon::start(config.clone()).await {
            Err(error) if error.is::<InUse>() && Instant::now() < deadline => {
                tokio::time::sleep(LOCK_WITHIN / 20).await;
            }
            started => return started,
        }
    }
}

#[derive(Clone)]
struct Listen {
    address: SocketAddr,
    needs_tls: bool,
}

impl FromStr for Listen {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Listen> {
        let TcpAddress { host_and_port, needs_tls } = text.parse()?;
        let address = host_and_port.to_socket_addrs()?.min_by_key(SocketAddr::is_ipv6);
        Ok(Listen { address: address.context("the host has no address")?, needs_tls })
    }
}

/// Not resolved, since a peer's name may exist only later. An empty one is left out.
#[derive(Clone)]
struct Peer(Option<TcpAddress>);

impl FromStr for Peer {
    type Err = Error;

    fn from_str(text: &str) -> Result<Peer, Error> {
        Some(text.trim()).filter(|text| !text.is_empty()).map(str::parse).transpose().map(Peer)
    }
}

impl Peer {
    fn needs_tls(&self) -> bool {
        self.0.as_ref().is_some_and(|address| address.needs_tls)
    }

    fn into_address(self) -> Option<String> {
        self.0.map(|address| address.host_and_port)
    }
}
