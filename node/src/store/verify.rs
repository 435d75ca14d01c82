//! Checks blobs against their digests, and tells damage from an error that will pass.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use rustix::io::Errno;
use tpucache_core::Digest;
use tpucache_core::chunks::{CHUNK_BYTES, Outline, Outliner};

use super::file::BlobFile;
use super::index::{Check, Store, Verified, stripe};
use crate::seams::clock::instant;
use crate::seams::disk::{File, Mode};
use crate::seams::threads::blocking;

/// A blob that has not been readable for this long is given up.
const UNREADABLE_FOR: Duration = Duration::from_secs(60);
/// These say that the host is short of something, and nothing against the file.
const SHORTAGES: [Errno; 5] = [Errno::MFILE, Errno::NFILE, Errno::NOMEM, Errno::AGAIN, Errno::INTR];
const NO_BLOB: [Errno; 5] = [Errno::NOENT, Errno::NOTDIR, Errno::ISDIR, Errno::LOOP, Errno::NXIO];

impl Store {
    /// Opens a blob, verifying it first if need be. A bad one is dropped.
    pub fn open_blob(&self, digest: Digest) -> Option<BlobFile> {
        self.open_verified(digest).or_else(|| {
            let _one_at_a_time = self.verifying[stripe(digest)].lock();
            self.open_verified(digest).or_else(|| self.verify(digest))
        })
    }

    /// The same, for a task.
    pub async fn checked(self: &Arc<Self>, digest: Digest) -> Option<BlobFile> {
        let store = self.contains(digest).then(|| self.clone())?;
        blocking(move || store.open_blob(digest)).await
    }

    /// For a blob in which a reader has met an error.
    pub async fn checked_again(self: &Arc<Self>, digest: Digest) -> Option<BlobFile> {
        self.doubt(digest);
        self.checked(digest).await
    }

    fn doubt(&self, digest: Digest) {
        let mut state = self.state.lock();
        state.recent.pop(&digest);
        if let Some(check @ Check::Passed(_)) = state.contents.peek(digest) {
            *check = Check::Due;
        }
    }

    /// Verifies the blob that has gone unverified for longest.
    pub fn scrub(&self) {
        let verified_at = |check: &Check| check.passed().map(|verified| verified.at);
        let stalest = self.state.lock().contents.least_by(verified_at);
        stalest.into_iter().for_each(|digest| drop(self.verify(digest)));
    }

    /// Drops a blob that has turned out to be bad.
    pub(super) fn discard(&self, digest: Digest, why: impl std::fmt::Display) {
        if self.remove_if(digest, |_| true).is_some() {
            self.damaged.fetch_add(1, Ordering::Relaxed);
            tracing::warn!(%digest, "dropped a damaged blob: {why}");
        }
    }

    fn verify(&self, digest: Digest) -> Option<BlobFile> {
        self.state.lock().contents.peek(digest)?;
        let read = || {
            let file = self.dir.disk.open(&self.path(digest), Mode::Read)?;
            let stat = file.stat()?;
            io::Result::Ok((stat.stamp, outline(&file, stat.size)?, file))
        };
        match read().or_else(|_| read()) {
            Ok((stamp, outline, file)) if outline.blob().digest == digest => {
                let outline = Arc::new(outline);
                *self.state.lock().contents.peek(digest)? =
                    Check::Passed(Verified { stamp, outline: outline.clone(), at: instant() });
                return Some(BlobFile::new(file, outline));
            }
            Ok(_) => self.discard(digest, "its bytes do not match its digest"),
            Err(error) if self.is_lasting(digest, &error) => self.discard(digest, error),
            Err(error) => tracing::warn!(%digest, "cannot read a blob just now: {error}"),
        }
        None
    }

    fn is_lasting(&self, digest: Digest, error: &io::Error) -> bool {
        let is_among =
            |errors: &[Errno]| Errno::from_io_error(error).is_some_and(|it| errors.contains(&it));
        match self.state.lock().contents.peek(digest) {
            _ if is_among(&NO_BLOB) => true,
            _ if is_among(&SHORTAGES) => false,
            Some(Check::Unreadable { since }) => instant() - *since >= UNREADABLE_FOR,
            check => {
                check.into_iter().for_each(|it| *it = Check::Unreadable { since: instant() });
                false
            }
        }
    }
}

fn outline(file: &File, size: u64) -> io::Result<Outline> {
    let (mut outliner, mut buffer) = (Outliner::default(), vec![0; CHUNK_BYTES.min(size as usize)]);
    for offset in (0..size).step_by(CHUNK_BYTES) {
        let chunk = &mut buffer[..CHUNK_BYTES.min((size - offset) as usize)];
        file.read_exact_at(chunk, offset)?;
        outliner.update(chunk);
    }
    Ok(outliner.finish())
}
