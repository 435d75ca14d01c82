//! `tpucache serve`: the flags of a node, and its life as a process.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use clap::builder::BoolishValueParser;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use tpucache_client::Error;
use tpucache_core::ClusterId;
use tpucache_node::{Config, Daemon, INSPECTING_THREAD, Ports, host_name};

use crate::span::Span;
use crate::storage::Storage;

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
    #[arg(long, env = "TPUCACHE_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:7700", value_parser = listen_address)]
    listen: SocketAddr,
    /// For other nodes
    #[arg(long, env = "TPUCACHE_PEER_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:7701", value_parser = listen_address)]
    peer_listen: SocketAddr,
    /// What other nodes dial [default: the peer address, or the host name if that is 0.0.0.0]
    #[arg(long, env = "TPUCACHE_ADVERTISE", value_name = "ADDR", value_parser = peer_address)]
    advertise: Option<String>,
    /// For the status page, /metrics, /healthz and /readyz
    #[arg(long, env = "TPUCACHE_HTTP_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:7702", value_parser = listen_address)]
    http_listen: SocketAddr,
    /// For TensorFlow's GetTpuProgram, which is read-only and has neither TLS nor tokens
    #[arg(long, env = "TPUCACHE_TF_LISTEN", value_name = "ADDR", value_parser = listen_address)]
    tf_listen: Option<SocketAddr>,
    /// Peer addresses of any members. Without this, a node with no data founds a cluster
    #[arg(long, env = "TPUCACHE_JOIN", value_name = "ADDR,...", value_delimiter = ',', value_parser = peer_address)]
    join: Vec<String>,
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
    /// Allow addresses beyond loopback without TLS and tokens
    #[arg(long, env = "TPUCACHE_INSECURE", value_parser = BoolishValueParser::new())]
    insecure: bool,
}

impl Serve {
    pub async fn run(self) -> Result<()> {
        let config = self.into_config()?;
        config.check().map_err(|error| Error::invalid(format!("{error:#}")))?;
        // A node that has lost one of its tasks is better restarted than left to limp.
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            if std::thread::current().name() != Some(INSPECTING_THREAD) {
                report(panic);
                std::process::abort();
            }
        }));
        let most_files = getrlimit(Resource::Nofile).maximum;
        if let Err(error) =
            setrlimit(Resource::Nofile, Rlimit { current: most_files, maximum: most_files })
        {
            tracing::warn!("cannot raise the limit on open files: {error}");
        }

        let (mut terminate, mut interrupt) =
            (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let mut told_to_stop =
            async || tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} };
        let daemon = tokio::select! {
            daemon = Daemon::start(config) => daemon?,
            () = told_to_stop() => return Ok(()),
        };
        tokio::select! {
            error = daemon.failure() => return Err(error),
            () = told_to_stop() => tracing::info!("stopping"),
        }
        daemon.stop().await;
        Ok(())
    }

    fn into_config(self) -> Result<Config> {
        let mut config = self.storage.into_config(self.name.unwrap_or_else(host_name))?;
        config.socket = self.socket.unwrap_or(config.socket);
        config.failure_domain = self.failure_domain.unwrap_or(config.failure_domain);
        config.stable = self.stable;
        config.ports = Some(Ports {
            workers: self.listen,
            peers: self.peer_listen,
            advertise: self.advertise.filter(|address| !address.is_empty()),
            http: self.http_listen,
            tensorflow: self.tf_listen,
        });
        config.join = self.join.into_iter().filter(|address| !address.is_empty()).collect();
        config.cluster_id = self.cluster_id.filter(|id| !id.is_empty()).map(ClusterId);
        config.forget_after = self.forget_after.0;
        config.tls_dir = self.tls_dir;
        config.token_file = self.token_file;
        config.read_token_file = self.read_token_file;
        config.insecure = self.insecure;
        Ok(config)
    }
}

fn listen_address(text: &str) -> Result<SocketAddr, String> {
    let addresses =
        text.to_socket_addrs().map_err(|error| format!("expected HOST:PORT: {error}"))?;
    addresses.min_by_key(SocketAddr::is_ipv6).ok_or("the host has no address".into())
}

/// Not resolved, since a peer's name may exist only later. An empty one is left out.
fn peer_address(text: &str) -> Result<String, String> {
    let text = text.trim();
    let fits = |(host, port): (&str, &str)| {
        (1..=255).contains(&host.len()) && !host.contains('/') && port.parse::<u16>().is_ok()
    };
    if text.is_empty() || text.rsplit_once(':').is_some_and(fits) {
        Ok(text.into())
    } else {
        Err("expected HOST:PORT".into())
    }
}
