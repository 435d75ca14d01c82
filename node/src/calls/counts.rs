//! Keeps the counts of hits from being lost with a node.

use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;
use tpucache_core::catalog::Command;
use tpucache_core::leader::{Leader, TICK};
use tpucache_core::node::link::Patience;
use tpucache_core::uplink::Ask;

use crate::data_dir::DataDir;
use crate::leader::Office;
use crate::seams::clock::beat;
use crate::seams::random;
use crate::seams::threads::blocking;
use crate::uplink::Uplink;
use crate::usage::Usage;

const FILE: &str = "lookups.json";
const COMMIT_WITHIN: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct HitCounts {
    pub usage: Arc<Usage>,
    pub uplink: Arc<Uplink>,
    pub office: Office,
}

impl HitCounts {
    /// For a node that is about to stop: its hits go to the leader, and to the log if it leads or if
    /// they change what its copies are worth.
    pub async fn hand_over(&self) {
        let handed_over = async {
            if self.propose().await || self.usage.lookups().hits > 0 {
                // The log keeps its order, so the hits are committed once this is.
                drop(
                    self.uplink
                        .change(random::request_id(), Command::HEARTBEAT, Patience::NONE)
                        .await,
                );
            }
        };
        drop(tokio::time::timeout(COMMIT_WITHIN, handed_over).await);
    }

    /// For a transient node: takes up the last one's counts, and returns the task that saves its own.
    pub fn keep_saved(
        self,
        dir: &DataDir,
        stopped: CancellationToken,
    ) -> impl Future<Output = ()> + use<> {
        let (file, earlier) = dir.open_hint(FILE);
        self.usage.count_on_from(earlier.unwrap_or_default());
        let (file, mut saved, mut tick) = (Arc::new(file), self.usage.lookups(), beat(TICK));
        async move {
            loop {
                let running = stopped.run_until_cancelled(tick.tick()).await.is_some();
                let (lookups, file) = (self.usage.lookups(), file.clone());
                if std::mem::replace(&mut saved, lookups) != lookups {
                    blocking(move || file.write(&lookups)).await;
                }
                if !running {
                    return;
                }
                stopped.run_until_cancelled(self.propose()).await;
            }
        }
    }

    /// Returns whether this node leads.
    async fn propose(&self) -> bool {
        if !self.uplink.has_leader() {
            return false;
        }
        self.usage.report(&self.uplink);
        // A round trip, after which the leader has the report.
        self.uplink.consult(Ask::Sync).await;
        self.office.tenure().map(|tenure| tenure.step(Leader::record_hits)).is_some()
    }
}
