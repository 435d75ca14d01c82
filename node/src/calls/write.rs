//! Putting, removing and pinning entries.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::Stream;
use tpucache_core::catalog::{Command, Outcome};
use tpucache_core::uplink::{Answer, Ask};
use tpucache_core::{Entry, Error, Key, Locator, Notes, Programs, RequestId, Result, Uid, limits};
use tpucache_proto::v1::{PutHeader, PutResponse};

use super::receive::{Received, check_fits, receive};
use super::{id, key, reused_id};
use crate::node::{Node, blocking, new_request_id, now};
use crate::store::disk_error;
use crate::uplink::{Patience, Reply};

/// A second copy is waited for this long, and longer for each megabyte and for each blob.
const COPY_WITHIN: Duration = Duration::from_secs(20);
const PER_MEGABYTE: Duration = Duration::from_secs(1);
const PER_BLOB: Duration = Duration::from_millis(20);

pub struct Put {
    id: RequestId,
    key: Key,
    sizes: Programs<u64>,
    notes: Notes,
    replaces: Option<Uid>,
    /// Whether to wait for the second copy.
    wait: bool,
    /// Only find out whether the key is taken.
    probe: bool,
    patience: Patience,
}

impl TryFrom<PutHeader> for Put {
    type Error = Error;

    fn try_from(header: PutHeader) -> Result<Put> {
        Ok(Put {
            id: id(&header.request_id)?,
            sizes: header.sizes(),
            key: key(header.key)?,
            notes: header.notes,
            replaces: (header.replaces != 0).then_some(Uid(header.replaces)),
            wait: !header.no_wait,
            probe: header.probe,
            patience: Patience::new(header.impatient),
        })
    }
}

impl Node {
    pub async fn put(
        self: &Arc<Self>,
        put: Put,
        data: impl Stream<Item = Result<Bytes>> + Unpin,
    ) -> Result<PutResponse> {
        put.sizes.check()?;
        put.sizes.parts().try_for_each(|&size| check_fits(self, size))?;
        limits::check_notes(&put.notes)?;
        self.uplink.require_leader(put.patience).await?;

        let (key, cores, wait) = (put.key.clone(), put.sizes.main.len() as u32, put.wait);
        let outcome = match self.foregone(&put).await? {
            Some(outcome) => {
                drop(data);
                outcome
            }
            None if put.probe => return Err(Locator::Key(key).not_found()),
            None => {
                let received = receive(self, put.sizes.clone(), data).await?;
                // A worker that hangs up now must not take the blobs from under the commit.
                let commit = self.tasks.spawn(self.clone().commit(put, received));
                commit.await.map_err(|_| Error::unavailable("the node is stopping"))??
            }
        };
        let (uid, created) = match outcome {
            Outcome::Created(uid) => (uid, true),
            Outcome::Taken(uid) => (uid, false),
            _ => return Err(reused_id()),
        };
        let entry = self.replica.read().entries().get(uid).cloned();
        let (key, cores) =
            entry.as_ref().map_or((&key, cores), |entry| (&entry.key, entry.cores()));
        let durable = match &entry {
            Some(entry) if wait => self.second_copy(entry).await,
            _ => false,
        };
        Ok(PutResponse {
            uid: uid.0,
            proto_keys: (0..cores).map(|core| key.proto_key(core)).collect(),
            created,
            durable,
        })
    }

    /// The outcome of a put whose key is taken, which spares its upload.
    async fn foregone(self: &Arc<Self>, put: &Put) -> Result<Option<Outcome>> {
        let rival = self.replica.read().entries().rivals(&put.key).next().cloned();
        match rival {
            None if !put.probe => return Ok(None),
            None => {}
            // The put must not lose to a copy that turns out damaged, or that fails to be synced.
            Some(rival) => {
                let node = self.clone();
                blocking(move || {
                    rival.blobs().for_each(|blob| drop(node.store.open_blob(blob.digest)));
                    drop(node.store.unsynced(rival.blobs().map(|blob| blob.digest)).sync());
                    node.report_holdings();
                })
                .await;
            }
        }
        let winner = self.resolve(Ask::Taken(put.key.clone()), put.patience).await?;
        let winner = winner.filter(|entry| Some(entry.uid) != put.replaces);
        // A retry whose first attempt was committed and then lost its node has to bring the bytes.
        Ok(winner
            .map(|entry| self.replica.read().answer(put.id).unwrap_or(Outcome::Taken(entry.uid))))
    }

    async fn commit(
        self: Arc<Self>,
        put: Put,
        Received { programs, holds, sync }: Received,
    ) -> Result<Outcome> {
        let uid = Uid::from_random(rand::random());
        let entry = Arc::new(Entry {
            uid,
            key: put.key,
            programs,
            notes: put.notes.into(),
            created: now(),
        });
        let command =
            Command::Put { entry: entry.clone(), replaces: put.replaces.into_iter().collect() };
        let outcome = async {
            let (outcome, index) = self.change(put.id, command, put.patience).await?;
            self.catch_up(index).await.map(|()| outcome)
        };
        // The blobs and the log go to the disk side by side. Should the power fail between the
        // two, the put was never acknowledged, and its entry is a miss like any other lost one.
        let outcome = outcome.await;
        let synced = sync.await.unwrap_or_else(|error| Err(error.into()));
        // Only an entry that was made may push others out.
        let created = outcome == Ok(Outcome::Created(uid));
        if created && self.is_tidy() {
            drop(holds);
            self.report_holdings();
        } else {
            blocking(move || {
                if created {
                    self.tidy();
                }
                drop(holds);
                entry.blobs().for_each(|blob| self.remove_if_orphan(blob.digest));
                self.tidy();
            })
            .await;
        }
        synced.map_err(disk_error).and(outcome)
    }

    async fn second_copy(&self, entry: &Entry) -> bool {
        let Ok(mut pending) =
            self.uplink.ask(new_request_id(), Ask::Durable(entry.uid), Patience::Normal)
        else {
            return false;
        };
        let allowed = COPY_WITHIN
            + PER_MEGABYTE.mul_f64(entry.size() as f64 / 1e6)
            + PER_BLOB * entry.blobs().count() as u32;
        let reply = tokio::time::timeout(allowed, pending.next()).await;
        matches!(reply, Ok(Ok(Reply { answer: Answer::Durable(true), .. })))
    }

    /// Runs a removal, and returns how many entries went. This node serves none of them again.
    pub async fn remove(
        self: &Arc<Self>,
        id: RequestId,
        command: Command,
        patience: Patience,
    ) -> Result<u64> {
        if let Command::Remove(key) = &command {
            self.recall(key, patience).await?;
        }
        let (Outcome::Removed(count), index) = self.change(id, command, patience).await? else {
            return Err(reused_id());
        };
        self.catch_up(index).await?;
        let node = self.clone();
        blocking(move || node.tidy()).await;
        Ok(count)
    }

    /// Returns whether the key has an entry.
    pub async fn pin(&self, id: RequestId, key: Key, pinned: bool) -> Result<bool> {
        self.recall(&key, Patience::Normal).await?;
        let command = Command::Pin { key, pinned };
        let (Outcome::Pinned(found), index) = self.change(id, command, Patience::Normal).await?
        else {
            return Err(reused_id());
        };
        self.catch_up(index).await.map(|()| found)
    }

    /// Brings the key's entry into the catalog, if only the bucket has it.
    async fn recall(&self, key: &Key, patience: Patience) -> Result<()> {
        if self.bucket.is_some() {
            self.query(Ask::Resolve(Locator::Key(key.clone())), patience).await?;
        }
        Ok(())
    }
}
