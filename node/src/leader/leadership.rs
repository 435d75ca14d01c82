//! Begins a tenure whenever Raft has elected this node, and runs it until it ends.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join;
use openraft::ServerState;
use openraft::async_runtime::WatchReceiver;
use parking_lot::Mutex;
use tpucache_core::catalog::{BucketCommand, Change, Command};
use tpucache_core::interest::Interest;
use tpucache_core::leader::Succession;
use tpucache_core::sharing::Wishes;

use super::bucket::{self, Writer};
use super::tenure::{Clock, Office, Tenure};
use super::{absentees, voters};
use crate::bucket::Bucket;
use crate::health::Health;
use crate::peers::Peers;
use crate::raft::{Consensus, CurrentRaft};
use crate::replica::Replica;
use crate::transfers::Transfers;
use crate::uplink::Uplink;

const RETRY: Duration = Duration::from_millis(20);

#[derive(Clone)]
pub struct Leadership {
    pub office: Office,
    pub raft: Arc<CurrentRaft>,
    pub replica: Arc<Replica>,
    pub uplink: Arc<Uplink>,
    pub peers: Arc<Peers>,
    pub health: Health,
    pub bucket: Option<Arc<Bucket>>,
    pub transfers: Arc<Transfers>,
    pub forget_after: Duration,
    pub time_to_live: Option<Duration>,
    /// Whether a new bucket's records are read only as they are asked for.
    pub reads_on_demand: bool,
    /// The teams of this node's teams file.
    pub wishes: Arc<Mutex<Wishes>>,
}

impl Leadership {
    pub async fn run(self) {
        loop {
            let consensus = self.raft.next().await;
            consensus.over.run_until_cancelled(self.lead_when_elected(&consensus)).await;
            consensus.over.cancelled().await;
        }
    }

    /// Holds one tenure after another for as long as Raft lets it. Returns if Raft stops.
    async fn lead_when_elected(&self, consensus: &Arc<Consensus>) {
        let (mut server, me) = (consensus.raft.server_metrics(), self.peers.profile.me.id);
        loop {
            let (leads, [votes, voted]) = {
                let server = server.borrow_and_update();
                let memberships = [&server.membership_config, &server.committed_membership_config];
                (
                    server.state == ServerState::Leader,
                    memberships.map(|it| it.voter_ids().any(|id| id == me)),
                )
            };
            // Raft's clock ticks a dozen times a second, and a mirror has no election to time.
            consensus.raft.runtime_config().tick(votes || voted);
            if leads && votes {
                self.health.disk_works().await;
                self.hold_tenure(consensus).await;
                tokio::time::sleep(RETRY).await;
            } else if server.changed().await.is_err() {
                return;
            }
        }
    }

    async fn hold_tenure(&self, consensus: &Arc<Consensus>) {
        // Once this is applied, so is all that any earlier leader or tenure will ever commit.
        let clock = Clock::start();
        let opening = Change::opening(clock.now(), self.uplink.cluster_age(true));
        let Ok(opening) = consensus.raft.client_write(opening).await else { return };
        self.replica.reach(opening.log_id.index).await;
        if !self.attach_bucket(consensus, &clock).await {
            return;
        }
        let (profile, term) = (&self.peers.profile, opening.log_id.leader_id.term);
        let succession = Succession {
            me: profile.me.id,
            predecessor: self.uplink.last_leader(),
            contacts: profile.contacts.borrow().clone(),
            voters: consensus.voters(),
            forget_after: self.forget_after,
            time_to_live: self.time_to_live,
        };
        let (tenure, proposals, lookups) =
            Tenure::begin(succession, consensus, &self.replica, term, clock);
        let follow_catalog = async {
            let Some((bucket, cluster)) = self.bucket.as_ref().zip(profile.identity().cluster)
            else {
                return std::future::pending().await;
            };
            let interest = Interest { cluster, time_to_live: self.time_to_live };
            let writer = Writer::new(bucket, &tenure, &self.replica, &self.uplink, interest);
            Box::pin(bucket::keep_in_step(&writer, &self.transfers, lookups)).await
        };
        let call_absentees = join(
            absentees::announce(&self.peers, &tenure),
            absentees::keep_greeting(&self.peers, &tenure),
        );
        tracing::info!(term, "leading");
        let successor = {
            let _in_office = self.office.take(&tenure);
            // The tenure's own, slower clock sends the heartbeats.
            consensus.raft.runtime_config().tick(false);
            tokio::select! {
                why = tenure.keep_time(&self.wishes) => Err(why),
                _ = self.health.disk_hangs() => Err("its disk hangs"),
                why = tenure.propose(proposals) => Err(why),
                ((), never) = call_absentees => match never {},
                never = follow_catalog => match never {},
                successor = voters::keep_voters(&tenure) => Ok(successor),
            }
        };
        consensus.raft.runtime_config().tick(true);
        match successor {
            Ok(successor) => voters::hand_over(consensus, successor).await,
            Err(why) => tracing::info!("no longer leading: {why}"),
        }
    }

    /// The cluster's bucket is its leader's, if that has one. This comes before any ask is heard,
    /// so that no fingerprint is taken before the bucket's have been read.
    async fn attach_bucket(&self, consensus: &Consensus, clock: &Clock) -> bool {
        let Some(url) = self.bucket.as_deref().map(Bucket::url) else { return true };
        let mut commands = Vec::new();
        {
            let catalog = self.replica.read();
            if catalog.backlog().url() != Some(url) {
                tracing::info!(url, "changing the cluster's object store");
                commands.push(BucketCommand::Attach(Some(url.into())));
                let puts_off = self.reads_on_demand && catalog.rules().bucket_upkeep;
                commands.extend(puts_off.then_some(BucketCommand::PutOffScan));
            } else if catalog.backlog().is_unread() && !self.reads_on_demand {
                commands.push(BucketCommand::Scan);
            }
        }
        for command in commands {
            let change = Change::new(None, clock.now(), Command::Bucket(command));
            if consensus.raft.client_write(change).await.is_err() {
                return false;
            }
        }
        true
    }
}
