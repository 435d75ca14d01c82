//! Expires the entries that no cluster on the bucket wants any more.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use tokio::time::Instant;
use tpucache_core::catalog::{Chore, Command};
use tpucache_core::interest::{Interest, grain};
use tpucache_core::{Key, Time, Uid};

use super::scan::read_unknown_records;
use super::writer::{Headway, Writer};
use crate::bucket::AT_ONCE;

const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
/// Another cluster's pin or interest may end early, so it is looked up again after this long.
const SPARED_FOR_AT_MOST: Duration = Duration::from_secs(86_400);
/// The catalog must still know that these expired when their records are deleted.
const BATCH: usize = 128;

pub(super) struct Expiry<'a> {
    writer: &'a Writer<'a>,
    /// Entries that another cluster keeps alive, each until when.
    spared: Mutex<HashMap<Uid, Instant>>,
}

impl<'a> Expiry<'a> {
    pub fn new(writer: &'a Writer<'a>) -> Expiry<'a> {
        Expiry { writer, spared: Mutex::default() }
    }

    pub async fn expire(&self) -> Result<Headway> {
        let mut overdue =
            self.writer.tenure.query(|leader, step| leader.overdue(step)).unwrap_or_default();
        {
            let (now, mut spared) = (Instant::now(), self.spared.lock());
            spared.retain(|_, until| *until > now);
            overdue.retain(|(_, uid)| !spared.contains_key(uid));
        }
        if overdue.is_empty() {
            return Ok(Headway::DoneUntil(Instant::now() + SHORTEST_PAUSE));
        }
        // An entry that only another cluster lists may share a blob with one of these.
        read_unknown_records(self.writer).await?;
        for batch in overdue.chunks(BATCH) {
            self.expire_unwanted(batch).await?;
        }
        let pause = grain(self.writer.interest.time_to_live).max(SHORTEST_PAUSE);
        Ok(Headway::DoneUntil(Instant::now() + pause))
    }

    async fn expire_unwanted(&self, overdue: &[(Time, Uid)]) -> Result<()> {
        let ours = &self.writer.interest;
        let now =
            self.writer.bucket.clock().await.context("cannot read the object store's time")?;
        let check = async |(used, uid): (Time, Uid)| {
            let key = self.writer.replica.read().entries().get(uid).map(|entry| entry.key.clone());
            let Some(key) = key else { return Ok(None) };
            let wanted_for = self.wanted_for(&key, ours, now).await?;
            if !wanted_for.is_zero() {
                let own_span = ours.time_to_live.unwrap_or(Duration::MAX);
                let span = wanted_for.min(own_span).min(SPARED_FOR_AT_MOST);
                self.spared.lock().insert(uid, Instant::now() + span);
            }
            anyhow::Ok(wanted_for.is_zero().then_some(((used, uid), key)))
        };
        let checked = stream::iter(overdue.to_vec()).map(check).buffer_unordered(AT_ONCE);
        let unwanted = checked.try_collect::<Vec<_>>().await?.into_iter().flatten();
        let (expired, keys): (Vec<_>, Vec<Key>) = unwanted.unzip();
        if expired.is_empty() {
            return Ok(());
        }
        self.writer.uplink.commit(Command::Expire(expired)).await?;
        let names =
            || keys.iter().flat_map(Key::names).map(|name| Chore::Record(name.into_owned()));
        self.writer.replica.wait_for(|it| names().all(|chore| !it.backlog().has(&chore))).await;
        Ok(())
    }

    /// How much longer other clusters want the entry. All times are the store's own.
    async fn wanted_for(&self, key: &Key, ours: &Interest, now: SystemTime) -> Result<Duration> {
        let name = key.shared_name();
        let found = self
            .writer
            .bucket
            .interests(&name, ours)
            .await
            .context("cannot read an entry's uses")?;
        let lasts = |(interest, at): &(Interest, SystemTime)| {
            interest.lasts(&ours.cluster, now.duration_since(*at).unwrap_or_default())
        };
        Ok(found.iter().map(lasts).max().unwrap_or_default())
    }
}
