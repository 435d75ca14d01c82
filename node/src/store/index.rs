//! Which blobs the store has, and where their files are.

use std::collections::HashSet;
use std::io;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Instant;

use lru::LruCache;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tpucache_core::chunks::Outline;
use tpucache_core::eviction::{Contents, KeepFree};
use tpucache_core::{Blob, Digest, Error};
use tpucache_proto::local::INLINE_BYTES;

use super::file::BlobFile;
use super::room::{Promises, Reservation, Room};
use crate::data_dir::DataDir;
use crate::seams::clock::instant;
use crate::seams::disk::{Mode, Stamp};

const RECENT: NonZeroUsize = NonZeroUsize::new(64).unwrap();
const STRIPES: usize = 16;

pub struct Store {
    pub capacity: u64,
    pub keep_free: KeepFree,
    pub(super) dir: Arc<DataDir>,
    pub(super) blobs: PathBuf,
    pub(super) drafts: PathBuf,
    pub(super) state: Mutex<State>,
    changed: Notify,
    /// So that many readers of one unverified blob hash it once.
    pub(super) verifying: [Mutex<()>; STRIPES],
    /// Held while a file gets or loses its name, so that the contents and the disk agree.
    pub(super) naming: [Mutex<()>; STRIPES],
    promises: Arc<Mutex<Promises>>,
    /// How many blobs have been dropped as damaged.
    pub damaged: AtomicU64,
}

/// Raft takes this lock as it applies changes, so nothing waits for the disk under it.
pub(super) struct State {
    pub contents: Contents<Check>,
    /// Blobs that can be read, but that a power cut would still take.
    pub unsynced: HashSet<Digest>,
    /// Blobs that have come or gone since the last `take_changes`.
    changes: HashSet<Digest>,
    /// Small blobs stay open and read, since that would be a third of the time of their hit.
    pub recent: LruCache<Digest, BlobFile>,
}

pub enum Check {
    Due,
    Passed(Verified),
    Unreadable { since: Instant },
}

impl Check {
    pub(super) fn passed(&self) -> Option<&Verified> {
        if let Check::Passed(verified) = self { Some(verified) } else { None }
    }
}

#[derive(Clone)]
pub struct Verified {
    pub stamp: Stamp,
    pub outline: Arc<Outline>,
    pub at: Instant,
}

pub struct Usage {
    pub blobs: u64,
    pub used: u64,
    pub room: u64,
}

/// A blob that has left the contents. Dropping this deletes its file, so do that outside any lock.
pub struct Removed<'a> {
    store: &'a Store,
    digest: Digest,
    _open: Option<BlobFile>,
}

impl Drop for Removed<'_> {
    fn drop(&mut self) {
        let Removed { store, digest, .. } = *self;
        let path = store.path(digest);
        // Freeing a large file is slow, and happens only when its last descriptor is closed.
        let _freed_last = store.dir.disk.open(&path, Mode::Read);
        let _naming = store.naming[stripe(digest)].lock();
        if !store.contains(digest)
            && let Err(error) = store.dir.disk.remove(&path)
        {
            tracing::warn!(%digest, "cannot delete a blob: {error}");
        }
    }
}

impl Store {
    /// Finds the blobs that are there, unverified, and deletes what a crash left half written.
    pub fn open(dir: Arc<DataDir>, capacity: u64, keep_free: KeepFree) -> anyhow::Result<Store> {
        let (blobs, drafts, disk) = (dir.folder("blobs")?, dir.folder("tmp")?, dir.disk.clone());
        // What cannot be deleted, such as a `lost+found`, does no harm.
        disk.list(&drafts)?.iter().for_each(|(left, _)| drop(disk.remove(left)));
        let state = Mutex::new(State {
            contents: Contents::new(capacity),
            unsynced: HashSet::new(),
            changes: HashSet::new(),
            recent: LruCache::new(RECENT),
        });
        let store = Store {
            capacity,
            keep_free,
            dir,
            blobs,
            drafts,
            state,
            changed: Notify::new(),
            verifying: Default::default(),
            naming: Default::default(),
            promises: Arc::default(),
            damaged: AtomicU64::new(0),
        };

        let mut found = Vec::new();
        let folders = disk.list(&store.blobs)?;
        for (path, stat) in folders.iter().flat_map(|(folder, _)| disk.list(folder)).flatten() {
            if let Some(digest) = path.file_name().and_then(|name| name.to_str()?.parse().ok())
                && stat.is_file
                && path == store.path(digest)
            {
                found.push((stat.used, Blob { digest, size: stat.size }));
            }
        }
        found.sort_by_key(|&(used, _)| used);
        found
            .into_iter()
            .for_each(|(_, blob)| store.state.lock().contents.insert(blob, Check::Due));
        Ok(store)
    }

    pub fn usage(&self) -> Usage {
        let contents = &self.state.lock().contents;
        Usage { blobs: contents.count() as u64, used: contents.used(), room: contents.room() }
    }

    pub fn contains(&self, digest: Digest) -> bool {
        self.state.lock().contents.peek(digest).is_some()
    }

    pub fn digests(&self) -> Vec<Digest> {
        self.state.lock().contents.blobs().map(|blob| blob.digest).collect()
    }

    /// Opens a blob if it has been verified and not touched since.
    pub fn open_verified(&self, digest: Digest) -> Option<BlobFile> {
        let (Verified { stamp, outline, .. }, recent) = {
            let mut state = self.state.lock();
            (state.contents.peek(digest)?.passed()?.clone(), state.recent.get(&digest).cloned())
        };
        recent.filter(|file| file.has_stamp(stamp)).or_else(|| {
            let file =
                BlobFile::new(self.dir.disk.open(&self.path(digest), Mode::Read).ok()?, outline);
            if file.blob().size <= INLINE_BYTES {
                self.state.lock().recent.put(digest, file.clone());
            }
            file.has_stamp(stamp).then_some(file)
        })
    }

    pub fn disk_room(&self) -> io::Result<Room> {
        self.mend_folder(&self.blobs)?;
        // Read first: a blob that is written in between is counted twice, and never not at all.
        let promised = self.promises.lock().0;
        Ok(Room::on(self.dir.disk.volume(&self.blobs)?, self.keep_free, promised))
    }

    /// The caller has seen that there is room.
    pub fn reserve(&self, bytes: u64) -> Reservation {
        Reservation::new(self.promises.clone(), bytes)
    }

    /// Whether blobs are on their way in, or cannot be evicted yet.
    pub fn is_busy(&self) -> bool {
        self.state.lock().contents.has_holds() || self.promises.lock().0.files > 0
    }

    /// The bytes by which the store is over its capacity.
    pub fn excess(&self) -> u64 {
        self.state.lock().contents.excess()
    }

    /// A worker on this host has read the blob.
    pub fn note_read(&self, digest: Digest) {
        self.state.lock().contents.note_read(digest, instant());
    }

    /// `appraise` must not wait for the disk.
    pub fn appraise<T>(&self, appraise: impl FnOnce(&mut Contents<Check>) -> T) -> T {
        appraise(&mut self.state.lock().contents)
    }

    pub fn remove_unless_held(&self, digest: Digest) -> Option<Removed<'_>> {
        self.remove_if(digest, |contents| !contents.is_held(digest))
    }

    pub(super) fn remove_if(
        &self,
        digest: Digest,
        allowed: impl Fn(&Contents<Check>) -> bool,
    ) -> Option<Removed<'_>> {
        let mut state = self.state.lock();
        if !allowed(&state.contents) || !state.contents.remove(digest) {
            return None;
        }
        state.unsynced.remove(&digest);
        self.announce(&mut state, digest);
        Some(Removed { store: self, digest, _open: state.recent.pop(&digest) })
    }

    /// Makes one of the store's folders again, unless the whole directory is being deleted.
    pub(super) fn mend_folder(&self, folder: &Path) -> io::Result<()> {
        match self.dir.disk.is_folder(folder) {
            true => Ok(()),
            false if self.dir.is_cleared() => Err(io::ErrorKind::NotFound.into()),
            false => self.dir.disk.make_folder(folder),
        }
    }

    pub(super) fn announce(&self, state: &mut State, digest: Digest) {
        state.changes.insert(digest);
        self.changed.notify_one();
    }

    pub async fn changed(&self) {
        self.changed.notified().await;
    }

    pub fn take_changes(&self) -> HashSet<Digest> {
        std::mem::take(&mut self.state.lock().changes)
    }

    pub(super) fn path(&self, digest: Digest) -> PathBuf {
        let hex = digest.to_string();
        self.blobs.join(&hex[..2]).join(&hex)
    }
}

pub(super) fn stripe(digest: Digest) -> usize {
    usize::from(digest.0[0]) % STRIPES
}

/// What a caller is told when the disk fails it.
pub fn disk_error(error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
            Error::ResourceExhausted(format!("the node's disk is full: {error}"))
        }
        _ => Error::unavailable(format!("the node's disk failed: {error}")),
    }
}
