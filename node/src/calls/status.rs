//! The cluster as this node can describe it, with a leader or without.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures::future::join_all;
use tpucache_core::access::Grant;
use tpucache_core::catalog::Catalog;
use tpucache_core::contacts::Contact;
use tpucache_core::history::Span;
use tpucache_core::uplink::{Answer, Ask, Lookups, NodeReport, Overview, TeamLookups};
use tpucache_core::{NodeId, Scope};
use tpucache_proto::v1::{NodeStatus, ObjectStoreStatus, Role, StatusResponse, TeamStatus};

use crate::evictor::Evictor;
use crate::health::Health;
use crate::inventory::Inventory;
use crate::leader::Office;
use crate::misses::MissLog;
use crate::peers::{Peers, Purpose};
use crate::profile::Profile;
use crate::raft::CurrentRaft;
use crate::replica::Replica;
use crate::seams::clock::{now, within};
use crate::transfers::Transfers;
use crate::uplink::Uplink;
use crate::usage::{Counts, Usage};

const GREET_WITHIN: Duration = Duration::from_millis(500);

/// What a node can say of itself without asking any other.
pub struct Figures {
    /// It lists no nodes.
    pub status: StatusResponse,
    pub counts: Counts,
    pub received_bytes: u64,
    pub evicted_bytes: u64,
    pub damaged_blobs: u64,
    pub catalog_weight: u64,
    pub has_leader: bool,
    pub leads: bool,
}

#[derive(Clone)]
pub struct Status {
    pub(crate) profile: Arc<Profile>,
    pub(crate) peers: Arc<Peers>,
    pub(crate) raft: Arc<CurrentRaft>,
    pub(crate) office: Office,
    pub(crate) replica: Arc<Replica>,
    pub(crate) uplink: Arc<Uplink>,
    pub(crate) inventory: Arc<Inventory>,
    pub(crate) evictor: Arc<Evictor>,
    pub(crate) transfers: Arc<Transfers>,
    pub(crate) usage: Arc<Usage>,
    pub(crate) miss_log: Arc<MissLog>,
    pub(crate) health: Health,
    /// Whether the node writes nothing to its bucket.
    pub(crate) reads_only: bool,
}

impl Status {
    pub fn name(&self) -> &str {
        &self.profile.me.name
    }

    pub fn history(&self, scope: Scope, span: Span) -> Vec<Lookups> {
        self.replica.read().statistics().over(scope, span, now())
    }

    /// By the replica alone.
    pub fn teams(&self, scope: Scope) -> Vec<TeamStatus> {
        totals(&self.replica.read(), scope, &TeamLookups::new()).1
    }

    /// The version that the cluster is committed to, as far as this node knows.
    pub fn protocol(&self) -> u32 {
        self.replica.read().protocol()
    }

    pub fn figures(&self) -> Figures {
        let catalog_weight = self.replica.read().weight();
        Figures {
            status: self.of_node(Scope::All),
            counts: self.usage.counts(),
            received_bytes: self.transfers.received_bytes(),
            evicted_bytes: self.evictor.evicted_bytes.load(Ordering::Relaxed),
            damaged_blobs: self.inventory.store.damaged.load(Ordering::Relaxed),
            catalog_weight,
            has_leader: self.uplink.has_leader(),
            leads: self.office.tenure().is_some(),
        }
    }

    /// [`of_cluster`](Self::of_cluster), with the voters that do not answer if there is no leader.
    pub async fn with_voters(&self, grant: &Grant) -> StatusResponse {
        let mut status = self.of_cluster(grant).await;
        if status.leader().is_none() {
            let votes = |id: NodeId| status.nodes.iter().any(|it| it.id == id.0 && it.votes());
            let others =
                self.profile.known(|it| votes(it.member.id) && it.member.id.0 != status.id);
            let greetings = others.into_iter().map(async |voter| {
                let greeted = within(GREET_WITHIN, self.peers.dial(&voter, Purpose::Greet)).await;
                greeted.is_err().then_some(voter.name)
            });
            status.missing_voters = join_all(greetings).await.into_iter().flatten().collect();
            status.missing_voters.sort();
        }
        status
    }

    pub async fn of_cluster(&self, &Grant { team, scope, .. }: &Grant) -> StatusResponse {
        self.usage.report(&self.uplink);
        let Overview { leader, nodes, groups, lookups, bucket_problem } =
            match self.uplink.consult(Ask::Overview.within(scope)).await {
                Some(Answer::Overview(overview)) => overview,
                _ => self.own_overview(),
            };
        let sees_everything = scope == Scope::All || !self.replica.read().shares().has_teams();
        let describe = |report: NodeReport| {
            let Contact { member, up, voter } = report.contact;
            // The leader's figures are as old as the last ping, and are of all teams together.
            let lookups = match member.id == self.profile.me.id {
                true => self.usage.lookups_within(scope),
                false if sees_everything => report.lookups,
                false => Lookups::default(),
            };
            NodeStatus {
                role: match voter {
                    _ if leader == Some(member.id) => Role::Leader,
                    true => Role::Voter,
                    false => Role::Mirror,
                }
                .into(),
                name: member.name,
                id: member.id.0,
                up,
                address: member.address,
                failure_domain: member.failure_domain,
                stable: member.stable,
                blobs: report.blobs,
                caught_up: report.caught_up,
                last_copies: report.last_copies,
                leaving: report.leaving,
                hits: lookups.hits,
                misses: lookups.misses,
                saved_seconds: lookups.saved_seconds(),
                version: member.version,
                capacity: member.capacity,
                room_bytes: report.room,
                clock_ahead_ms: report.clock_ahead_ms,
                slow_disk: report.slow_disk,
            }
        };
        let mut nodes: Vec<NodeStatus> = nodes.into_iter().map(describe).collect();
        nodes.sort_by(|a, b| (&a.name, !a.up).cmp(&(&b.name, !b.up)));

        let groups = groups.into_iter().map(Into::into).collect();
        let is_missing = |node: &&NodeStatus| leader.is_some() && node.votes() && !node.up;
        let missing_voters = nodes.iter().filter(is_missing).map(|it| it.name.clone()).collect();
        let (totals, teams) = totals(&self.replica.read(), scope, &lookups);
        let has_others = self.replica.read().entries().teams().any(|team| !team.is_default());
        let sees_all_teams = scope == Scope::All && (has_others || !teams.is_empty());
        let mut status = StatusResponse {
            nodes,
            groups,
            missing_voters,
            totals: Some(totals.into()),
            teams,
            team: team.to_string(),
            sees_all_teams,
            ..self.of_node(scope)
        };
        status.object_store.iter_mut().for_each(|store| store.problem = bucket_problem.clone());
        status
    }

    fn of_node(&self, scope: Scope) -> StatusResponse {
        let (cluster, epoch) = self.profile.belonging().unzip();
        let problem = self.health.hindrance().map(|error| error.to_string());
        let store = &self.inventory.store;
        let disk_free_bytes = store.disk_room().ok().map(|disk| disk.for_blobs());
        let snapshot = self.raft.latest().and_then(|consensus| consensus.compacted());
        let age = self.uplink.cluster_age(self.uplink.has_leader());
        let (usage, catalog) = (store.usage(), self.replica.read());
        let (lookups, backlog) = (self.usage.lookups_within(scope), catalog.backlog());
        let (entries, catalog_bytes) = match scope {
            Scope::All => (catalog.entries().count() as u64, catalog.blobs().bytes()),
            Scope::Team(it) => {
                (catalog.entries().account(it).entries, catalog.blobs().bytes_of(it))
            }
        };
        StatusResponse {
            id: self.profile.me.id.0,
            cluster: cluster.map(|cluster| cluster.0),
            epoch: epoch.map(Into::into),
            problem,
            entries,
            fingerprints: catalog.fingerprints().count(scope) as u64,
            applied: self.replica.applied().unwrap_or_default(),
            snapshot: snapshot.unwrap_or_default(),
            blobs: usage.blobs,
            used_bytes: usage.used,
            capacity: self.profile.me.capacity,
            catalog_bytes,
            hits: lookups.hits,
            misses: lookups.misses,
            saved_seconds: lookups.saved_seconds(),
            version: self.profile.me.version.clone(),
            inactive_workers: self.miss_log.inactive_workers(scope),
            disk_free_bytes,
            protocol: catalog.protocol(),
            commits_upgrade_in_ms: catalog.trial_left(age).map(|left| left.as_millis() as u64),
            object_store: backlog.url().map(|url| ObjectStoreStatus {
                url: url.into(),
                pending: if self.reads_only { 0 } else { backlog.count() as u64 },
                loaded: backlog.is_loaded(),
                problem: None,
                read_only: self.reads_only,
            }),
            ..StatusResponse::default()
        }
    }

    fn own_overview(&self) -> Overview {
        let voters = self.raft.latest().map(|consensus| consensus.voters()).unwrap_or_default();
        let contacts = self.profile.contacts.borrow();
        let others = contacts
            .iter()
            .map(|contact| &contact.member)
            .filter(|member| member.id != self.profile.me.id);
        let nodes = others.chain([&self.profile.me]).map(|member| {
            let up = member.id == self.profile.me.id;
            let contact =
                Contact { member: member.clone(), up, voter: voters.contains(&member.id) };
            let (blobs, room, lookups) = match up {
                true => (
                    self.inventory.store.usage().blobs,
                    self.inventory.room(),
                    self.usage.lookups(),
                ),
                false => Default::default(),
            };
            NodeReport {
                contact,
                blobs,
                lookups,
                room,
                last_copies: blobs,
                caught_up: false,
                leaving: false,
                clock_ahead_ms: None,
                slow_disk: up && self.health.disk_is_slow(),
            }
        });
        Overview { nodes: nodes.collect(), ..Overview::default() }
    }
}

/// The lookups of all teams in scope, and each team's figures. The leader's counts are `fresher`.
fn totals(catalog: &Catalog, scope: Scope, fresher: &TeamLookups) -> (Lookups, Vec<TeamStatus>) {
    let (mut lookups, shares) = (catalog.statistics().totals(), catalog.shares());
    lookups.retain(|&team, _| scope.covers(team));
    for (&team, fresh) in fresher {
        let recorded = lookups.entry(team).or_default();
        *recorded += Lookups { saved_ms: 0, ..fresh.since(*recorded) };
    }
    let teams = BTreeSet::from_iter(shares.teams().chain(catalog.entries().teams()));
    let teams = teams.into_iter().filter(|&team| shares.has_teams() && scope.covers(team));
    let describe = |team| {
        let account = catalog.entries().account(team);
        TeamStatus {
            name: team.to_string(),
            entries: account.entries,
            bytes: catalog.blobs().bytes_of(team),
            share_bytes: shares.of(team),
            pinned_bytes: account.pinned_bytes,
            most_pinned_bytes: shares.most_pinned(team),
            totals: Some(lookups.get(&team).copied().unwrap_or_default().into()),
        }
    };
    (lookups.values().copied().sum(), teams.map(describe).collect())
}
