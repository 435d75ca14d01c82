//! The real file system.

use std::fs::{self, DirBuilder, File, Metadata, Permissions, TryLockError};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use rustix::fs::OFlags;
use tpucache_core::eviction::Space;

use super::disk::{FileSystem, Mode, OpenFile, Stamp, Stat, Volume};

#[derive(Debug, thiserror::Error)]
#[error("the data directory {} is in use by another node: stop it, or give --data-dir", .0.display())]
pub struct InUse(PathBuf);

/// It keeps a data directory locked for as long as anything can still write through it.
#[derive(Default)]
pub struct LocalDisk {
    lock: Option<File>,
}

impl LocalDisk {
    /// Makes the data directory if need be.
    pub fn locking(root: &Path) -> Result<LocalDisk> {
        let failed = || format!("cannot open the data directory {}", root.display());
        fs::create_dir_all(root).with_context(failed)?;
        let folder = File::open(root).with_context(failed)?;
        match folder.try_lock() {
            Err(TryLockError::WouldBlock) => bail!(InUse(root.into())),
            locked => locked.with_context(failed)?,
        }
        let (owner, me) = (folder.metadata()?.uid(), rustix::process::geteuid().as_raw());
        if ![0, me].contains(&owner) && me != 0 {
            bail!("{}: it belongs to user {owner}, who could plant programs in it", failed());
        }
        Ok(LocalDisk { lock: Some(folder) })
    }

    /// Keeps other users out, except on their way to a socket that is meant for them.
    ///
    /// A directory that is root's, such as a volume's, stays as it is. What is in it is private anyway.
    pub fn restrict(&self, has_shared_socket: bool) {
        let mode = if has_shared_socket { 0o711 } else { 0o700 };
        // A folder such as /tmp is not the node's to close.
        if let Some(folder) = &self.lock
            && folder
                .metadata()
                .is_ok_and(|it| it.mode() & 0o1000 == 0 && it.mode() & 0o777 != mode)
        {
            drop(folder.set_permissions(Permissions::from_mode(mode)));
        }
    }
}

impl FileSystem for LocalDisk {
    fn open(&self, path: &Path, mode: Mode) -> io::Result<Box<dyn OpenFile>> {
        let writes = mode != Mode::Read;
        let mut options = File::options();
        options.read(true).write(writes).create(writes).truncate(mode == Mode::Replace).mode(0o600);
        // A stray pipe in a file's place would block an ordinary `open` for good.
        Ok(Box::new(options.custom_flags(OFlags::NONBLOCK.bits() as i32).open(path)?))
    }

    fn stat(&self, path: &Path) -> io::Result<Stat> {
        describe(fs::metadata(path)?)
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<(PathBuf, Stat)>> {
        let described = |found: fs::DirEntry| Ok((found.path(), describe(found.metadata()?)?));
        Ok(fs::read_dir(folder)?.flat_map(|found| found.and_then(described)).collect())
    }

    fn make_folder(&self, path: &Path) -> io::Result<()> {
        DirBuilder::new().mode(0o700).create(path)
    }

    fn sync_folder(&self, path: &Path) -> io::Result<()> {
        File::open(path)?.sync_all()
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        match fs::symlink_metadata(path)?.is_dir() {
            true => fs::remove_dir_all(path),
            false => fs::remove_file(path),
        }
    }

    fn volume(&self, folder: &Path) -> io::Result<Volume> {
        let volume = rustix::fs::statvfs(folder)?;
        let space =
            |blocks: u64, files| Space { bytes: blocks.saturating_mul(volume.f_frsize), files };
        Ok(Volume {
            total: space(volume.f_blocks, volume.f_files),
            free: space(volume.f_bavail, volume.f_favail),
            block_bytes: volume.f_frsize.max(1),
        })
    }
}

impl OpenFile for File {
    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        FileExt::read_exact_at(self, buffer, offset)
    }

    fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        FileExt::write_all_at(self, bytes, offset)
    }

    fn set_len(&self, length: u64) -> io::Result<()> {
        File::set_len(self, length)
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }

    fn stat(&self) -> io::Result<Stat> {
        describe(self.metadata()?)
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        Some(self.as_fd())
    }
}

fn describe(file: Metadata) -> io::Result<Stat> {
    let in_ns = |seconds: i64, rest| seconds.wrapping_mul(1_000_000_000).wrapping_add(rest) as u64;
    let modified = in_ns(file.mtime(), file.mtime_nsec());
    let changed = in_ns(file.ctime(), file.ctime_nsec());
    Ok(Stat {
        is_file: file.is_file(),
        is_folder: file.is_dir(),
        size: file.len(),
        used: file.accessed()?.max(file.modified()?),
        stamp: Stamp([file.ino(), file.len(), modified, changed]),
    })
}
