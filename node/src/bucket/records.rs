//! What the bucket says of an entry, each under the hash of a name of its key.
//!
//! `entries/` has its record, `uses/` the last use for each time to live, and `removed/` a mark
//! that tells a removal from a loss.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::SystemTime;

use futures::TryStreamExt;
use object_store::ObjectStoreExt;
use object_store::path::Path;
use serde::{Deserialize, Serialize};
use tpucache_core::catalog::Listing;
use tpucache_core::interest::Interest;
use tpucache_core::{ClusterId, Digest, Entry, Key, Time};

use super::objects::Bucket;
use crate::seams::disk::if_present;

pub const FOLDER: &str = "entries";
const USES: &str = "uses";
const REMOVED: &str = "removed";
const CLOCK: &str = "clock";

#[derive(Serialize, Deserialize)]
struct Record {
    entry: Arc<Entry>,
    used: Time,
    pinned: bool,
    /// That of its writer.
    #[serde(default)]
    interest: Option<Interest>,
}

pub fn path(name: &Key) -> Path {
    place(FOLDER, name).into()
}

/// A key is a user's text, and is never a path.
fn place(folder: &str, name: &Key) -> String {
    format!("{folder}/{}", Digest::in_team(name.team(), name.to_string().as_bytes()))
}

impl Bucket {
    /// No record has this name, so this only shows whether the bucket answers.
    pub async fn probe(&self) -> io::Result<()> {
        self.record(&Path::from_iter([FOLDER, "probe"])).await?;
        self.has_answered.store(true, Ordering::Relaxed);
        Ok(())
    }

    /// A record that lies under another key's name is passed over.
    pub async fn record(&self, at: &Path) -> io::Result<Option<Listing>> {
        let listing: Option<Listing> = if_present(self.read(at).await)?.flatten();
        Ok(listing.filter(|Listing { entry, .. }| {
            entry.key.names().any(|name| path(&name) == *at)
                && entry.programs.map(|blob| blob.size).check().is_ok()
        }))
    }

    pub async fn write_record(
        &self,
        name: &Key,
        Listing { entry, used, pinned, .. }: &Listing,
        interest: Interest,
    ) -> io::Result<()> {
        let record =
            Record { entry: entry.clone(), used: *used, pinned: *pinned, interest: Some(interest) };
        self.write(&path(name), &record).await
    }

    pub async fn delete_record(&self, name: &Key) -> io::Result<()> {
        self.delete(&path(name)).await?;
        let mut uses = self.list(&place(USES, name));
        while let Some(used) = uses.try_next().await? {
            self.delete(&used.location).await?;
        }
        Ok(())
    }

    pub async fn set_removed(&self, name: &Key, removed: bool) -> io::Result<()> {
        let mark = place(REMOVED, name).into();
        if removed { self.write(&mark, &()).await } else { self.delete(&mark).await }
    }

    pub async fn was_removed(&self, name: &Key) -> io::Result<bool> {
        self.has(&place(REMOVED, name).into()).await
    }

    /// Clusters with one time to live share an object, so that their number does not matter.
    pub async fn mark_use(&self, name: &Key, interest: &Interest) -> io::Result<()> {
        let milliseconds = interest.time_to_live.map_or(0, |span| span.as_millis());
        self.write(&format!("{}/{milliseconds}", place(USES, name)).into(), interest).await
    }

    /// Who has written or used the entry, and when. A pin is an interest that never ends.
    pub async fn interests(
        &self,
        name: &Key,
        ours: &Interest,
    ) -> io::Result<Vec<(Interest, SystemTime)>> {
        let somebodys = |time_to_live| Interest { cluster: ClusterId(String::new()), time_to_live };
        let record = if_present(self.read_dated::<Record>(&path(name)).await)?.flatten();
        let mut found = Vec::from_iter(record.map(|(record, at)| match record.interest {
            _ if record.pinned => (somebodys(None), at),
            interest => (interest.unwrap_or(somebodys(ours.time_to_live)), at),
        }));
        let mut uses = self.list(&place(USES, name));
        while let Some(used) = uses.try_next().await? {
            found.extend(if_present(self.read_dated(&used.location).await)?.flatten());
        }
        Ok(found)
    }

    /// The time by the store's own clock, which it tells only of what has been written.
    pub async fn clock(&self) -> io::Result<SystemTime> {
        self.write(&CLOCK.into(), &()).await?;
        Ok(self.request(self.store.head(&CLOCK.into())).await?.last_modified.into())
    }
}
