//! Temporary files: those that keep a value out of memory, and those that take a name when whole.

use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result};
use tempfile::NamedTempFile;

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
