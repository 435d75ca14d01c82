//! The data directory: its lock, its format version, and the small files in it.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde::Serialize;
use serde::de::DeserializeOwned;

const FORMAT: u32 = 1;

#[derive(Debug)]
pub struct InUse(PathBuf);

impl std::fmt::Display for InUse {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "the data directory {} is in use by another node: stop it, or give --data-dir",
            self.0.display()
        )
    }
}

impl std::error::Error for InUse {}

pub struct DataDir {
    root: PathBuf,
    _lock: File,
}

impl DataDir {
    /// Locks the directory, making it if need be. One of another format is left untouched.
    pub fn open(root: &Path) -> Result<DataDir> {
        let failed = || format!("cannot open the data directory {}", root.display());
        fs::create_dir_all(root).with_context(failed)?;
        let lock = File::open(root).with_context(failed)?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => bail!(InUse(root.into())),
            locked => locked.with_context(failed)?,
        }
        let format = root.join("format");
        match read_if_present(&format).with_context(failed)? {
            Some(text) => check_format(&String::from_utf8_lossy(&text)).with_context(failed)?,
            // The node empties `tmp` and deletes blobs, so it must not adopt a stranger's.
            None if ["blobs", "raft", "tmp"].iter().any(|name| root.join(name).exists()) => {
                bail!(
                    "{}: it has a blobs, raft or tmp folder, but no `format` file: if it is tpucache's, write `tpucache {FORMAT}` into one",
                    failed()
                )
            }
            None => write_atomically(&format, format!("tpucache {FORMAT}\n").as_bytes())
                .with_context(failed)?,
        }
        Ok(DataDir { root: root.into(), _lock: lock })
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    pub fn folder(&self, name: &str) -> Result<PathBuf> {
        let path = self.path(name);
        make_folder(&path).with_context(|| format!("cannot make {}", path.display()))?;
        Ok(path)
    }

    pub fn read<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let path = self.root.join(name);
        let read = || {
            anyhow::Ok(
                read_if_present(&path)?.map(|json| serde_json::from_slice(&json)).transpose()?,
            )
        };
        read().with_context(|| format!("cannot read {}", path.display()))
    }

    pub fn write(&self, name: &str, value: &impl Serialize) -> Result<()> {
        let path = self.root.join(name);
        write_atomically(&path, &serde_json::to_vec_pretty(value)?)
            .with_context(|| format!("cannot write {}", path.display()))
    }
}

fn check_format(text: &str) -> Result<()> {
    match text.trim().strip_prefix("tpucache ").and_then(|version| version.parse::<u32>().ok()) {
        Some(FORMAT) => Ok(()),
        Some(version) if version > FORMAT => {
            bail!(
                "it has format {version}, which is newer than this build's {FORMAT}: upgrade tpucache"
            )
        }
        _ => bail!(
            "its `format` file names no format of tpucache's: if it is damaged, write `tpucache {FORMAT}` into it"
        ),
    }
}

pub fn read_if_present(path: &Path) -> io::Result<Option<Vec<u8>>> {
    if_present(fs::read(path))
}

pub fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

/// Deletes a file, or a folder with all that is in it.
pub fn remove_if_present(path: &Path) -> io::Result<()> {
    match fs::symlink_metadata(path) {
        Ok(found) if found.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(_) => Ok(()),
    }
}

/// Makes a folder that only the node's user can enter, since other users come for the socket. A
/// stray file in its place is deleted.
pub fn make_folder(path: &Path) -> io::Result<()> {
    if path.is_dir() {
        return Ok(());
    } else if path.is_file() {
        fs::remove_file(path)?;
    }
    DirBuilder::new().recursive(true).mode(0o700).create(path)?;
    sync_parent(path)
}

/// After a crash the file holds the old bytes or the new. One writer at a time.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let draft = path.with_extension("draft");
    let mut file = File::create(&draft)?;
    file.write_all(bytes)?;
    file.sync_all()?;
    fs::rename(draft, path)?;
    sync_parent(path)
}

/// Makes a file's name durable.
pub fn sync_parent(path: &Path) -> io::Result<()> {
    File::open(path.parent().expect("a path in the data directory has a parent"))?.sync_all()
}
