//! What the catalog holds, and how it is read. `execute.rs` applies the log to it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use super::answers::Answers;
use super::backlog::{Backlog, Chore};
use super::blobs::{BlobChanges, BlobTable};
use super::blocks::Blocks;
use super::change::Outcome;
use super::entries::{Entries, Listing};
use super::fingerprints::Fingerprints;
use super::removals::RecentRemovals;
use super::rounds::Rounds;
use super::statistics::Statistics;
use crate::jobs::Jobs;
use crate::protocol::{Rules, TRIAL};
use crate::sharing::Shares;
use crate::{Entry, Epoch, RequestId, Team, Time, Uid, limits};

/// How many recoveries are remembered.
const FORKS: usize = 16;

#[derive(Clone, Debug, PartialEq)]
pub struct Catalog {
    pub(super) entries: Entries,
    /// The hit count of each entry that has had a hit.
    pub(super) hits: HashMap<Uid, u64>,
    /// When each was last counted. It is for people, who want more than a listing's coarse time.
    pub(super) counted: HashMap<Uid, Time>,
    pub(super) removals: RecentRemovals,
    pub(super) blobs: BlobTable,
    pub(super) fingerprints: Fingerprints,
    pub(super) blocks: Blocks,
    pub(super) shares: Shares,
    pub(super) backlog: Backlog,
    pub(super) rounds: Rounds,
    pub(super) answers: Answers,
    pub(super) statistics: Statistics,
    pub(super) protocol: u32,
    /// The cluster's age when every node came to speak a newer protocol.
    pub(super) trial_began: Option<Time>,
    pub(super) changed: Time,
    /// How far the leader's clock is ahead of the cluster's age. Only leaders read it, so a replica
    /// that is too old to keep it still applies every command alike.
    pub(super) offset_ms: i64,
    /// For the latest recoveries: the counter of the new epoch, and the last change that it inherited.
    pub(super) forks: Vec<(u64, Time)>,
}

impl Catalog {
    pub fn entries(&self) -> &Entries {
        &self.entries
    }

    /// An entry's hits on all nodes, up to half a minute ago.
    pub fn hits(&self, uid: Uid) -> u64 {
        self.hits.get(&uid).copied().unwrap_or_default()
    }

    /// When the entry was last used, up to half a minute ago.
    pub fn last_use(&self, listing: &Listing) -> Time {
        self.counted.get(&listing.entry.uid).map_or(listing.used, |&at| at.max(listing.used))
    }

    pub fn removals(&self) -> &RecentRemovals {
        &self.removals
    }

    pub fn blobs(&self) -> &BlobTable {
        &self.blobs
    }

    pub fn fingerprints(&self) -> &Fingerprints {
        &self.fingerprints
    }

    pub fn backlog(&self) -> &Backlog {
        &self.backlog
    }

    pub fn rounds(&self) -> &Rounds {
        &self.rounds
    }

    pub fn jobs(&self) -> &Jobs {
        &self.statistics.jobs
    }

    pub fn statistics(&self) -> &Statistics {
        &self.statistics
    }

    pub fn blocks(&self) -> &Blocks {
        &self.blocks
    }

    pub fn shares(&self) -> &Shares {
        &self.shares
    }

    /// The protocol version that every node is committed to speak.
    pub fn protocol(&self) -> u32 {
        self.protocol
    }

    pub fn rules(&self) -> Rules {
        Rules::of(self.protocol)
    }

    /// How much is left of a newer protocol's trial when the cluster has this age, if one runs.
    pub fn trial_left(&self, age: Time) -> Option<Duration> {
        self.trial_began.map(|began| TRIAL.saturating_sub(age.since(began)))
    }

    /// When the last change was made.
    pub fn changed(&self) -> Time {
        self.changed
    }

    /// How long the cluster has been led, as of `now` on its leader's clock.
    ///
    /// Each leader measures its own part, so no clock's error or step can add to it.
    pub fn age(&self, now: Time) -> Time {
        now.shifted(-self.offset_ms)
    }

    /// How long an entry has gone unused. Time in which no leader ran does not count.
    pub fn unused_for(&self, listing: &Listing, now: Time) -> Duration {
        listing.unused_at(self.age(now))
    }

    /// What a recent request was answered.
    pub fn answer(&self, id: RequestId) -> Option<Outcome> {
        self.answers.get(id)
    }

    /// Roughly the bytes that entries, fingerprints and blocks take.
    pub fn weight(&self) -> u64 {
        self.entries.weight() + self.fingerprints.weight() + self.blocks.weight()
    }

    /// Prepares a replica to be the start of a new epoch. The bucket may know more than it does.
    pub fn recover(&mut self, epoch: Epoch, now: Time, age: Time) {
        self.forks.drain(..self.forks.len().saturating_sub(FORKS - 1));
        self.forks.push((epoch.counter, self.changed));
        self.backlog.resume_scan();
        self.backlog.set([Chore::Load, Chore::Scan(None)]);
        self.rounds.forget_all(now);
        self.offset_ms = self.changed.offset_from(age);
    }

    /// Whether `weight` more bytes would fit, if every entry that is not pinned were forgotten.
    pub(super) fn has_room_for(&self, weight: u64) -> bool {
        let lasting = self.weight() - self.entries.weight() + self.entries.pinned_weight();
        lasting + weight <= limits::CATALOG_BYTES
    }

    /// Whether the team may have `weight` more bytes that are never forgotten.
    pub(super) fn may_keep(&self, team: Team, weight: u64) -> bool {
        let Some(share) = limits::CATALOG_BYTES.checked_div(self.shares.teams().len() as u64)
        else {
            return true;
        };
        let blocks: u64 = self.blocks.of_team(team).map(|block| block.weight()).sum();
        let pins = self.entries.account(team).pinned_weight;
        self.fingerprints.weight_of(team) + pins + blocks + weight <= share
    }

    /// What a full catalog forgets: the least used entry of the team that takes most of it.
    pub(super) fn first_to_go(&self) -> Option<Uid> {
        let weight = |team| self.entries.account(team).weight + self.fingerprints.weight_of(team);
        let teams = self.entries.teams();
        let candidates = teams.filter_map(|it| Some((weight(it), self.entries.least_used(it)?)));
        candidates.max().map(|(_, uid)| uid)
    }

    pub(super) fn listing(&self, entry: &Arc<Entry>, pinned: bool, used: Time) -> Listing {
        let (entry, offset_ms) = (entry.clone(), self.offset_ms);
        Listing { entry, used, pinned, offset_ms, adopted: false, returns: Default::default() }
    }

    pub(super) fn insert(&mut self, listing: Listing, blob_changes: &mut BlobChanges) {
        self.blobs.add_references(&listing, blob_changes);
        self.entries.insert(listing);
    }
}
