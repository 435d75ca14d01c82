//! The data directory: its format version, and the small files in it. Everything here blocks.

use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::seams::disk::{Disk, File, Mode};

/// The format of a directory whose log has changes of protocol 3.
const NEWEST_FORMAT: u32 = 2;
/// A directory has this until its cluster commits to protocol 3.
const FIRST_FORMAT: u32 = 1;
const FORMAT_FILE: &str = "format";
pub const IDENTITY_FILE: &str = "identity.json";

pub struct DataDir {
    root: PathBuf,
    pub disk: Disk,
    writing: Mutex<()>,
}

impl DataDir {
    /// The directory must exist. One of another format is left untouched.
    pub fn open(root: &Path, disk: Disk) -> Result<DataDir> {
        let dir = DataDir { root: root.into(), disk, writing: Mutex::default() };
        let opened = || match dir.format()? {
            Some(_) => Ok(()),
            // The node empties `tmp` and deletes blobs, so it must not adopt a stranger's.
            None if !dir.is_new_or_cleared() => bail!(
                "it has a blobs, raft or tmp folder, but no `format` file: if it is tpucache's, write `tpucache {FIRST_FORMAT}` into one"
            ),
            None => Ok(dir
                .disk
                .remove(&dir.path("raft"))
                .and_then(|()| dir.set_format(FIRST_FORMAT))?),
        };
        opened().with_context(|| format!("cannot open the data directory {}", root.display()))?;
        Ok(dir)
    }

    /// Has builds that speak only protocol 2 refuse the directory. They would take it for damaged.
    pub fn raise_format(&self) -> Result<()> {
        if self.format()? == Some(FIRST_FORMAT) {
            self.set_format(NEWEST_FORMAT).context("cannot write the directory's format")?;
        }
        Ok(())
    }

    /// Whether the directory has been deleted or emptied.
    pub fn is_cleared(&self) -> bool {
        self.lacks(FORMAT_FILE)
    }

    pub fn lacks(&self, name: &str) -> bool {
        self.disk.is_absent(&self.path(name))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    /// Makes the folder if need be.
    pub fn folder(&self, name: &str) -> Result<PathBuf> {
        let path = self.path(name);
        self.disk.make_folder(&path).with_context(|| format!("cannot make {}", path.display()))?;
        Ok(path)
    }

    pub fn read<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        read_json(&self.disk, &self.path(name))
    }

    pub fn write(&self, name: &str, value: &impl Serialize) -> Result<()> {
        self.write_latest(name, || value)
    }

    /// Writers take turns, and each reads its value when its turn has come.
    pub fn write_latest<T: Serialize>(&self, name: &str, value: impl FnOnce() -> T) -> Result<()> {
        let (path, _turn) = (self.path(name), self.writing.lock());
        let written = self.disk.write_atomically(&path, &serde_json::to_vec_pretty(&value())?);
        written.with_context(|| format!("cannot write {}", path.display()))
    }

    /// Also returns what the file holds, unless that is damaged.
    pub fn open_hint<T: DeserializeOwned>(&self, name: &str) -> (HintFile, Option<T>) {
        let path = self.path(name);
        let file = self.disk.open(&path, Mode::Write);
        let file =
            file.inspect_err(|error| tracing::warn!("cannot open {}: {error}", path.display()));
        (HintFile { file: file.ok(), path }, self.read(name).ok().flatten())
    }

    fn format(&self) -> Result<Option<u32>> {
        let Some(text) = self.disk.read(&self.path(FORMAT_FILE))? else { return Ok(None) };
        let text = String::from_utf8_lossy(&text);
        match text.trim().strip_prefix("tpucache ").and_then(|version| version.parse().ok()) {
            Some(version @ FIRST_FORMAT..=NEWEST_FORMAT) => Ok(Some(version)),
            Some(version @ 1..) => bail!(
                "it has format {version}, which is newer than this build's {NEWEST_FORMAT}: upgrade tpucache"
            ),
            _ => bail!(
                "its `format` file names no format of tpucache's: if it is damaged, write `tpucache {FIRST_FORMAT}` into it"
            ),
        }
    }

    fn set_format(&self, version: u32) -> io::Result<()> {
        self.disk
            .write_atomically(&self.path(FORMAT_FILE), format!("tpucache {version}\n").as_bytes())
    }

    /// Whether the node's folders are absent, or hold only what a deletion under a running node leaves.
    fn is_new_or_cleared(&self) -> bool {
        let only =
            |folder: &Path, is_ours: &dyn Fn(&str, &Path) -> bool| match self.disk.list(folder) {
                Ok(found) => found.iter().all(|(path, _)| {
                    is_ours(&path.file_name().unwrap_or_default().to_string_lossy(), path)
                }),
                Err(error) => error.kind() == io::ErrorKind::NotFound,
            };
        let is_hex = |name: &str, length| {
            name.len() == length && name.bytes().all(|it| it.is_ascii_hexdigit())
        };
        let is_epoch = |name: &str| name.split_once('-').is_some_and(|(_, id)| is_hex(id, 16));
        (self.lacks(IDENTITY_FILE) || self.lacks("raft"))
            && only(&self.path("tmp"), &|name, _| name.starts_with(".tmp"))
            && only(&self.path("raft"), &|name, _| is_epoch(name))
            && only(&self.path("blobs"), &|name, path| {
                is_hex(name, 2) && only(path, &|name, _| is_hex(name, 64))
            })
    }
}

pub fn read_json<T: DeserializeOwned>(disk: &Disk, path: &Path) -> Result<Option<T>> {
    let read =
        || anyhow::Ok(disk.read(path)?.map(|json| serde_json::from_slice(&json)).transpose()?);
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// A file that is only a help to people, and is written in place without a sync. A node with no
/// work thus makes no new names in its directory, which would trip up an `rm -rf` under way.
pub struct HintFile {
    file: Option<File>,
    path: PathBuf,
}

impl HintFile {
    pub fn write(&self, value: &impl Serialize) {
        let Some(file) = &self.file else { return };
        let json = serde_json::to_vec(value).expect("our types serialize");
        if let Err(error) =
            file.write_all_at(&json, 0).and_then(|()| file.set_len(json.len() as u64))
        {
            tracing::warn!("cannot write {}: {error}", self.path.display());
        }
    }
}
