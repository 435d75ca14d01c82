//! Where the node of `run` keeps its data.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf, absolute};

use anyhow::{Context, Result, ensure};
use rustix::fs::{Access, access};
use tpucache_client::default_data_dir;
use tpucache_proto::local::SOCKET_NAME;
use tpucache_proto::socket_path::SocketPath;

/// An absolute path, since the command may change its directory.
pub fn choose(given: Option<&Path>) -> Result<PathBuf> {
    let usual = || default_data_dir().ok().filter(|dir| is_writable(dir) || has_node(dir));
    let chosen = given.map(Path::to_owned).or_else(usual).map_or_else(temporary, Ok)?;
    Ok(absolute(chosen)?)
}

fn is_writable(dir: &Path) -> bool {
    fs::create_dir_all(dir).is_ok() && access(dir, Access::WRITE_OK).is_ok()
}

fn has_node(dir: &Path) -> bool {
    SocketPath::new(&dir.join(SOCKET_NAME)).and_then(UnixStream::connect).is_ok()
}

/// For a user with no home to write to, as in many containers.
fn temporary() -> Result<PathBuf> {
    let user = rustix::process::geteuid().as_raw();
    let dir = std::env::temp_dir().join(format!("tpucache-{user}"));
    let made = DirBuilder::new().recursive(true).mode(0o700).create(&dir);
    let found = made.and_then(|()| fs::symlink_metadata(&dir)).with_context(|| {
        format!("neither the cache folder nor {} can be written: give --data-dir", dir.display())
    })?;
    // Another user could have made the folder first, and planted programs in it.
    ensure!(
        found.is_dir() && found.uid() == user && found.mode() & 0o077 == 0,
        "the cache folder cannot be written, and {} is not this user's alone: give --data-dir",
        dir.display()
    );
    Ok(dir)
}
