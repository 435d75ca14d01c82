//! What a copy is worth: how often it will be wanted, times what its loss would cost, over its size.

use std::cmp::Ordering;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::role::Role;
use crate::catalog::{Catalog, Listing};
use crate::{Blob, Entry, Team, Time, notes};

/// The pause that is expected between two uses of a program, until it has shown its own.
const USUAL_PAUSE_SECONDS: f32 = 10.0 * 3600.0;
/// The chance that a program is wanted again: if it is new and nothing is known of its job, and
/// once it has come back.
const CHANCE_AT_FIRST: f32 = 0.3;
const CHANCE_AFTER_A_RETURN: f32 = 0.75;
/// How long a host that is not stable is expected to last until it vanishes without warning.
const HOST_LASTS_SECONDS: f32 = 90.0 * 3600.0;
/// One start of a large job makes thousands of hits, so they tell only of the time right after.
const HITS_COUNT_FOR_SECONDS: f32 = 3600.0;
/// A program that has had a hit within this time is in use.
const IN_USE_FOR: Duration = Duration::from_secs(86_400);
/// The entries that are counted for a blob which many share.
const MOST_ENTRIES: usize = 16;
/// A repair displaces only what is this many times cheaper, so that a drift moves nothing.
const REPAIR_MARGIN: f32 = 1.5;

const FROM_PEER: Transfer = Transfer { seconds: 0.02, bytes_per_second: 500e6 };
const FROM_BUCKET: Transfer = Transfer { seconds: 0.2, bytes_per_second: 50e6 };

/// The seconds that each byte of a copy is expected to save, for each second that it is kept.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Worth(pub(super) f32);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Appraisal {
    pub blob: Blob,
    pub worth: Worth,
    /// Whether workers have used it lately, and would miss it.
    pub in_use: bool,
    /// Whether `import` brought it, and nobody has asked for it since.
    pub untried: bool,
    pub role: Role,
    /// Whose share it takes. `None` in a cluster without teams.
    pub team: Option<Team>,
    /// By how many times its share the team's copies on this node exceed that, up to this one.
    pub excess: f32,
}

/// The last time that a worker on the copy's own host read it.
#[derive(Clone, Copy)]
pub(super) struct LocalRead {
    pub ago: Duration,
    /// Whether it is among the few that the host keeps at hand, though peers have them too.
    pub is_hot: bool,
}

#[derive(Clone, Copy)]
pub struct Appraiser<'a> {
    pub catalog: &'a Catalog,
    /// The cluster's.
    pub age: Time,
}

/// How much a program is wanted.
struct Demand {
    /// That it is ever used again.
    chance: f32,
    /// The uses to expect each second: by the pace of its returns, and by its latest hits.
    by_pace: f32,
    lately: f32,
}

struct Transfer {
    seconds: f32,
    bytes_per_second: f32,
}

impl Worth {
    pub const PINNED: Worth = Worth(f32::INFINITY);

    /// That of all the bytes of these copies.
    pub fn mean(copies: &[Appraisal]) -> Worth {
        let sum = |of: fn(&Appraisal) -> f64| copies.iter().map(of).sum::<f64>();
        let bytes = sum(|copy| copy.blob.size as f64).max(1.0);
        Worth((sum(|copy| f64::from(copy.worth.0) * copy.blob.size as f64) / bytes) as f32)
    }

    /// Whether a copy of this worth may take the place of one that is worth `price`.
    pub fn beats(self, price: Worth, is_repair: bool) -> bool {
        self.0 > price.0 * if is_repair { REPAIR_MARGIN } else { 1.0 }
    }
}

impl Eq for Worth {}

impl Ord for Worth {
    fn cmp(&self, other: &Worth) -> Ordering {
        self.0.total_cmp(&other.0)
    }
}

impl PartialOrd for Worth {
    fn partial_cmp(&self, other: &Worth) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Appraiser<'_> {
    /// Appraises a copy that no worker on its own host has read.
    pub fn appraise(&self, blob: Blob, role: Role) -> Appraisal {
        self.appraise_read(blob, role, None)
    }

    pub(super) fn appraise_read(
        &self,
        blob: Blob,
        role: Role,
        read: Option<LocalRead>,
    ) -> Appraisal {
        let catalog = self.catalog;
        let fetch = FROM_PEER.seconds_per_byte(blob);
        let is_saved = catalog.backlog().is_saved(blob.digest);
        let restore = if is_saved { FROM_BUCKET.seconds_per_byte(blob) } else { f32::INFINITY };
        let hot = read.filter(|read| read.is_hot);
        let mut worth = hot.map_or(0.0, |read| fetch / (read.ago.as_secs_f32() + 1.0));
        let (mut in_use, mut untried) = (hot.is_some(), true);
        for (uid, compile) in catalog.blobs().entries_with(blob.digest).take(MOST_ENTRIES) {
            let Some(listing) = catalog.entries().listing(uid) else { continue };
            let hits = catalog.hits(uid).max(read.is_some().into());
            let idle = listing.unused_at(self.age).min(read.map_or(Duration::MAX, |it| it.ago));
            let demand = Demand::of(listing, self.chance_at_first(&listing.entry), hits, idle);
            worth += demand.saved_by(role, compile.min(restore), fetch);
            in_use |= hits > 0 && idle < IN_USE_FOR && role != Role::Spare;
            untried &= hits == 0 && listing.entry.is_imported();
        }
        let worth = if catalog.blobs().is_pinned(blob) { Worth::PINNED } else { Worth(worth) };
        Appraisal { blob, worth, in_use, untried, role, team: self.charged_for(blob), excess: 0.0 }
    }

    /// Of the teams that have the blob, the one that has used least of its share.
    pub fn charged_for(&self, blob: Blob) -> Option<Team> {
        let (blobs, shares) = (self.catalog.blobs(), self.catalog.shares());
        let used = |&team: &Team| blobs.bytes_of(team) as f32 / shares.of(team).max(1) as f32;
        let teams = shares.has_teams().then(|| blobs.teams_with(blob.digest))?;
        teams.min_by(|a, b| used(a).total_cmp(&used(b)))
    }

    /// A job that compiles in every run is a sweep, or is being edited. Of its programs, only those
    /// of the last run are likely to be wanted again.
    fn chance_at_first(&self, entry: &Entry) -> f32 {
        let name = entry.notes.get(notes::JOB);
        let job = name.and_then(|name| self.catalog.jobs().get(entry.key.team(), name));
        let Some(job) = job else { return CHANCE_AT_FIRST };
        let chance = 2.0 * CHANCE_AT_FIRST * job.steadiness();
        if entry.created < job.latest().started { chance } else { chance.max(CHANCE_AT_FIRST) }
    }
}

impl Demand {
    /// A program comes back at its own pace, until its silence says that its job has ended.
    fn of(Listing { returns, .. }: &Listing, at_first: f32, hits: u64, idle: Duration) -> Demand {
        let (idle, count) = (idle.as_secs_f32(), returns.count as f32);
        let pause = (returns.minutes as f32 * 60.0 + USUAL_PAUSE_SECONDS) / (count + 1.0);
        // The more often it has come back, the better its pace is known, and the more a silence says.
        let certainty = 1.5 + 0.15 * count.min(6.0);
        let silence = 1.0 + idle / (certainty * pause);
        let fading = silence.powf(1.0 - certainty);
        let chance = fading * if returns.count == 0 { at_first } else { CHANCE_AFTER_A_RETURN };
        let heat = (((1 + hits) as f32).sqrt() - 1.0) / (1.0 + idle / HITS_COUNT_FOR_SECONDS);
        let lately = heat * CHANCE_AT_FIRST / USUAL_PAUSE_SECONDS * fading / silence;
        Demand { chance, by_pace: chance / pause / silence, lately }
    }

    /// What a copy in this role saves each second. `loss` is the cost of having none at all.
    fn saved_by(self, role: Role, loss: f32, fetch: f32) -> f32 {
        let Demand { chance, by_pace, lately } = self;
        let last = loss * (by_pace + lately);
        // A second copy pays when the first one's host vanishes, if the program is ever wanted
        // again. Until then it also saves fetches and repairs, the more so the busier it is.
        let second = loss * (chance / HOST_LASTS_SECONDS + 0.05 * by_pace + 0.32 * lately);
        match role {
            Role::Spare => fetch.min(loss * 0.005) * (by_pace + lately),
            Role::Backup => 0.1 * second.min(last),
            Role::Anchor => second.min(0.95 * last),
            Role::Last => last,
            // A promise counts for more than its program, or the next put would undo it.
            Role::Promised => 3.0 * last,
        }
    }
}

impl Transfer {
    fn seconds_per_byte(&self, blob: Blob) -> f32 {
        self.seconds / blob.size as f32 + 1.0 / self.bytes_per_second
    }
}
