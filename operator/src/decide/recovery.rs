//! When to found a cluster or recover it, and on which node.
//!
//! A new epoch beside a quorum that is only cut off would lose that quorum's writes. So silence is
//! never enough: it takes proof that most voters will not return.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tpucache_client::v1::NodeStatus;
use tpucache_core::{Epoch, NodeId};

use crate::cache::Cache;
use crate::layout::Component;
use crate::observe::{Answer, Census, Disk, Fleet, Member};

/// How long a node that is starting is waited for, if it might be a better founder.
const WAIT_FOR_STARTERS: Duration = Duration::from_secs(20);

/// The epoch and its voters, as last known. It outlives every node, in a ConfigMap.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ledger {
    pub epoch: Epoch,
    /// The log index at which these were the voters. Absent until the epoch is seen to have begun.
    pub index: Option<u64>,
    pub voters: Vec<Voter>,
    /// The peer protocol that the cluster has committed to. The guard against downgrades reads it
    /// here, because a rollback first restores a CRD that may hide the status's field.
    #[serde(default)]
    pub protocol: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Voter {
    pub id: NodeId,
    pub name: String,
    pub stable: bool,
    /// The Kubernetes Node to which the voter's data is bound.
    pub machine: Option<String>,
}

#[derive(Debug, PartialEq)]
pub enum Verdict {
    /// There is a leader. Store this ledger.
    Led(Ledger),
    /// Store this ledger, and then have its one voter begin the epoch.
    Begin(Ledger),
    /// These voters may yet return.
    AwaitVoters(Vec<String>),
    /// A new epoch is due, and no node is ready to begin it.
    AwaitFounder,
    /// A new epoch is due, and `spec.paused` holds it back.
    Paused,
}

pub struct Evidence<'a> {
    pub cache: &'a Cache,
    pub fleet: &'a Fleet,
    pub census: &'a Census,
    pub ledger: Option<&'a Ledger>,
    /// How long a node has been ready to found, while better ones were waited for.
    pub waited: Duration,
}

impl Evidence<'_> {
    /// `random` becomes the id of a new epoch.
    pub fn judge(&self, random: u64) -> Verdict {
        match self.unless_paused(random) {
            Verdict::Begin(new) if self.cache.spec.paused && new.epoch.counter > 1 => {
                Verdict::Paused
            }
            verdict => verdict,
        }
    }

    fn unless_paused(&self, random: u64) -> Verdict {
        if let Some(overview) = &self.census.overview {
            let mut seen = self.ledger_of(overview.epoch, overview.applied, overview.voters());
            let old = self.ledger.filter(|old| old.index.is_some() && old.epoch == seen.epoch);
            // Within an epoch the protocol only rises, though the node that answered may lag.
            seen.protocol = old.and_then(|old| old.protocol).max(Some(overview.protocol));
            let same = |old: &&Ledger| (&old.voters, old.protocol) == (&seen.voters, seen.protocol);
            return Verdict::Led(old.filter(same).cloned().unwrap_or(seen));
        }
        let latest = self.latest();
        if let Some(latest) = &latest {
            let left: Vec<&Voter> = latest.voters.iter().filter(|it| !self.is_gone(it)).collect();
            if left.len() * 2 > latest.voters.len() {
                let silent = left.into_iter().filter(|voter| !self.answers(voter));
                let silent: Vec<String> = silent.map(|voter| voter.name.clone()).collect();
                // The call that was to begin this epoch did not get through, and is made again.
                return match latest.index.is_none() && silent.is_empty() {
                    true => Verdict::Begin(latest.clone()),
                    false => Verdict::AwaitVoters(silent),
                };
            }
        }
        let Some((member, answer)) = self.founder() else { return Verdict::AwaitFounder };
        let heard = self.census.answers.values().filter_map(|answer| answer.epoch);
        let epoch = Epoch::after(heard.chain(latest.map(|it| it.epoch)).max(), random);
        let stable = member.pod.component == Component::Stable;
        let voters = vec![self.voter(answer.id, member.pod.node_name(), stable)];
        Verdict::Begin(Ledger { epoch, index: None, voters, protocol: self.known_protocol() })
    }

    /// The latest set of voters that is known. A surviving node may know a later one than the
    /// stored ledger.
    fn latest(&self) -> Option<Ledger> {
        let told = self.census.answers.values().filter(|answer| !answer.voters.is_empty());
        let told = told.filter_map(|it| Some(self.ledger_of(it.epoch?, it.applied, &it.voters)));
        told.chain(self.ledger.cloned()).max_by_key(|ledger| (ledger.epoch, ledger.index))
    }

    fn answers(&self, voter: &Voter) -> bool {
        self.census.answers.values().any(|answer| answer.id == voter.id)
    }

    fn is_gone(&self, voter: &Voter) -> bool {
        let Evidence { cache, fleet, census, .. } = self;
        let replaced = census.answers.contains_key(&voter.name);
        let deleted = voter.machine.as_ref().is_some_and(|it| !fleet.machines.contains_key(it));
        let wanted = match voter.stable {
            true => (0..cache.spec.stable_nodes.replicas)
                .any(|ordinal| voter.name == format!("{}-{ordinal}", cache.child("stable"))),
            false => fleet.hosts.contains(&voter.name),
        };
        let dismissed = !wanted && fleet.member(&voter.name).is_none();
        !self.answers(voter) && (replaced || deleted || dismissed)
    }

    /// The node to begin a new epoch: the one with the latest log, and among equals a stable one.
    fn founder(&self) -> Option<(&Member, &Answer)> {
        let answer = |member: &Member| self.census.answers.get(member.pod.node_name());
        let is_stable = |member: &Member| member.pod.component == Component::Stable;
        let mut staying = self.fleet.members.iter().filter(|member| !member.pod.terminating);
        let answering = staying.clone().filter_map(|member| Some((member, answer(member)?)));
        let (member, best) =
            answering.max_by_key(|(member, it)| (it.epoch, it.applied, is_stable(member)))?;

        // One that is starting may have a later catalog on its disk, or be the stable node that the
        // others can find soonest.
        let might_be_better = |other: &Member| {
            let starting =
                answer(other).is_none() && !other.stranded && other.pod.trouble.is_none();
            starting && (self.ledger.is_some() || (is_stable(other) && !is_stable(member)))
        };
        let patient = self.waited < WAIT_FOR_STARTERS;
        (!(patient && staying.any(might_be_better))).then_some((member, best))
    }

    fn ledger_of<'a>(
        &self,
        epoch: Epoch,
        index: u64,
        voters: impl IntoIterator<Item = &'a NodeStatus>,
    ) -> Ledger {
        let voter = |node: &NodeStatus| self.voter(NodeId(node.id), &node.name, node.stable);
        let mut voters: Vec<Voter> = voters.into_iter().map(voter).collect();
        voters.sort_by_key(|voter| (voter.name.clone(), voter.id));
        Ledger { epoch, index: Some(index), voters, protocol: self.known_protocol() }
    }

    fn known_protocol(&self) -> Option<u32> {
        self.ledger?.protocol
    }

    fn voter(&self, id: NodeId, name: &str, stable: bool) -> Voter {
        let known = self.ledger.and_then(|ledger| ledger.voters.iter().find(|it| it.id == id));
        let machine = match self.cache.disk(Component::Stable) {
            _ if !stable => Some(name.into()),
            Disk::Claim => None,
            Disk::HostPath | Disk::EmptyDir => known
                .and_then(|voter| voter.machine.clone())
                .or_else(|| self.fleet.member(name)?.pod.host.clone()),
        };
        Voter { id, name: name.into(), stable, machine }
    }
}
