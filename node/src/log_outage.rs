//! Carries a node through a time in which its log cannot be written, as on a full disk.
//!
//! Raft stops, and to the others the node is down. It goes on serving what it holds, fails all
//! else at once with the cause, and opens its log again as soon as the disk lets it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tpucache_core::{Epoch, Error};

use crate::node::{Node, blocking, until};
use crate::store::disk_error;
use crate::{cluster, damage};

const RETRY: Duration = Duration::from_secs(1);
/// With less than this free, the log would only fail again.
const LEAST_FREE_BYTES: u64 = 1 << 20;

pub async fn outlast(node: Arc<Node>) {
    loop {
        let consensus = until(&node.cluster.consensus, Option::clone).await;
        let Some(why) = consensus.over.run_until_cancelled(consensus.failure()).await else {
            until(&node.cluster.consensus, |current| {
                current
                    .as_ref()
                    .is_none_or(|current| !Arc::ptr_eq(current, &consensus))
                    .then_some(())
            })
            .await;
            continue;
        };
        {
            let _alone = node.cluster.switching.lock().await;
            if consensus.over.is_cancelled() {
                continue;
            }
            tracing::warn!("serving only local hits, because the catalog's log has failed: {why}");
            *node.cluster.stalled.lock() = Some(consensus.clone());
            node.cluster.consensus.send_replace(None);
            consensus.stop().await;
        }
        let mut cause = Error::unavailable(format!("the node's disk failed its log: {why}"));
        loop {
            node.uplink.hinder(Some(cause));
            tokio::time::sleep(RETRY).await;
            match reopen(&node, consensus.epoch).await {
                Ok(()) => break,
                Err(error) => cause = error,
            }
        }
        *node.cluster.stalled.lock() = None;
        node.uplink.hinder(None);
        tracing::info!("the catalog's log works again");
    }
}

async fn reopen(node: &Arc<Node>, epoch: Epoch) -> Result<(), Error> {
    let failed =
        |error: anyhow::Error| Error::unavailable(format!("the node's disk failed: {error:#}"));
    let _alone = node.cluster.switching.lock().await;
    // A node that has entered a newer epoch meanwhile has a new log.
    if node.cluster.belonging().is_some_and(|(_, ours)| ours != epoch) {
        return Ok(());
    }
    let inspector = node.clone();
    let damage = blocking(move || {
        let room = inspector.make_room(0);
        if inspector.store.disk().map_err(disk_error)?.free < LEAST_FREE_BYTES {
            room.map_err(disk_error)?;
        }
        damage::inspect(&inspector.dir, epoch).map_err(failed)
    });
    if let Some(damage) = damage.await? {
        let why = format!("the database is damaged ({damage}): start the node again");
        node.fail(why.clone());
        return Err(Error::Unavailable(why));
    }
    cluster::start(node, epoch).await.map_err(failed)
}
