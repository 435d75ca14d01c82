//! Letting blobs in: first their names, so that they can be read, and then their sync.
//!
//! A file that a power cut leaves short is caught like any other damage, on its first use.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::sync::Arc;
use std::time::Instant;

use tpucache_core::Digest;

use super::draft::Finished;
use super::file::{self, Stamp};
use super::writeback::Writeback;
use super::{Draft, Store, Verified};
use crate::data_dir::{make_folder, sync_parent};

/// Keeps a blob from being evicted or swept.
pub struct Hold {
    store: Arc<Store>,
    digest: Digest,
    announce: bool,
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
        Hold { store: self.clone(), digest, announce: true }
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
        let admit = |finished: Finished| {
            let digest = finished.outline.blob().digest;
            // A good copy that is on the disk must not give way to one that is not yet.
            let writeback = match self.open_blob(digest) {
                Some(_) => Writeback::default(),
                None => self.name(finished)?,
            };
            Ok((digest, writeback))
        };
        let blobs = files.into_iter().map(admit).collect::<io::Result<_>>()?;
        Ok(Unsynced { store: self.clone(), blobs })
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
        let ledger = &mut self.state.lock().ledger;
        draft.persist(&path)?;
        ledger
            .insert(blob, Some(Verified { stamp: Stamp::of(&file)?, outline, at: Instant::now() }));
        Ok(writeback)
    }
}

impl Unsynced {
    /// Syncs the blobs and their names, and announces them. One that the disk refuses is dropped.
    pub fn sync(self) -> io::Result<()> {
        let Unsynced { store, blobs } = self;
        let digests: Vec<Digest> = blobs.iter().map(|&(digest, _)| digest).collect();
        let mut one_of_each_folder = HashMap::new();
        let synced = blobs.into_iter().try_for_each(|(digest, mut writeback)| {
            let path = store.path(digest);
            let synced = file::open(&path)?.sync_data().and(writeback.wait());
            synced.inspect_err(|error| store.discard(digest, error))?;
            one_of_each_folder.insert(digest.0[0], path);
            Ok(())
        });
        let synced =
            synced.and_then(|()| one_of_each_folder.values().try_for_each(|it| sync_parent(it)));
        digests.into_iter().for_each(|digest| store.announce(digest));
        synced
    }
}

impl Hold {
    /// Leaves the announcement to the blob's sync.
    pub fn end_quietly(mut self) {
        self.announce = false;
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.store.state.lock().ledger.release(self.digest);
        if self.announce {
            self.store.announce(self.digest);
        }
    }
}
