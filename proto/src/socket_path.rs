//! Reaches a Unix socket whose path is longer than the 107 bytes that its address can hold.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::SocketAddr;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};

/// A short path that leads to one directory while this lives, even if that is renamed or deleted.
pub struct OpenDirectory(OwnedFd);

impl OpenDirectory {
    pub fn new(path: &Path) -> io::Result<OpenDirectory> {
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        Ok(OpenDirectory(rustix::fs::open(path, flags, Mode::empty())?))
    }

    pub fn path(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.0.as_raw_fd()).into()
    }
}

/// A socket's path, as `bind` and `connect` take it while this lives.
pub struct SocketPath {
    path: PathBuf,
    _directory: Option<OpenDirectory>,
}

impl SocketPath {
    pub fn new(path: &Path) -> io::Result<SocketPath> {
        let fits = SocketAddr::from_pathname(path).is_ok();
        match path.parent().zip(path.file_name()) {
            Some((parent, name)) if !fits => {
                let directory = OpenDirectory::new(parent)?;
                Ok(SocketPath { path: directory.path().join(name), _directory: Some(directory) })
            }
            _ => Ok(SocketPath { path: path.into(), _directory: None }),
        }
    }
}

impl AsRef<Path> for SocketPath {
    fn as_ref(&self) -> &Path {
        &self.path
    }
}
