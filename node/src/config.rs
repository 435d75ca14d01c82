//! What a node is told when it starts.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tpucache_core::eviction::KeepFree;
use tpucache_core::node::identity::Wishes;
use tpucache_core::{ClusterId, limits};
use tpucache_proto::local;

use crate::bucket::BucketUrl;
use crate::secrets::SecretFiles;

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    pub data_dir: PathBuf,
    pub socket: PathBuf,
    pub name: String,
    pub failure_domain: String,
    pub stable: bool,
    pub capacity: u64,
    pub keep_free: KeepFree,
    /// Without ports, the node serves its socket and has no peers.
    pub ports: Option<Ports>,
    pub join: Vec<String>,
    /// So many empty nodes of `join` that reach each other found a cluster.
    pub bootstrap_expect: Option<usize>,
    /// The only cluster that the node may join or found.
    pub cluster_id: Option<ClusterId>,
    pub forget_after: Duration,
    pub time_to_live: Option<Duration>,
    pub object_store: Option<BucketUrl>,
    /// Whether the node writes, expires and reconciles nothing in its object store.
    pub object_store_read_only: bool,
    /// Whether a cluster that this node founds reads only those records that are asked for.
    pub object_store_on_demand: bool,
    pub tls_dir: Option<PathBuf>,
    pub token_file: Option<PathBuf>,
    pub read_token_file: Option<PathBuf>,
    pub teams_file: Option<PathBuf>,
    pub insecure: bool,
    /// Whether the node comes and goes with its jobs, and may be killed with them. It then saves
    /// its counts at once, and counts on from those of the last such node.
    pub transient: bool,
}

#[derive(Clone, Debug)]
pub struct Ports {
    pub workers: SocketAddr,
    pub peers: SocketAddr,
    /// What other nodes dial, if not the address that `peers` is bound to.
    pub advertise: Option<String>,
    pub http: SocketAddr,
    pub tensorflow: Option<SocketAddr>,
}

impl Config {
    pub const DEFAULT_CAPACITY: u64 = 20 << 30;
    pub const DEFAULT_FORGET_AFTER: Duration = Duration::from_secs(600);
    pub const DEFAULT_TIME_TO_LIVE: Duration = Duration::from_secs(30 * 86_400);

    /// A node on its own, with a socket in its data directory and no port.
    pub fn new(data_dir: PathBuf, name: String) -> Config {
        Config {
            socket: data_dir.join(local::SOCKET_NAME),
            data_dir,
            failure_domain: name.clone(),
            name,
            stable: false,
            capacity: Config::DEFAULT_CAPACITY,
            keep_free: KeepFree::default(),
            ports: None,
            join: Vec::new(),
            bootstrap_expect: None,
            cluster_id: None,
            forget_after: Config::DEFAULT_FORGET_AFTER,
            time_to_live: Some(Config::DEFAULT_TIME_TO_LIVE),
            object_store: None,
            object_store_read_only: false,
            object_store_on_demand: false,
            tls_dir: None,
            token_file: None,
            read_token_file: None,
            teams_file: None,
            insecure: false,
            transient: false,
        }
    }

    /// Refuses settings that cannot work or are not safe, before anything is touched.
    pub fn check(&self) -> Result<()> {
        limits::LABEL.check_nonempty(self.name.len() as u64).context("--name")?;
        limits::LABEL
            .check_nonempty(self.failure_domain.len() as u64)
            .context("--failure-domain")?;
        if let Some(ClusterId(id)) = &self.cluster_id {
            limits::CLUSTER_ID.check_nonempty(id.len() as u64).context("--cluster-id")?;
        }
        ensure!(self.capacity > 0, "--capacity must be more than zero");
        if let Some(expected) = self.bootstrap_expect {
            ensure!(
                (1..=limits::NODES).contains(&expected),
                "--bootstrap-expect takes 1 to {}",
                limits::NODES
            );
            ensure!(
                !self.join.is_empty(),
                "--bootstrap-expect needs --join, with the nodes to expect"
            );
        }
        let Some(ports) = self.ports.as_ref().filter(|_| !self.insecure) else { return Ok(()) };
        let (tls, tokens) = (self.tls_dir.is_some(), self.has_tokens());
        for (flag, address, safe, needs) in [
            ("--listen", Some(ports.workers), tls && tokens, "--tls-dir and --token-file"),
            ("--peer-listen", Some(ports.peers), tls, "--tls-dir"),
            ("--http-listen", Some(ports.http), tokens, "--token-file"),
            ("--tf-listen", ports.tensorflow, tls && tokens, "--tls-dir and --token-file"),
        ] {
            if let Some(address) = address.filter(|address| !safe && !address.ip().is_loopback()) {
                bail!(
                    "{flag} {address} is beyond loopback, and whoever can write to the cache can run \
                     code on its hosts: give {needs} (`tpucache certs` makes TLS files and tokens), or --insecure"
                );
            }
        }
        Ok(())
    }

    pub(crate) fn wishes(&self) -> Wishes {
        let (cluster, seeds) = (self.cluster_id.clone(), self.join.clone());
        Wishes { cluster, seeds, bootstrap_expect: self.bootstrap_expect }
    }

    /// Whether workers must be of the node's own user, or root, since nothing else vouches for them.
    pub(crate) fn is_private(&self) -> bool {
        !self.has_tokens() && !self.insecure
    }

    /// The same for other nodes.
    pub(crate) fn has_private_peers(&self) -> bool {
        self.tls_dir.is_none() && !self.insecure
    }

    pub(crate) fn has_tokens(&self) -> bool {
        self.secret_files().has_tokens()
    }

    pub(crate) fn secret_files(&self) -> SecretFiles {
        SecretFiles {
            tls_dir: self.tls_dir.clone(),
            tokens: self.token_file.clone(),
            read_tokens: self.read_token_file.clone(),
            teams: self.teams_file.clone(),
        }
    }
}

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}
