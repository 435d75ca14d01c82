//! Carries a node through a time in which its log cannot be written, as on a full disk.
//!
//! Raft stops, and to the others the node is down. It goes on serving what it holds, fails all
//! else at once with the cause, and opens its log again as soon as the disk lets it.

use std::sync::Arc;
use std::time::Duration;

use tpucache_core::{Epoch, Error, Result};

use super::damage;
use super::epochs::Epochs;
use crate::evictor::Evictor;
use crate::seams::threads::blocking;
use crate::store::disk_error;

const RETRY: Duration = Duration::from_secs(1);
/// With less than this free, the log would only fail again.
const LEAST_FREE_BYTES: u64 = 1 << 20;

pub async fn outlast_log_outages(epochs: Arc<Epochs>, evictor: Arc<Evictor>) {
    loop {
        let consensus = epochs.raft.next().await;
        let Some(why) = consensus.over.run_until_cancelled(consensus.failure()).await else {
            continue;
        };
        {
            let _switch = epochs.switch().await;
            if consensus.over.is_cancelled() {
                continue;
            }
            tracing::warn!("serving only local hits, because the catalog's log has failed: {why}");
            epochs.raft.stop().await;
        }
        let mut failure =
            Some(Error::unavailable(format!("the node's disk failed its log: {why}")));
        while failure.is_some() {
            epochs.parts.health.set_log_failure(failure);
            tokio::time::sleep(RETRY).await;
            failure = reopen(&epochs, evictor.clone(), consensus.epoch).await.err();
        }
        epochs.parts.health.set_log_failure(None);
        tracing::info!("the catalog's log works again");
    }
}

async fn reopen(epochs: &Epochs, evictor: Arc<Evictor>, epoch: Epoch) -> Result<()> {
    let failed =
        |error: anyhow::Error| Error::unavailable(format!("the node's disk failed: {error:#}"));
    let (switch, dir) = (epochs.switch().await, epochs.dir.clone());
    // A node that has entered a newer epoch meanwhile has a new log.
    if epochs.profile.epoch().is_some_and(|ours| ours != epoch) {
        return Ok(());
    }
    let damage = blocking(move || {
        let room = evictor.reserve(0).map(drop);
        if evictor.inventory.store.disk_room().map_err(disk_error)?.free.bytes < LEAST_FREE_BYTES {
            room.map_err(disk_error)?;
        }
        damage::inspect(&dir, epoch).map_err(failed)
    });
    if let Some(damage) = damage.await? {
        let why = format!("the database is damaged ({damage}): start the node again");
        epochs.tasks.fail(why.clone());
        return Err(Error::Unavailable(why));
    }
    switch.start(epoch).await.map_err(failed)
}
