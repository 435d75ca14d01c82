//! What the workers have been told, and every promise that was broken.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt::Debug;
use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tpucache_core::Digest;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Promise {
    NeverWrongBytes,
    NeverInTheWay,
    LocalHitsNeedNobody,
    HostsAreDisposable,
    HealedClustersServe,
    SharesHold,
}

/// An entry that was put once, under a key of its own.
pub struct Kept {
    /// The host whose disk may have the only copy.
    pub only_on: Option<usize>,
    pub episode: u32,
}

#[derive(Default)]
pub struct History {
    pub episode: u32,
    pub calls: u64,
    /// Of every call and its outcome, so that two runs can be told to be the same.
    pub trace: blake3::Hasher,
    pub violations: Vec<(Promise, String)>,
    /// The values that have been offered for each key.
    offered: BTreeSet<(String, Digest)>,
    values_by_uid: HashMap<u64, Digest>,
    pub kept: BTreeMap<String, Kept>,
    /// With the episode of their removal.
    pub removed: BTreeMap<String, u32>,
    /// The fingerprints whose registration has returned, each with its episode.
    pub fingerprints: Vec<(u64, u32)>,
    /// While the cluster may have two epochs, a read need not see what another node has written.
    pub is_split: bool,
    /// The host that may lose any blob in this episode.
    pub at_risk: Option<usize>,
    /// The hosts whose workers make no calls.
    pub idle: BTreeSet<usize>,
    /// For each host: the keys that its running node has served, unless it may have lost them.
    pub local: BTreeMap<usize, Vec<String>>,
}

impl History {
    pub fn violate(&mut self, promise: Promise, what: String) {
        tracing::error!("{promise:?}: {what}");
        self.violations.push((promise, what));
    }

    pub fn called(&mut self, call: &str, outcome: &impl Debug, took: Duration, limit: Duration) {
        let line = format!("{call}: {outcome:?} after {took:?}");
        tracing::debug!("{line}");
        self.calls += 1;
        self.trace.update(line.as_bytes());
        if took > limit {
            self.violate(Promise::NeverInTheWay, format!("{line}, where {limit:?} are allowed"));
        }
    }

    pub fn offer(&mut self, key: &str, value: &Bytes) {
        self.offered.insert((key.into(), Digest::of(value)));
    }

    pub fn served(&mut self, key: &str, uid: u64, value: &Bytes) {
        let digest = Digest::of(value);
        if !self.offered.contains(&(key.into(), digest)) {
            self.violate(
                Promise::NeverWrongBytes,
                format!("{key} gave bytes that nobody put there"),
            );
        } else if *self.values_by_uid.entry(uid).or_insert(digest) != digest {
            self.violate(Promise::NeverWrongBytes, format!("uid {uid} has had two values"));
        }
    }

    /// The disk of this host has been lost, and with it what only that had.
    pub fn disk_lost(&mut self, host: usize) {
        self.kept.retain(|_, kept| kept.only_on != Some(host));
        self.local.remove(&host);
    }

    /// A recovery may lose the last changes of the epoch that it replaces.
    pub fn forget_this_episode(&mut self) {
        let episode = self.episode;
        self.kept.retain(|_, kept| kept.episode < episode);
        self.removed.retain(|_, removed| *removed < episode);
        self.fingerprints.retain(|&(_, registered)| registered < episode);
    }
}
