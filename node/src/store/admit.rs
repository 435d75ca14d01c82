//! Letting blobs in: first their names, so that they can be read, and then their sync.
//!
//! A file that a power cut leaves short is caught like any other damage, on its first use.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::sync::Arc;
use std::time::Instant;

use tpucache_core::{Blob, Digest};

use super::draft::Finished;
use super::file::{self, Stamp};
use super::writeback::Writeback;
use super::{Draft, State, Store, Verified};
use crate::data_dir::{make_folder, sync_parent};

/// Keeps a blob from being evicted or swept.
pub struct Hold {
    store: Arc<Store>,
    digest: Digest,
}

/// Blobs that are in the store, and perhaps not yet on the disk.
#[must_use = "they count as held only once they are synced"]
pub struct Unsynced {
    store: Arc<Store>,
    blobs: Vec<(Digest, Writeback)>,
}

impl Store {
    /// The blob is announced when the hold ends, so that one that turns out an orphan is swept.
    pub fn hold(self: &Arc<Self>, digest: Digest) -> Hold {
        self.state.lock().ledger.hold(digest);
        Hold { store: self.clone(), digest }
    }

    /// What is appended to it is gathered into writes of `buffer` bytes.
    pub fn draft(&self, buffer: usize) -> io::Result<Draft> {
        make_folder(&self.drafts)?;
        Draft::new(&self.drafts, buffer)
    }

    /// The blobs must be held. The store may be over its capacity until its victims go.
    pub fn admit(
        self: &Arc<Self>,
        files: impl IntoIterator<Item = Finished>,
    ) -> io::Result<Unsynced> {
        let mut unsynced = Unsynced { store: self.clone(), blobs: Vec::new() };
        for finished in files {
            let digest = finished.outline.blob().digest;
            // A good copy that is on the disk must not give way to one that is not yet.
            let writeback = match self.open_blob(digest) {
                Some(_) => Writeback::default(),
                None => self.name(finished).inspect_err(|error| unsynced.give_up(error))?,
            };
            unsynced.blobs.push((digest, writeback));
        }
        Ok(unsynced)
    }

    /// Those of these blobs whose sync somebody else has yet to finish.
    pub fn unsynced(self: &Arc<Self>, digests: impl IntoIterator<Item = Digest>) -> Unsynced {
        let unsynced = &self.state.lock().unsynced;
        let digests = digests.into_iter().filter(|digest| unsynced.contains(digest));
        let blobs = digests.map(|digest| (digest, Writeback::default())).collect();
        Unsynced { store: self.clone(), blobs }
    }

    /// Whether the disk has the blob, or `None` until its sync has told.
    pub fn holds(&self, blob: Blob) -> Option<bool> {
        let state = self.state.lock();
        let is_whole = state.ledger.size(blob.digest) == Some(blob.size);
        (!state.unsynced.contains(&blob.digest)).then_some(is_whole)
    }

    fn name(
        &self,
        Finished { path: draft, outline, writeback }: Finished,
    ) -> io::Result<Writeback> {
        let blob = outline.blob();
        let path = self.path(blob.digest);
        make_folder(path.parent().expect("a blob is in a folder"))?;
        if path.is_dir() {
            fs::remove_dir_all(&path)?;
        }
        let file = File::open(&draft)?;
        let State { ledger, unsynced, .. } = &mut *self.state.lock();
        draft.persist(&path)?;
        let verified = Verified { stamp: Stamp::of(&file)?, outline, at: Instant::now() };
        ledger.insert(blob, Some(verified));
        unsynced.insert(blob.digest);
        Ok(writeback)
    }
}

impl Unsynced {
    pub fn is_empty(&self) -> bool {
        self.blobs.is_empty()
    }

    /// Syncs the blobs and their names. If that fails, those that were new are dropped.
    pub fn sync(mut self) -> io::Result<()> {
        self.sync_files().inspect_err(|error| self.give_up(error))?;
        for &(digest, _) in &self.blobs {
            let mut state = self.store.state.lock();
            state.unsynced.remove(&digest);
            if !state.ledger.is_held(digest) {
                self.store.announce(&mut state, digest);
            }
        }
        Ok(())
    }

    fn sync_files(&mut self) -> io::Result<()> {
        let mut one_of_each_folder = HashMap::new();
        for (digest, writeback) in &mut self.blobs {
            let path = self.store.path(*digest);
            file::open(&path)?.sync_data().and(writeback.wait())?;
            one_of_each_folder.insert(digest.0[0], path);
        }
        one_of_each_folder.values().try_for_each(|path| sync_parent(path))
    }

    fn give_up(&self, error: &io::Error) {
        let new = self.store.unsynced(self.blobs.iter().map(|&(digest, _)| digest));
        new.blobs.iter().for_each(|&(digest, _)| self.store.discard(digest, error));
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        let mut state = self.store.state.lock();
        state.ledger.release(self.digest);
        self.store.announce(&mut state, self.digest);
    }
}
