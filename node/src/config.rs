//! What a node is told when it starts.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tpucache_core::{ClusterId, limits};
use tpucache_proto::local;

use crate::BucketUrl;

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    pub data_dir: PathBuf,
    pub socket: PathBuf,
    pub name: String,
    pub failure_domain: String,
    pub stable: bool,
    pub capacity: u64,
    /// Without ports, the node serves its socket and has no peers.
    pub ports: Option<Ports>,
    pub join: Vec<String>,
    /// The only cluster that the node may join or found.
    pub cluster_id: Option<ClusterId>,
    pub forget_after: Duration,
    pub time_to_live: Option<Duration>,
    pub object_store: Option<BucketUrl>,
    pub tls_dir: Option<PathBuf>,
    pub token_file: Option<PathBuf>,
    pub read_token_file: Option<PathBuf>,
    pub insecure: bool,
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
            ports: None,
            join: Vec::new(),
            cluster_id: None,
            forget_after: Config::DEFAULT_FORGET_AFTER,
            time_to_live: Some(Config::DEFAULT_TIME_TO_LIVE),
            object_store: None,
            tls_dir: None,
            token_file: None,
            read_token_file: None,
            insecure: false,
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

    pub(crate) fn has_tokens(&self) -> bool {
        self.token_file.is_some() || self.read_token_file.is_some()
    }
}
