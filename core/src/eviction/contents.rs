//! The blobs of one store, and which of them go when it needs room.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use lru::LruCache;

use super::fairness::{self, Loads};
use super::prices::Prices;
use super::role::{Role, Roles};
use super::space::Space;
use super::worth::{Appraisal, Appraiser, LocalRead, Worth};
use crate::tally::Tally;
use crate::{Blob, Digest, Team};

/// A host keeps what its workers read last at hand, in this part of its store. Without a bound,
/// every host would come to hold the same programs.
const HOT_PART: u64 = 4;
/// A larger store is appraised whole only now and then. In between, so many of its cheapest are.
const SHORTLIST: usize = 256;
const SHORTLIST_LASTS_PER_BLOB: Duration = Duration::from_millis(1);

/// All that a node appraises its copies by.
#[derive(Clone, Copy)]
pub struct Scale<'a> {
    pub appraiser: Appraiser<'a>,
    pub roles: &'a Roles,
    pub now: Instant,
}

/// `T` is what the store knows of each blob.
pub struct Contents<T> {
    capacity: u64,
    used: u64,
    /// In the order in which workers have read them.
    blobs: LruCache<Digest, Stored<T>>,
    reads: u64,
    /// Blobs that a put or a fetch is relying on. They need not be stored yet.
    holds: Tally<Digest>,
    /// The held blobs that are sure to stay. No other pushes anything out.
    settled: Tally<Digest>,
    shortlist: Shortlist,
}

struct Stored<T> {
    size: u64,
    /// The number of its last read, and when that was.
    read: Option<(u64, Instant)>,
    facts: T,
}

/// What the last appraisal of the whole store found.
#[derive(Default)]
struct Shortlist {
    /// The cheapest blobs, and those that have come since.
    digests: Vec<Digest>,
    /// What the teams have of the other blobs.
    unlisted: Loads,
    prices: Prices,
    /// The number of the last read that is no longer hot.
    cooled: u64,
    until: Option<Instant>,
}

impl<T> Contents<T> {
    pub fn new(capacity: u64) -> Self {
        Contents {
            capacity,
            used: 0,
            blobs: LruCache::unbounded(),
            reads: 0,
            holds: Tally::default(),
            settled: Tally::default(),
            shortlist: Shortlist::default(),
        }
    }

    pub fn used(&self) -> u64 {
        self.used
    }

    pub fn room(&self) -> u64 {
        self.capacity.saturating_sub(self.used)
    }

    /// The bytes over the capacity, without those of blobs that may yet turn out unwanted.
    pub fn excess(&self) -> u64 {
        if self.used <= self.capacity {
            return 0;
        }
        let arriving = self.holds.keys().filter(|&digest| self.settled.get(digest) == 0);
        (self.used - self.capacity).saturating_sub(arriving.filter_map(|it| self.size(it)).sum())
    }

    pub fn count(&self) -> usize {
        self.blobs.len()
    }

    pub fn blobs(&self) -> impl Iterator<Item = Blob> {
        self.blobs.iter().rev().map(|(&digest, stored)| Blob { digest, size: stored.size })
    }

    pub fn least_by<K: Ord>(&self, measure: impl Fn(&T) -> K) -> Option<Digest> {
        self.blobs.iter().min_by_key(|(_, stored)| measure(&stored.facts)).map(|(&it, _)| it)
    }

    pub fn insert(&mut self, blob: Blob, facts: T) {
        self.remove(blob.digest);
        self.used += blob.size;
        self.blobs.put(blob.digest, Stored { size: blob.size, read: None, facts });
        match &mut self.shortlist {
            Shortlist { digests, .. } if digests.len() < 2 * SHORTLIST => digests.push(blob.digest),
            Shortlist { until, .. } => *until = None,
        }
    }

    pub fn remove(&mut self, digest: Digest) -> bool {
        let Some(stored) = self.blobs.pop(&digest) else { return false };
        self.used -= stored.size;
        self.shortlist.digests.retain(|&listed| listed != digest);
        true
    }

    pub fn size(&self, digest: Digest) -> Option<u64> {
        self.blobs.peek(&digest).map(|stored| stored.size)
    }

    pub fn peek(&mut self, digest: Digest) -> Option<&mut T> {
        self.blobs.peek_mut(&digest).map(|stored| &mut stored.facts)
    }

    /// A worker on this host has read the blob.
    pub fn note_read(&mut self, digest: Digest, now: Instant) {
        if let Some(stored) = self.blobs.get_mut(&digest) {
            self.reads += 1;
            stored.read = Some((self.reads, now));
        }
    }

    pub fn hold(&mut self, digest: Digest) {
        self.holds.add(digest);
    }

    /// Lets a held blob count against the capacity.
    pub fn settle(&mut self, digest: Digest) {
        self.settled.add(digest);
    }

    pub fn release(&mut self, digest: Digest, was_settled: bool) {
        self.holds.subtract(digest);
        if was_settled {
            self.settled.subtract(digest);
        }
    }

    pub fn is_held(&self, digest: Digest) -> bool {
        self.holds.get(digest) > 0
    }

    pub fn has_holds(&self) -> bool {
        self.holds.keys().next().is_some()
    }

    /// The cheapest blobs that free so much, as far as that can be done.
    pub fn victims(&mut self, space: Space, block_bytes: u64, scale: Scale) -> Vec<Blob> {
        let victims = self.cheapest(space, block_bytes, None, scale);
        victims.into_iter().map(|victim| victim.blob).collect()
    }

    /// Whether a copy that the leader wants here is worth more than the `shortage` of bytes that
    /// would have to go for it.
    pub fn has_place_for(
        &mut self,
        (blob, role, is_repair): (Blob, Role, bool),
        shortage: u64,
        scale: Scale,
    ) -> bool {
        let (newcomer, space) = (scale.appraiser.appraise(blob, role), Space::of_bytes(shortage));
        // A spare copy is fetched for a worker here, and so takes its team's share.
        let newcomer = Appraisal { in_use: true, ..newcomer };
        let mut victims = self.cheapest(space, 1, Some(newcomer), scale);
        let is_enough = space.less(victims.iter().map(|victim| victim.blob), 1).is_none();
        // What another team has beyond its share goes whatever it is worth.
        victims
            .retain(|it| it.excess == 0.0 || it.excess.is_infinite() || it.team == newcomer.team);
        is_enough
            && newcomer.worth.beats(Worth::mean(&victims), is_repair)
            && !(newcomer.untried && victims.iter().any(|victim| victim.in_use))
    }

    /// Whether the team can put a value of this size without taking from another's share.
    pub fn has_share_for(&mut self, team: Team, size: u64, scale: Scale) -> bool {
        let shares = scale.appraiser.catalog.shares();
        if !shares.has_teams() || size <= self.room().max(shares.on_node(team, self.capacity)) {
            return true;
        }
        let unknown = scale.appraiser.appraise(Blob { size, ..Blob::default() }, Role::Last);
        let newcomer = Appraisal { team: Some(team), untried: false, ..unknown };
        let space = Space::of_bytes(size - self.room());
        let victims = self.cheapest(space, 1, Some(newcomer), scale);
        space.less(victims.iter().map(|victim| victim.blob), 1).is_none()
    }

    pub fn prices(&mut self, scale: Scale) -> Prices {
        if !self.has_shortlist(scale.now) {
            self.rank_all(None, scale);
        }
        self.shortlist.prices.clone()
    }

    fn cheapest(
        &mut self,
        space: Space,
        block_bytes: u64,
        newcomer: Option<Appraisal>,
        scale: Scale,
    ) -> Vec<Appraisal> {
        let take = |ranked: Vec<Appraisal>| {
            let mut left = space;
            let is_needed = |copy: &Appraisal| {
                let after = left.less([copy.blob], block_bytes);
                !std::mem::replace(&mut left, after).is_none()
            };
            (Vec::from_iter(ranked.into_iter().take_while(is_needed)), left)
        };
        if space.is_none() {
            return Vec::new();
        } else if self.has_shortlist(scale.now) {
            let listed = self.appraise_all(self.shortlist.digests.iter().copied(), scale);
            let unlisted = self.shortlist.unlisted.clone();
            let (victims, left) = take(self.rank(&listed, unlisted, newcomer, scale));
            if left.is_none() && victims.len() <= SHORTLIST / 2 {
                return victims;
            }
        }
        take(self.rank_all(newcomer, scale)).0
    }

    fn has_shortlist(&self, now: Instant) -> bool {
        self.count() > SHORTLIST && self.shortlist.until.is_some_and(|until| now < until)
    }

    fn rank_all(&mut self, newcomer: Option<Appraisal>, scale: Scale) -> Vec<Appraisal> {
        let (part, mut bytes) = (self.capacity / HOT_PART, 0);
        let mut reads = self.blobs.iter().filter_map(|(_, it)| Some((it.read?.0, it.size)));
        let cooled = reads.find(|&(_, size)| {
            bytes += if size <= part { size } else { 0 };
            bytes > part
        });
        self.shortlist.cooled = cooled.map_or(0, |(number, _)| number);
        let all = self.appraise_all(self.blobs().map(|blob| blob.digest), scale);
        let ranked = self.rank(&all, Loads::default(), newcomer, scale);
        let cheapest = ranked.iter().take(SHORTLIST).map(|copy| copy.blob.digest);
        let listed = Vec::from_iter(cheapest.chain(self.holds.keys().take(SHORTLIST / 2)));
        let is_listed: HashSet<&Digest> = listed.iter().collect();
        let unlisted =
            all.iter().filter(|it| it.team.is_some() && !is_listed.contains(&it.blob.digest));
        self.shortlist.unlisted = Loads::default().and(unlisted);
        self.shortlist.digests = listed;
        self.shortlist.prices = Prices::of(&ranked);
        self.shortlist.until = Some(scale.now + SHORTLIST_LASTS_PER_BLOB * self.count() as u32);
        ranked
    }

    /// Those of the copies that may go, the first to go first. The teams have `others` besides.
    fn rank(
        &self,
        copies: &[Appraisal],
        others: Loads,
        newcomer: Option<Appraisal>,
        scale: Scale,
    ) -> Vec<Appraisal> {
        let unpinned = copies.iter().copied().filter(|copy| copy.worth < Worth::PINNED);
        let (mut held, mut ranked): (Vec<_>, Vec<_>) =
            unpinned.partition(|copy| self.is_held(copy.blob.digest));
        ranked.sort_by_key(|copy| copy.worth);
        // An import is a guess at what will be wanted, and must not cost what is known to be.
        let untried = ranked.iter().chain(&newcomer).filter(|copy| copy.untried);
        if let Some(dearest) = untried.map(|copy| copy.worth).max() {
            let in_use = ranked.iter_mut().filter(|copy| copy.in_use);
            in_use.for_each(|copy| copy.worth = copy.worth.max(dearest));
            ranked.sort_by_key(|copy| (copy.worth, copy.in_use));
        }
        let shares = scale.appraiser.catalog.shares();
        if shares.has_teams() {
            held.extend(newcomer);
            let loads = others.and(copies.iter().chain(&newcomer));
            // A disk that is full leaves less to divide than the capacity.
            let room = self.capacity.min(self.used + newcomer.map_or(0, |it| it.blob.size));
            fairness::order(&mut ranked, &held, loads, (shares, room));
        }
        ranked
    }

    fn appraise_all(&self, digests: impl Iterator<Item = Digest>, scale: Scale) -> Vec<Appraisal> {
        digests.filter_map(|digest| self.appraise(digest, scale)).collect()
    }

    fn appraise(
        &self,
        digest: Digest,
        Scale { appraiser, roles, now }: Scale,
    ) -> Option<Appraisal> {
        let &Stored { size, read, .. } = self.blobs.peek(&digest)?;
        let role = appraiser.catalog.blobs().id_of(digest).map_or(Role::Last, |id| roles.of(id));
        let read = read.map(|(number, at)| LocalRead {
            ago: now.saturating_duration_since(at),
            is_hot: number > self.shortlist.cooled && size <= self.capacity / HOT_PART,
        });
        Some(appraiser.appraise_read(Blob { digest, size }, role, read))
    }
}
