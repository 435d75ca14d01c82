//! Compares programs by the sketches that are stored beside them, on whichever node.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tpucache_core::why::{self, Reason, Sketch};
use tpucache_core::{Error, Key, Result};
use tpucache_proto::sketch;

use crate::replica::Replica;
use crate::seams::threads::blocking;
use crate::transfers::Transfers;

/// A worker waits a second for its reasons.
const FETCH_WITHIN: Duration = Duration::from_millis(700);
const FETCH_FOR_A_DIFF_WITHIN: Duration = Duration::from_secs(8);

#[derive(Clone)]
pub struct Sketches {
    replica: Arc<Replica>,
    transfers: Arc<Transfers>,
    /// One comparison at a time, since two large sketches take tens of megabytes.
    turn: Arc<Semaphore>,
}

impl Sketches {
    pub fn new(replica: Arc<Replica>, transfers: Arc<Transfers>) -> Sketches {
        Sketches { replica, transfers, turn: Arc::new(Semaphore::new(1)) }
    }

    /// Makes the reasons precise, if both sketches are to be had. `now` is a packed one.
    pub async fn refine(&self, reasons: &mut Vec<Reason>, earlier: &Key, now: Bytes) {
        let Some(was) = self.packed(earlier, FETCH_WITHIN).await else { return };
        let mut refined = reasons.clone();
        let refine = move |was: &Sketch, now: &Sketch| {
            why::refine(&mut refined, was, now);
            refined
        };
        if let Some(refined) = self.compare([was, now], refine).await {
            *reasons = refined;
        }
    }

    pub async fn refine_stored(&self, reasons: &mut Vec<Reason>, [earlier, later]: &[Key; 2]) {
        if let Some(now) = self.packed(later, FETCH_WITHIN).await {
            self.refine(reasons, earlier, now).await;
        }
    }

    pub async fn diff(&self, [earlier, later]: &[Key; 2]) -> Result<Vec<String>> {
        let lacking = |key: &Key| Error::NotFound(format!("no sketch of {key} is in reach"));
        let packed =
            async |key| self.packed(key, FETCH_FOR_A_DIFF_WITHIN).await.ok_or_else(|| lacking(key));
        let both = [packed(earlier).await?, packed(later).await?];
        let lines = self.compare(both, why::diff).await.ok_or_else(|| lacking(later))?;
        Ok([format!("--- {earlier}"), format!("+++ {later}")].into_iter().chain(lines).collect())
    }

    async fn compare<T: Send + 'static>(
        &self,
        [was, now]: [Bytes; 2],
        compare: impl FnOnce(&Sketch, &Sketch) -> T + Send + 'static,
    ) -> Option<T> {
        let turn = self.turn.clone().acquire_owned().await;
        blocking(move || {
            let _turn = turn;
            Some(compare(&sketch::unpack(&was)?, &sketch::unpack(&now)?))
        })
        .await
    }

    async fn packed(&self, key: &Key, within: Duration) -> Option<Bytes> {
        let blob = self.replica.read().entries().named(key)?.entry.sketch();
        let blob = blob.filter(|blob| blob.size <= sketch::MOST_BYTES as u64)?;
        let file = timeout(within, self.transfers.fetch(blob)).await.ok()?.ok()??;
        blocking(move || file.read_all().ok()).await
    }
}
