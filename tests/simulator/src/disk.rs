//! A disk in memory, which loses what was not synced when its power fails.
//!
//! turmoil's own file system finds an open file by its path, and the node goes on reading files
//! that have been renamed or deleted.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::Mutex;
use rand::seq::IteratorRandom;
use tpucache_core::eviction::Space;
use tpucache_node::seams::disk::{FileSystem, Mode, OpenFile, Stamp, Stat, Volume};

const ENOENT: i32 = 2;
const EIO: i32 = 5;
const ENOSPC: i32 = 28;

/// A file or a folder.
#[derive(Clone, Default)]
struct Inode {
    is_folder: bool,
    version: u64,
    bytes: Vec<u8>,
    synced_bytes: Vec<u8>,
    /// The writes since the last sync, as offset and bytes.
    unsynced: Vec<(usize, Vec<u8>)>,
    names: BTreeMap<OsString, Shared>,
    synced_names: BTreeMap<OsString, Shared>,
}

type Shared = Arc<Mutex<Inode>>;

/// All that was on a disk at one moment.
#[derive(Clone)]
pub struct Image(Shared);

impl Image {
    pub fn empty() -> Image {
        Image(Arc::new(Mutex::new(Inode { is_folder: true, ..Inode::default() })))
    }
}

#[derive(Default)]
pub struct Condition {
    /// Counts the processes that have run on the disk. Only the latest may touch it.
    life: u64,
    /// How many more changes the disk takes before the host's power fails.
    pub fuse: Option<u32>,
    pub is_full: bool,
    pub is_hung: bool,
    pub syncs: u64,
}

pub struct Drive {
    root: Mutex<Shared>,
    pub condition: Mutex<Condition>,
}

impl Drive {
    pub fn new() -> Arc<Drive> {
        Arc::new(Drive { root: Mutex::new(Image::empty().0), condition: Mutex::default() })
    }

    /// For a new process. The last one can do nothing more.
    pub fn mount(self: &Arc<Self>) -> Mount {
        let mut condition = self.condition.lock();
        (condition.life, condition.fuse) = (condition.life + 1, None);
        Mount { drive: self.clone(), life: condition.life }
    }

    pub fn image(&self) -> Image {
        Image(copy(&self.root.lock()))
    }

    pub fn load(&self, image: &Image) {
        *self.root.lock() = copy(&image.0);
    }

    /// Each unsynced write, and each folder's unsynced names, may or may not have reached the disk.
    pub fn lose_power(&self) {
        fn revert(inode: &Shared) {
            let inode = &mut *inode.lock();
            if rand::random() {
                inode.names = inode.synced_names.clone();
            }
            inode.unsynced.retain(|_| rand::random());
            let length = if rand::random() { inode.bytes.len() } else { inode.synced_bytes.len() };
            inode.sync(length.max(inode.synced_bytes.len().min(inode.bytes.len())));
            inode.bytes = inode.synced_bytes.clone();
            inode.names.values().for_each(revert);
        }
        revert(&self.root.lock());
    }

    /// Flips a bit in some blobs, with no trace in their times.
    pub fn rot(&self, count: usize) {
        let files = self.blob_folders().into_iter().flat_map(|folder| folder.lock().names.clone());
        for (_, file) in files.sample(&mut rand::rng(), count) {
            let file = &mut *file.lock();
            if let Some(at) = (0..file.bytes.len()).choose(&mut rand::rng()) {
                file.bytes[at] ^= 1;
                file.synced_bytes = file.bytes.clone();
            }
        }
    }

    pub fn delete_blobs_of(&self, size: usize) {
        for folder in self.blob_folders() {
            folder.lock().names.retain(|_, file| file.lock().bytes.len() != size);
        }
    }

    fn blob_folders(&self) -> Vec<Shared> {
        let blobs = find(&self.root.lock(), Path::new("/blobs"));
        blobs.iter().flat_map(|blobs| blobs.lock().names.clone().into_values()).collect()
    }
}

impl Inode {
    fn sync(&mut self, length: usize) {
        for (offset, bytes) in std::mem::take(&mut self.unsynced) {
            write(&mut self.synced_bytes, offset, &bytes);
        }
        self.synced_bytes.resize(length, 0);
        self.synced_names = self.names.clone();
    }
}

fn write(file: &mut Vec<u8>, offset: usize, bytes: &[u8]) {
    file.resize(file.len().max(offset + bytes.len()), 0);
    file[offset..offset + bytes.len()].copy_from_slice(bytes);
}

/// A copy in which all is synced.
fn copy(inode: &Shared) -> Shared {
    let Inode { is_folder, bytes, names, .. } = inode.lock().clone();
    let names = BTreeMap::from_iter(names.iter().map(|(name, child)| (name.clone(), copy(child))));
    let (synced_bytes, synced_names) = (bytes.clone(), names.clone());
    Arc::new(Mutex::new(Inode {
        is_folder,
        bytes,
        synced_bytes,
        names,
        synced_names,
        ..Inode::default()
    }))
}

fn find(root: &Shared, path: &Path) -> io::Result<Shared> {
    path.iter().skip(1).try_fold(root.clone(), |folder, name| {
        folder.lock().names.get(name).cloned().ok_or_else(|| io::Error::from_raw_os_error(ENOENT))
    })
}

fn stat(inode: &Shared) -> Stat {
    let Inode { is_folder, version, ref bytes, .. } = *inode.lock();
    let (size, stamp) = (bytes.len() as u64, Stamp([Arc::as_ptr(inode) as u64, version, 0, 0]));
    Stat { is_file: !is_folder, is_folder, size, used: SystemTime::UNIX_EPOCH, stamp }
}

/// The disk as one process sees it.
#[derive(Clone)]
pub struct Mount {
    drive: Arc<Drive>,
    life: u64,
}

#[derive(PartialEq)]
enum Change {
    Grows,
    InPlace,
    Sync,
}

impl Mount {
    fn change(&self, change: Change) -> io::Result<()> {
        let condition = &mut *self.drive.condition.lock();
        if condition.life != self.life || condition.fuse == Some(0) {
            return Err(io::Error::from_raw_os_error(EIO));
        } else if condition.is_full && change == Change::Grows {
            return Err(io::Error::from_raw_os_error(ENOSPC));
        }
        condition.fuse = condition.fuse.map(|left| left - 1);
        condition.syncs += u64::from(change == Change::Sync);
        Ok(())
    }

    fn find(&self, path: &Path) -> io::Result<Shared> {
        find(&self.drive.root.lock(), path)
    }

    /// Sets what a name stands for, and returns what it stood for.
    fn name(&self, path: &Path, inode: Option<Shared>) -> io::Result<Option<Shared>> {
        let (folder, name) = path.parent().zip(path.file_name()).expect("the root keeps its name");
        let folder = self.find(folder)?;
        let names = &mut folder.lock().names;
        Ok(match inode {
            Some(inode) => names.insert(name.into(), inode),
            None => names.remove(name),
        })
    }

    fn make(&self, path: &Path, is_folder: bool) -> io::Result<Shared> {
        self.change(Change::Grows)?;
        let inode = Arc::new(Mutex::new(Inode { is_folder, ..Inode::default() }));
        self.name(path, Some(inode.clone())).map(|_| inode)
    }
}

impl FileSystem for Mount {
    fn open(&self, path: &Path, mode: Mode) -> io::Result<Box<dyn OpenFile>> {
        let inode = self.find(path).or_else(|error| match mode {
            Mode::Read => Err(error),
            Mode::Write | Mode::Replace => self.make(path, false),
        })?;
        let file = File { mount: self.clone(), inode };
        if mode == Mode::Replace {
            file.set_len(0)?;
        }
        Ok(Box::new(file))
    }

    fn stat(&self, path: &Path) -> io::Result<Stat> {
        self.find(path).map(|inode| stat(&inode))
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<(PathBuf, Stat)>> {
        let names = self.find(folder)?.lock().names.clone();
        Ok(names.iter().map(|(name, inode)| (folder.join(name), stat(inode))).collect())
    }

    fn make_folder(&self, path: &Path) -> io::Result<()> {
        match self.find(path) {
            Ok(_) => Err(io::ErrorKind::AlreadyExists.into()),
            Err(_) => self.make(path, true).map(drop),
        }
    }

    fn sync_folder(&self, path: &Path) -> io::Result<()> {
        self.change(Change::Sync)?;
        self.find(path).map(|folder| folder.lock().sync(0))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.change(Change::InPlace)?;
        self.name(to, Some(self.find(from)?))?;
        self.name(from, None).map(drop)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.find(path)?;
        self.change(Change::InPlace)?;
        self.name(path, None).map(drop)
    }

    fn volume(&self, _: &Path) -> io::Result<Volume> {
        let total = Space { bytes: 1 << 40, files: 0 };
        let free = if self.drive.condition.lock().is_full { Space::default() } else { total };
        Ok(Volume { total, free, block_bytes: 4096 })
    }
}

struct File {
    mount: Mount,
    inode: Shared,
}

impl File {
    fn change(&self, length: usize, change: impl FnOnce(&mut Inode)) -> io::Result<()> {
        let inode = &mut *self.inode.lock();
        self.mount.change(if length > inode.bytes.len() {
            Change::Grows
        } else {
            Change::InPlace
        })?;
        inode.version += 1;
        change(inode);
        Ok(())
    }
}

impl OpenFile for File {
    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let inode = self.inode.lock();
        let bytes = inode.bytes.get(offset as usize..offset as usize + buffer.len());
        bytes.map(|bytes| buffer.copy_from_slice(bytes)).ok_or(io::ErrorKind::UnexpectedEof.into())
    }

    fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.change(offset as usize + bytes.len(), |inode| {
            write(&mut inode.bytes, offset as usize, bytes);
            inode.unsynced.push((offset as usize, bytes.to_vec()));
        })
    }

    fn set_len(&self, length: u64) -> io::Result<()> {
        self.change(length as usize, |inode| inode.bytes.resize(length as usize, 0))
    }

    fn sync(&self) -> io::Result<()> {
        self.mount.change(Change::Sync)?;
        let inode = &mut *self.inode.lock();
        inode.sync(inode.bytes.len());
        Ok(())
    }

    fn stat(&self) -> io::Result<Stat> {
        Ok(stat(&self.inode))
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        None
    }
}
