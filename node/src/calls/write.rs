//! Putting entries.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::Stream;
use tpucache_core::catalog::{Command, Outcome};
use tpucache_core::node::link::Patience;
use tpucache_core::uplink::{Answer, Ask};
use tpucache_core::{
    Entry, Error, Key, Locator, Notes, PROTOCOL, Programs, RequestId, Result, Uid, limits,
};
use tpucache_proto::v1::{PutHeader, PutResponse};

use super::read::resolve;
use super::receive::{Received, check_fits, receive};
use super::request::{Caller, reused_id};
use crate::evictor::Evictor;
use crate::health::Health;
use crate::inventory::Inventory;
use crate::replica::Replica;
use crate::seams::clock::now;
use crate::seams::random;
use crate::seams::threads::blocking;
use crate::store::{Hold, disk_error};
use crate::tasks::Tasks;
use crate::uplink::{Reply, Uplink};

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
    by: Caller,
}

impl Put {
    pub fn size(&self) -> u64 {
        self.sizes.parts().fold(0, |sum, &size| sum.saturating_add(size))
    }

    pub fn new(by: Caller, header: PutHeader) -> Result<Put> {
        Ok(Put {
            id: by.id(&header.request_id)?,
            sizes: header.sizes(),
            key: by.key(header.key)?,
            notes: header.notes,
            replaces: (header.replaces != 0).then_some(Uid(header.replaces)),
            wait: !header.no_wait,
            probe: header.probe,
            patience: Patience::new(header.impatient),
            by,
        })
    }
}

#[derive(Clone)]
pub struct Writes {
    pub(crate) replica: Arc<Replica>,
    pub(crate) uplink: Arc<Uplink>,
    pub(crate) inventory: Arc<Inventory>,
    pub(crate) evictor: Arc<Evictor>,
    pub(crate) health: Health,
    pub(crate) tasks: Tasks,
    /// This node's name.
    pub(crate) node: String,
}

impl Writes {
    pub async fn put(
        &self,
        put: Put,
        data: impl Stream<Item = Result<Bytes>> + Unpin,
    ) -> Result<PutResponse> {
        tokio::select! {
            biased;
            response = self.put_and_wait(put, data) => response,
            error = self.health.disk_hangs() => Err(error),
        }
    }

    async fn put_and_wait(
        &self,
        put: Put,
        data: impl Stream<Item = Result<Bytes>> + Unpin,
    ) -> Result<PutResponse> {
        put.sizes.check()?;
        put.sizes.parts().try_for_each(|&size| check_fits(self.inventory.store.capacity, size))?;
        limits::check_notes(&put.notes)?;
        self.uplink.require_leader(put.patience).await?;

        let (key, cores, wait) = (put.key.clone(), put.sizes.main.len() as u32, put.wait);
        let outcome = match self.foregone(&put).await? {
            Some(outcome) => {
                drop(data);
                outcome
            }
            None if put.probe => return Err(Locator::Key(key).not_found()),
            None if !self.evictor.has_share_for(key.team(), put.size()) => {
                return Err(Error::ResourceExhausted(format!(
                    "a value of {} bytes does not fit in team {}'s share of this node, which is full",
                    put.size(),
                    key.team()
                )));
            }
            None => {
                let received = receive(&self.evictor, put.sizes.clone(), data).await?;
                // A worker that hangs up now must not take the blobs from under the commit.
                let commit = self.tasks.spawn_to_the_end(self.clone().commit(put, received));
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
    async fn foregone(&self, put: &Put) -> Result<Option<Outcome>> {
        let rival = self.replica.read().entries().rivals(&put.key).next().cloned();
        match rival {
            None if !put.probe => return Ok(None),
            None => {}
            // The put must not lose to a copy that turns out damaged, or that fails to be synced.
            Some(rival) => {
                let inventory = self.inventory.clone();
                blocking(move || {
                    rival.blobs().for_each(|blob| drop(inventory.store.open_blob(blob.digest)));
                    drop(inventory.store.unsynced(rival.blobs().map(|blob| blob.digest)).sync());
                    inventory.report_changes();
                })
                .await;
            }
        }
        let winner =
            resolve(&self.uplink, &self.replica, Ask::Taken(put.key.clone()), put.patience).await?;
        let winner = winner.filter(|entry| Some(entry.uid) != put.replaces);
        // A retry whose first attempt was committed and then lost its node has to bring the bytes.
        Ok(winner
            .map(|entry| self.replica.read().answer(put.id).unwrap_or(Outcome::Taken(entry.uid))))
    }

    async fn commit(
        self,
        put: Put,
        Received { programs, mut holds, sync }: Received,
    ) -> Result<Outcome> {
        let uid = Uid::from_random(random::number());
        let entry = Arc::new(Entry {
            uid,
            key: put.key,
            programs,
            notes: put.notes.into(),
            created: now(),
            host: Some(put.by.host(&self.node).into()),
        });
        let command =
            Command::Put { entry: entry.clone(), replaces: put.replaces.into_iter().collect() };
        let outcome = async {
            let change = self.uplink.change(put.id, command, put.patience);
            let (outcome, index) = change.await.map_err(|it| self.with_reason(it, &entry))?;
            self.uplink.catch_up(index).await.map(|()| outcome)
        };
        // The blobs and the log go to the disk side by side. Should the power fail between the
        // two, the put was never acknowledged, and its entry is a miss like any other lost one.
        let outcome = outcome.await;
        let synced = sync.await;
        // Only an entry that was made may push others out, and an import only what is worth less.
        let created = outcome == Ok(Outcome::Created(uid));
        if let Some(Uid(old)) = put.replaces.filter(|_| created) {
            tracing::info!(
                key = entry.key.to_string(),
                old,
                by = put.by.to_string(),
                "replaced an entry"
            );
        }
        if created && !entry.is_imported() {
            holds.iter_mut().for_each(Hold::settle);
            self.evictor.tidy().await;
        }
        drop(holds);
        let inventory = self.inventory.clone();
        if !created || !inventory.is_swept() {
            blocking(move || {
                entry.blobs().for_each(|blob| inventory.remove_if_orphan(blob.digest));
                inventory.sweep();
            })
            .await;
        }
        self.inventory.report_changes();
        self.evictor.tidy().await;
        synced.map_err(disk_error).and(outcome)
    }

    /// The catalog's refusal of blocked bytes does not say why they are blocked.
    fn with_reason(&self, error: Error, entry: &Entry) -> Error {
        match (self.replica.read().blocks().get(entry.key.team().own(entry.content())), error) {
            (Some(block), Error::FailedPrecondition(_)) => {
                Error::FailedPrecondition(format!("these bytes are blocked: {}", block.reason))
            }
            (_, error) => error,
        }
    }

    async fn second_copy(&self, entry: &Entry) -> bool {
        let Ok(mut pending) =
            self.uplink.ask(random::request_id(), Ask::Durable(entry.uid), Patience::Normal)
        else {
            return false;
        };
        let allowed = COPY_WITHIN
            + PER_MEGABYTE.mul_f64(entry.size() as f64 / 1e6)
            + PER_BLOB * entry.blobs().count() as u32;
        let reply = tokio::time::timeout(allowed, pending.next()).await;
        matches!(reply, Ok(Ok(Reply { answer: Answer::Durable(true), .. })))
    }

    /// Ends the trial of a newer protocol, and returns the version that the cluster is committed to.
    pub async fn commit_upgrade(&self) -> Result<u32> {
        self.uplink.require_leader(Patience::Normal).await?;
        if let Some(leader) = self.uplink.leader().filter(|it| it.protocol < PROTOCOL) {
            return Err(leader.not_upgraded());
        }
        self.uplink
            .catch_up(self.uplink.query(Ask::CommitUpgrade, Patience::Normal).await?.index)
            .await?;
        Ok(self.replica.read().protocol())
    }
}
