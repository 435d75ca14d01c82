//! What a shell script would do in the pods, if the image had a shell.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use clap::Args;

use crate::build::data::DOMAINS_KEY;
use crate::layout::{USER, path, port};

#[derive(Args)]
pub struct StartNode {
    #[arg(long, env = "POD_IP")]
    ip: IpAddr,
    #[arg(long, env = "HOST")]
    host: String,
    #[arg(long, env = "TENSORFLOW_PORT")]
    tensorflow_port: bool,
}

impl StartNode {
    pub fn run(self) -> Result<()> {
        let domains = fs::read(Path::new(path::DOMAINS_MOUNT).join(DOMAINS_KEY));
        let arguments = self.arguments(&domains.unwrap_or_default());
        let error = Command::new(path::NODE_PROGRAM).args(arguments).exec();
        Err(error).with_context(|| format!("cannot run {}", path::NODE_PROGRAM))
    }

    /// A host that the operator has not listed is a failure domain of its own.
    pub fn arguments(&self, domains: &[u8]) -> Vec<String> {
        let domains: BTreeMap<String, String> = serde_json::from_slice(domains).unwrap_or_default();
        let anywhere: IpAddr = match self.ip {
            IpAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
            IpAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
        };
        let listen = |flag, port| format!("--{flag}={}", SocketAddr::new(anywhere, port));
        let mut arguments = vec![
            "serve".into(),
            format!("--failure-domain={}", domains.get(&self.host).unwrap_or(&self.host)),
            format!("--advertise={}", SocketAddr::new(self.ip, port::PEERS)),
            listen("listen", port::WORKERS),
            listen("peer-listen", port::PEERS),
            listen("http-listen", port::HTTP),
        ];
        arguments.extend(self.tensorflow_port.then(|| listen("tf-listen", port::TENSORFLOW)));
        arguments
    }
}

/// Makes a node's folders on its host, and hands them to the node's user. That needs root.
pub fn prepare_host(folder: &Path, uid: &str, node: &str) -> Result<()> {
    for folder in make_node_folders(folder, uid, node)? {
        chown(&folder, Some(USER), Some(USER))
            .with_context(|| format!("cannot hand over {}", folder.display()))?;
    }
    Ok(())
}

/// Returns the node's data directory and its socket's folder. It also deletes what earlier caches of
/// the same name left on a host that was down when they went.
pub fn make_node_folders(folder: &Path, uid: &str, node: &str) -> Result<[PathBuf; 2]> {
    let (own, socket) = (folder.join(uid), folder.join(path::SOCKET_FOLDER));
    for other in folders_in(folder)?.iter().filter(|other| ![&own, &socket].contains(other)) {
        delete(other)?;
    }
    let folders = [own.join(node), socket];
    for folder in &folders {
        fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
    }
    Ok(folders)
}

/// Deletes a cache's folder once its nodes on this host have stopped. Each node locks its data
/// directory while it runs.
pub fn clean_host(folder: &Path) -> Result<()> {
    let mut locks = Vec::new();
    for cache in folders_in(folder)? {
        for data in folders_in(&cache)? {
            let lock = File::open(&data).and_then(|file| file.lock().map(|()| file));
            locks.push(lock.with_context(|| format!("cannot lock {}", data.display()))?);
        }
    }
    delete(folder)
}

pub fn copy_folder(from: &Path, to: &Path) -> Result<()> {
    let failed = || format!("cannot copy {} to {}", from.display(), to.display());
    fs::create_dir_all(to).with_context(failed)?;
    for entry in fs::read_dir(from).with_context(failed)? {
        let entry = entry.with_context(failed)?;
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        match from.is_dir() {
            true => copy_folder(&from, &to)?,
            false => drop(fs::copy(from, to).with_context(failed)?),
        }
    }
    Ok(())
}

/// The folders directly in `folder`, without following symbolic links.
fn folders_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = unless_absent(fs::read_dir(folder));
    let entries = entries.with_context(|| format!("cannot list {}", folder.display()))?;
    let entries = entries.into_iter().flatten().flatten();
    let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    Ok(folders.map(|entry| entry.path()).collect())
}

fn delete(folder: &Path) -> Result<()> {
    let deleted = unless_absent(fs::remove_dir_all(folder));
    deleted.map(drop).with_context(|| format!("cannot delete {}", folder.display()))
}

fn unless_absent<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}
