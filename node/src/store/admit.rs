//! Letting blobs in: first their names, so that they can be read, and then their sync.
//!
//! A file that a power cut leaves short is caught like any other damage, on its first use.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use tpucache_core::{Blob, Digest};

use super::draft::{Draft, Finished};
use super::index::{Check, State, Store, Verified, stripe};
use super::room::Reservation;
use super::writeback::Writeback;
use crate::seams::clock::instant;
use crate::seams::disk::Mode;

/// Keeps a blob from being evicted or swept.
pub struct Hold {
    store: Arc<Store>,
    digest: Digest,
    is_settled: bool,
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
        self.state.lock().contents.hold(digest);
        Hold { store: self.clone(), digest, is_settled: false }
    }

    pub fn draft(&self, room: Reservation) -> io::Result<Draft> {
        self.mend_folder(&self.drafts)?;
        Draft::new(&self.dir.disk, &self.drafts, room)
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
        let is_whole = state.contents.size(blob.digest) == Some(blob.size);
        (!state.unsynced.contains(&blob.digest)).then_some(is_whole)
    }

    fn name(
        &self,
        Finished { name: draft, outline, writeback }: Finished,
    ) -> io::Result<Writeback> {
        let blob = outline.blob();
        let path = self.path(blob.digest);
        self.mend_folder(&self.blobs)?;
        self.mend_folder(path.parent().expect("a blob is in a folder"))?;
        if self.dir.disk.is_folder(&path) {
            self.dir.disk.remove(&path)?;
        }
        let file = draft.open()?;
        let _naming = self.naming[stripe(blob.digest)].lock();
        draft.rename(&path)?;
        let verified = Verified { stamp: file.stat()?.stamp, outline, at: instant() };
        let State { contents, unsynced, .. } = &mut *self.state.lock();
        contents.insert(blob, Check::Passed(verified));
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
            if !state.contents.is_held(digest) {
                self.store.announce(&mut state, digest);
            }
        }
        Ok(())
    }

    fn sync_files(&mut self) -> io::Result<()> {
        let (disk, mut one_of_each_folder) = (&self.store.dir.disk, HashMap::new());
        for (digest, writeback) in &mut self.blobs {
            let path = self.store.path(*digest);
            let file = disk.open(&path, Mode::Read)?;
            file.sync(file.stat()?.size).and(writeback.wait())?;
            one_of_each_folder.insert(digest.0[0], path);
        }
        one_of_each_folder.values().try_for_each(|path| disk.sync_name(path))
    }

    fn give_up(&self, error: &io::Error) {
        let new = self.store.unsynced(self.blobs.iter().map(|&(digest, _)| digest));
        new.blobs.iter().for_each(|&(digest, _)| self.store.discard(digest, error));
    }
}

impl Hold {
    /// The blob is here to stay, so others may be evicted for it.
    pub fn settle(&mut self) {
        if !std::mem::replace(&mut self.is_settled, true) {
            self.store.state.lock().contents.settle(self.digest);
        }
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        let mut state = self.store.state.lock();
        state.contents.release(self.digest, self.is_settled);
        self.store.announce(&mut state, self.digest);
    }
}
