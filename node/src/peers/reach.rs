//! Keeps a node that can dial out, but cannot be dialled, from leading or standing for election.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use parking_lot::Mutex;
use tpucache_core::Member;
use tpucache_core::node::health::Unreachable;

use super::handshake::{Peers, Purpose};
use crate::uplink::Uplink;

/// An ordinary election is over by then.
const TRY_AFTER: Duration = Duration::from_secs(1);

pub struct Reach {
    peers: Arc<Peers>,
    uplink: Arc<Uplink>,
    unreachable: Mutex<Unreachable>,
}

impl Reach {
    pub fn new(peers: Arc<Peers>, uplink: Arc<Uplink>) -> Reach {
        Reach { peers, uplink, unreachable: Mutex::default() }
    }

    /// Fails if the caller has been shut out, and still cannot be dialled.
    pub async fn check(&self, caller: &Member) -> Result<()> {
        if self.unreachable.lock().contains(caller.id) {
            self.peers.dial(caller, Purpose::Greet).await?;
            self.unreachable.lock().answered(caller.id);
        }
        Ok(())
    }

    /// Returns once the caller is shut out. While this node has a leader, it doubts nobody.
    pub async fn lost(&self, caller: &Member) -> anyhow::Error {
        let mut failures = 0;
        while !self.unreachable.lock().failed(caller.id, failures) {
            self.uplink.leaderless().await;
            if failures == 0 && self.uplink.wait_for_leader(TRY_AFTER).await {
                continue;
            }
            let answers = self.peers.dial(caller, Purpose::Greet).await.is_ok();
            failures = if answers { 0 } else { failures + 1 };
        }
        tracing::warn!(caller.name, caller.address, "ignoring a node that cannot be dialled");
        anyhow!("the caller cannot be dialled")
    }
}
