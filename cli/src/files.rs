//! Temporary files: a spool keeps a value out of memory, and a draft is renamed once it is whole.

use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result, bail};
use tempfile::NamedTempFile;
use tokio::signal::unix::{SignalKind, signal};

/// The mode of an ordinary file, before the umask.
pub const ORDINARY: u32 = 0o666;

/// A file without a name, which goes when it is closed.
pub fn spool() -> Result<File> {
    tempfile::tempfile().with_context(|| {
        format!("cannot make a temporary file in {} (see TMPDIR)", std::env::temp_dir().display())
    })
}

/// A hidden file that is deleted unless it is persisted.
pub fn draft_in(folder: &Path, mode: u32) -> io::Result<NamedTempFile> {
    tempfile::Builder::new()
        .prefix(".tpucache-")
        .permissions(Permissions::from_mode(mode))
        .tempfile_in(folder)
}

/// Fails on a signal to stop, which would otherwise leave the drafts of `work` behind.
pub async fn unless_stopped<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    tokio::select! {
        done = work => done,
        _ = terminate.recv() => bail!("terminated"),
        _ = interrupt.recv() => bail!("interrupted"),
    }
}
