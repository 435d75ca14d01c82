//! `fingerprints/`: segments of new rows, named so that they sort by age, and merged now and then.

use std::collections::{BTreeSet, HashSet};
use std::ops::Bound;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::future::try_join;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use object_store::ObjectMeta;
use object_store::path::Path;
use parking_lot::Mutex;
use tpucache_core::catalog::{BucketCommand, Chore, FingerprintRow};
use tpucache_core::{Scope, Team};

use super::writer::{Headway, Writer};
use crate::bucket::AT_ONCE;
use crate::seams::clock::now;
use crate::seams::disk::if_present;
use crate::seams::random;
use crate::seams::threads::blocking;

const FOLDER: &str = "fingerprints";
/// Rows in a new segment, and in one change to the catalog.
const ROWS: usize = 1024;
/// So that a burst of registrations makes few segments.
const GATHER_FOR: Duration = Duration::from_millis(200);
/// Once there are this many small segments, they are merged.
const MERGED: usize = 64;
const SMALL_BYTES: u64 = 256 << 10;

pub(super) struct Fingerprints<'a> {
    writer: &'a Writer<'a>,
    /// Segments that have been written in this tenure.
    written: AtomicUsize,
    /// Segments that together have all the saved rows. Absent until they have been read.
    segments: Mutex<Option<HashSet<Path>>>,
}

impl<'a> Fingerprints<'a> {
    pub fn new(writer: &'a Writer<'a>) -> Fingerprints<'a> {
        Fingerprints { writer, written: AtomicUsize::new(0), segments: Mutex::default() }
    }

    pub async fn follow(&self) -> Result<Headway> {
        let first = {
            let catalog = self.writer.replica.read();
            let mut chores = catalog.backlog().starting(Bound::Unbounded);
            let first = chores.find(|(chore, _)| !matches!(chore, Chore::Audit | Chore::Scan(_)));
            first.map(|(chore, serial)| (chore.clone(), serial))
        };
        match first {
            Some(chore @ (Chore::Load, _)) => {
                let load = self.load().map(|it| it.context("cannot read the fingerprints"));
                try_join(load, super::blocks::read_once(self.writer)).await?;
                self.writer.finish(vec![chore]).await?;
            }
            Some((Chore::FingerprintKey(_) | Chore::FingerprintPair(_), _))
                if !self.writer.bucket.is_read_only =>
            {
                tokio::time::sleep(GATHER_FOR).await;
                self.save().await.context("cannot write fingerprints")?;
            }
            _ => return Ok(Headway::NothingToDo),
        }
        Ok(Headway::Made)
    }

    /// A segment that is gone has been merged into another, so that fails, and all is read again.
    async fn load(&self) -> Result<()> {
        let read = |ObjectMeta { location, .. }| async move {
            if_present(self.writer.bucket.read::<Vec<FingerprintRow>>(&location).await)
                .map(|rows| rows.ok_or(location))
        };
        let mut segments = stream::iter(self.segments().await?).map(read).buffered(AT_ONCE / 4);
        let mut not_found = HashSet::new();
        while let Some(found) = segments.try_next().await? {
            let rows = found.map_err(|path| not_found.insert(path)).unwrap_or_default();
            for rows in rows.unwrap_or_default().chunks(ROWS) {
                self.writer.commit(BucketCommand::Load(rows.to_vec())).await?;
            }
        }
        // What is still listed was never a segment, but something like a folder's marker.
        let are_strays = not_found.is_empty() || not_found.is_subset(&self.segment_paths().await?);
        ensure!(are_strays, "they are being merged");
        Ok(())
    }

    async fn save(&self) -> Result<()> {
        let (chores, rows): (Vec<_>, Vec<_>) = {
            let catalog = self.writer.replica.read();
            let first = Chore::FingerprintKey(Team::DEFAULT.own(0));
            let due = catalog.backlog().starting(Bound::Included(&first));
            due.map_while(|(chore, serial)| {
                Some(((chore.clone(), serial), catalog.fingerprints().row(chore)?))
            })
            .take(ROWS)
            .unzip()
        };
        let name = format!("{FOLDER}/{:015}-{:016x}", now().0, random::number());
        self.writer.bucket.write(&name.as_str().into(), &rows).await?;
        self.segments.lock().iter_mut().for_each(|known| _ = known.insert(name.as_str().into()));
        self.writer.finish(chores).await?;
        if self.written.fetch_add(1, Ordering::Relaxed).is_multiple_of(MERGED / 2) {
            self.merge().await?;
        }
        Ok(())
    }

    /// The segments are read once in a tenure, and again whenever one has gone.
    pub async fn audit(&self) -> Result<()> {
        let known = self.segments.lock().clone();
        if let Some(known) = known.as_ref()
            && (known.is_empty() || known.is_subset(&self.segment_paths().await?))
        {
            return Ok(());
        }
        *self.segments.lock() = Some(HashSet::new());
        let found = self.report_missing_rows().await;
        let mut known = self.segments.lock();
        *known = known.take().zip(found.as_ref().ok()).map(|(new, found)| &new | found);
        found.map(drop)
    }

    /// Returns the segments that it has read.
    async fn report_missing_rows(&self) -> Result<HashSet<Path>> {
        let replica = self.writer.replica.clone();
        let mut unseen: BTreeSet<Chore> = blocking(move || {
            let catalog = replica.read();
            let chores = catalog.fingerprints().rows(Scope::All).map(|row| row.chore());
            chores.filter(|chore| !catalog.backlog().has(chore)).collect()
        })
        .await;
        let paths = if unseen.is_empty() { HashSet::new() } else { self.segment_paths().await? };
        for path in &paths {
            self.segment(path)
                .await?
                .iter()
                .flatten()
                .for_each(|row| _ = unseen.remove(&row.chore()));
        }
        for missing in Vec::from_iter(unseen).chunks(ROWS) {
            self.writer.commit(BucketCommand::MissingRows(missing.to_vec())).await?;
        }
        Ok(paths)
    }

    async fn segment_paths(&self) -> Result<HashSet<Path>> {
        Ok(self.segments().await?.into_iter().map(|segment| segment.location).collect())
    }

    /// The rows go under the oldest name, and only then do the other segments go.
    async fn merge(&self) -> Result<()> {
        let small = self.segments().await?.into_iter().filter(|segment| segment.size < SMALL_BYTES);
        let small: Vec<Path> = small.map(|segment| segment.location).take(MERGED).collect();
        if small.len() < MERGED {
            return Ok(());
        }
        let (mut rows, mut merged) = (Vec::new(), Vec::new());
        for path in &small {
            if let Some(segment) = self.segment(path).await? {
                rows.extend(segment);
                merged.push(path);
            }
        }
        let Some((oldest, others)) = merged.split_first() else { return Ok(()) };
        self.writer.bucket.write(oldest, &rows).await?;
        for path in others {
            self.writer.bucket.delete(path).await?;
        }
        Ok(())
    }

    /// Oldest first.
    async fn segments(&self) -> Result<Vec<ObjectMeta>> {
        let mut segments: Vec<ObjectMeta> = self.writer.bucket.list(FOLDER).try_collect().await?;
        segments.sort_by(|a, b| a.location.cmp(&b.location));
        Ok(segments)
    }

    async fn segment(&self, path: &Path) -> Result<Option<Vec<FingerprintRow>>> {
        Ok(if_present(self.writer.bucket.read(path).await)?.flatten())
    }
}
