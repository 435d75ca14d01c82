//! `fingerprints/`: segments of new rows, named so that they sort by age, and merged now and then.

use std::ops::Bound;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use object_store::ObjectMeta;
use object_store::path::Path;
use tpucache_core::catalog::{BucketCommand, Chore, FingerprintRow};

use super::AT_ONCE;
use super::clerk::{Clerk, Headway};
use crate::node::now;

const FOLDER: &str = "fingerprints";
/// Rows in a new segment, and in one change to the catalog.
const ROWS: usize = 1024;
/// So that a burst of registrations makes few segments.
const GATHER_FOR: Duration = Duration::from_millis(200);
/// Once there are this many small segments, they are merged.
const MERGED: usize = 64;
const SMALL_BYTES: u64 = 256 << 10;

impl Clerk<'_> {
    pub(super) async fn follow_fingerprints(&self) -> Result<Headway> {
        let first = {
            let catalog = self.node.replica.read();
            let mut chores = catalog.backlog().starting(Bound::Unbounded);
            let first = chores.find(|(chore, _)| !matches!(chore, Chore::Survey(_)));
            first.map(|(chore, serial)| (chore.clone(), serial))
        };
        match first {
            Some(load @ (Chore::Load, _)) => {
                self.load().await.context("cannot read the fingerprints")?;
                self.finish(vec![load]).await?;
            }
            Some((Chore::FingerprintKey(_) | Chore::FingerprintPair(_), _)) => {
                tokio::time::sleep(GATHER_FOR).await;
                self.save().await.context("cannot write fingerprints")?;
            }
            _ => return Ok(Headway::NothingToDo),
        }
        Ok(Headway::Made)
    }

    /// A segment that is gone has been merged into another, so that fails, and all is read again.
    async fn load(&self) -> Result<()> {
        let read = |segment: ObjectMeta| async move { self.segment(&segment.location).await };
        let mut segments = stream::iter(self.segments().await?).map(read).buffered(AT_ONCE / 4);
        while let Some(rows) = segments.try_next().await? {
            for rows in rows.unwrap_or_default().chunks(ROWS) {
                self.commit(BucketCommand::Load(rows.to_vec())).await?;
            }
        }
        Ok(())
    }

    async fn save(&self) -> Result<()> {
        let (chores, rows): (Vec<_>, Vec<_>) = {
            let catalog = self.node.replica.read();
            let due = catalog.backlog().starting(Bound::Included(&Chore::FingerprintKey(0)));
            due.map_while(|(chore, serial)| {
                Some(((chore.clone(), serial), catalog.fingerprints().row(chore)?))
            })
            .take(ROWS)
            .unzip()
        };
        let name = format!("{FOLDER}/{:015}-{:016x}", now().0, rand::random::<u64>());
        self.bucket.write(&name.into(), &rows).await?;
        self.finish(chores).await?;
        if self.written.fetch_add(1, Ordering::Relaxed).is_multiple_of(MERGED / 2) {
            self.merge().await?;
        }
        Ok(())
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
        self.bucket.write(oldest, &rows).await?;
        for path in others {
            self.bucket.delete(path).await?;
        }
        Ok(())
    }

    /// Oldest first.
    async fn segments(&self) -> Result<Vec<ObjectMeta>> {
        let mut segments: Vec<ObjectMeta> = self.bucket.list(FOLDER).try_collect().await?;
        segments.sort_by(|a, b| a.location.cmp(&b.location));
        Ok(segments)
    }

    async fn segment(&self, path: &Path) -> Result<Option<Vec<FingerprintRow>>> {
        Ok(self.bucket.read(path).await?)
    }
}
