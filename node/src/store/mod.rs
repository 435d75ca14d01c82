//! The blob store: files named by their digest, each verified before it is handed out.
//!
//! Everything here blocks on the disk.

mod admit;
mod draft;
mod file;
mod room;
mod writeback;

use std::collections::HashSet;
use std::fs::{self, File};
use std::io;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use lru::LruCache;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tpucache_core::chunks::Outline;
use tpucache_core::eviction::{Ledger, Worth};
use tpucache_core::{Blob, Digest, Error};
use tpucache_proto::local::INLINE_BYTES;

pub use self::admit::{Hold, Unsynced};
pub use self::draft::Draft;
pub use self::file::BlobFile;
use self::file::Stamp;
pub use self::room::Room;
use crate::data_dir::{make_folder, remove_if_present};

const RECENT: NonZeroUsize = NonZeroUsize::new(64).unwrap();

pub struct Store {
    blobs: PathBuf,
    drafts: PathBuf,
    state: Mutex<State>,
    changed: Notify,
    /// So that many readers of one unverified blob hash it once.
    verifying: [Mutex<()>; 16],
    /// How many blobs have been dropped as damaged.
    pub damaged: AtomicU64,
}

struct State {
    /// Files are renamed and unlinked under the lock, so that this and the disk agree.
    ledger: Ledger<Option<Verified>>,
    /// Blobs that can be read, but that a power cut would still take.
    unsynced: HashSet<Digest>,
    /// Blobs that have come or gone since the last `take_changes`.
    changes: HashSet<Digest>,
    /// Small blobs stay open and read, since that would be a third of the time of their hit.
    recent: LruCache<Digest, BlobFile>,
}

#[derive(Clone)]
struct Verified {
    stamp: Stamp,
    outline: Arc<Outline>,
    at: Instant,
}

pub struct Usage {
    pub blobs: u64,
    pub used: u64,
    pub room: u64,
}

/// Freeing a large file is slow. It happens when this is dropped, so do that outside any lock.
pub struct Unlinked {
    _file: Option<File>,
}

impl Store {
    /// Finds the blobs that are there, unverified, and deletes what a crash left half written.
    pub fn open(blobs: PathBuf, drafts: PathBuf, capacity: u64) -> io::Result<Store> {
        // What cannot be deleted, such as a `lost+found`, does no harm.
        fs::read_dir(&drafts)?.flatten().for_each(|left| drop(remove_if_present(&left.path())));
        let state = Mutex::new(State {
            ledger: Ledger::new(capacity),
            unsynced: HashSet::new(),
            changes: HashSet::new(),
            recent: LruCache::new(RECENT),
        });
        let store = Store {
            blobs,
            drafts,
            state,
            changed: Notify::new(),
            verifying: Default::default(),
            damaged: AtomicU64::new(0),
        };

        let mut found = Vec::new();
        let folders = fs::read_dir(&store.blobs)?
            .flatten()
            .filter_map(|folder| fs::read_dir(folder.path()).ok());
        for file in folders.flatten().flatten() {
            if let Some(digest) = file.file_name().to_str().and_then(|name| name.parse().ok())
                && file.path() == store.path(digest)
                && let Some(metadata) = file.metadata().ok().filter(fs::Metadata::is_file)
            {
                let used = metadata.accessed()?.max(metadata.modified()?);
                found.push((used, Blob { digest, size: metadata.len() }));
            }
        }
        found.sort_by_key(|&(used, _)| used);
        found.into_iter().for_each(|(_, blob)| store.state.lock().ledger.insert(blob, None));
        Ok(store)
    }

    pub fn usage(&self) -> Usage {
        let ledger = &self.state.lock().ledger;
        Usage { blobs: ledger.count() as u64, used: ledger.used(), room: ledger.room() }
    }

    pub fn disk(&self) -> io::Result<Room> {
        make_folder(&self.blobs)?;
        Room::on(&self.blobs)
    }

    pub fn contains(&self, digest: Digest) -> bool {
        self.state.lock().ledger.peek(digest).is_some()
    }

    pub fn digests(&self) -> Vec<Digest> {
        self.state.lock().ledger.blobs().map(|blob| blob.digest).collect()
    }

    /// Opens a blob if it has been verified and not touched since. That counts as a use.
    pub fn open_verified(&self, digest: Digest) -> Option<BlobFile> {
        let (Verified { stamp, outline, .. }, recent) = {
            let mut state = self.state.lock();
            state.ledger.touch(digest);
            (state.ledger.peek(digest)?.clone()?, state.recent.get(&digest).cloned())
        };
        recent.filter(|file| file.has_stamp(stamp)).or_else(|| {
            let file = BlobFile::new(file::open(&self.path(digest)).ok()?, outline);
            if file.blob().size <= INLINE_BYTES {
                self.state.lock().recent.put(digest, file.clone());
            }
            file.has_stamp(stamp).then_some(file)
        })
    }

    /// Opens a blob, verifying it first if need be. A bad one is dropped.
    pub fn open_blob(&self, digest: Digest) -> Option<BlobFile> {
        self.open_verified(digest).or_else(|| {
            let _one_at_a_time =
                self.verifying[usize::from(digest.0[0]) % self.verifying.len()].lock();
            self.open_verified(digest).or_else(|| self.verify(digest))
        })
    }

    /// Verifies the blob that has gone unverified for longest.
    pub fn scrub(&self) {
        let stalest = self
            .state
            .lock()
            .ledger
            .least_by(|verified| verified.as_ref().map(|verified| verified.at));
        stalest.into_iter().for_each(|digest| drop(self.verify(digest)));
    }

    fn verify(&self, digest: Digest) -> Option<BlobFile> {
        self.state.lock().ledger.peek(digest)?;
        let read = file::open(&self.path(digest))
            .and_then(|file| Ok((Stamp::of(&file)?, file::outline(&file)?, file)));
        match read {
            Ok((stamp, outline, file)) if outline.blob().digest == digest => {
                let outline = Arc::new(outline);
                *self.state.lock().ledger.peek(digest)? =
                    Some(Verified { stamp, outline: outline.clone(), at: Instant::now() });
                return Some(BlobFile::new(file, outline));
            }
            Ok(_) => self.discard(digest, "its bytes do not match its digest"),
            // The process is short of descriptors, which says nothing against the blob.
            Err(error) if error.raw_os_error() == Some(rustix::io::Errno::MFILE.raw_os_error()) => {
            }
            Err(error) => self.discard(digest, error),
        }
        None
    }

    /// Drops a blob that has turned out to be bad.
    pub fn discard(&self, digest: Digest, why: impl std::fmt::Display) {
        if self.remove_if(digest, |_| true).is_some() {
            self.damaged.fetch_add(1, Ordering::Relaxed);
            tracing::warn!(%digest, "dropped a damaged blob: {why}");
        }
    }

    /// The bytes by which the store is over its capacity.
    pub fn excess(&self) -> u64 {
        self.state.lock().ledger.excess()
    }

    pub fn victims(&self, bytes: u64, worth: impl Fn(Blob) -> Worth) -> Vec<Blob> {
        self.state.lock().ledger.victims(bytes, worth)
    }

    pub fn remove_unless_held(&self, digest: Digest) -> Option<Unlinked> {
        self.remove_if(digest, |ledger| !ledger.is_held(digest))
    }

    fn remove_if(
        &self,
        digest: Digest,
        allowed: impl Fn(&Ledger<Option<Verified>>) -> bool,
    ) -> Option<Unlinked> {
        let path = self.path(digest);
        let unlinked = Unlinked { _file: file::open(&path).ok() };
        let mut state = self.state.lock();
        if !allowed(&state.ledger) || !state.ledger.remove(digest) {
            return None;
        }
        if let Some(error) =
            fs::remove_file(&path).err().filter(|error| error.kind() != io::ErrorKind::NotFound)
        {
            tracing::warn!(%digest, "cannot delete a blob: {error}");
        }
        state.recent.pop(&digest);
        state.unsynced.remove(&digest);
        self.announce(&mut state, digest);
        Some(unlinked)
    }

    fn announce(&self, state: &mut State, digest: Digest) {
        state.changes.insert(digest);
        self.changed.notify_one();
    }

    pub async fn changed(&self) {
        self.changed.notified().await;
    }

    pub fn take_changes(&self) -> HashSet<Digest> {
        std::mem::take(&mut self.state.lock().changes)
    }

    fn path(&self, digest: Digest) -> PathBuf {
        let hex = digest.to_string();
        self.blobs.join(&hex[..2]).join(&hex)
    }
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
