//! What the cache is used for: its biggest and busiest entries, its compiles and its misses.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;

use tpucache_core::access::Grant;
use tpucache_core::catalog::{Catalog, Listing};
use tpucache_core::text::printable;
use tpucache_core::uplink::{Answer, Ask, Compile};
use tpucache_core::why::About;
use tpucache_core::{Entry, Key, Locator, Scope, Uid, notes};
use tpucache_proto::v1::{ActivityResponse, EntryInfo};

use super::why::Misses;
use crate::replica::Replica;
use crate::seams::clock::now;
use crate::uplink::Uplink;
use crate::usage::Usage;

const TOP: usize = 10;

/// The leader's counts of hits, where they are ahead of the catalog's.
struct FreshHits(HashMap<Uid, u64>);

impl FreshHits {
    fn describe(&self, catalog: &Catalog, listing: &Listing) -> EntryInfo {
        let hits = self.of(catalog, listing);
        let is_in_use = hits > catalog.hits(listing.entry.uid);
        let used = if is_in_use { now() } else { catalog.last_use(listing) };
        EntryInfo { hits, used_unix_ms: used.0, ..listing.into() }
    }

    fn of(&self, catalog: &Catalog, listing: &Listing) -> u64 {
        let uid = listing.entry.uid;
        catalog.hits(uid).max(self.0.get(&uid).copied().unwrap_or_default())
    }
}

#[derive(Clone)]
pub struct Activity {
    pub(crate) replica: Arc<Replica>,
    pub(crate) uplink: Arc<Uplink>,
    pub(crate) usage: Arc<Usage>,
    pub(crate) misses: Misses,
}

impl Activity {
    pub async fn summary(&self, scope: Scope) -> ActivityResponse {
        let (hits, compiles, (reports, partial)) = tokio::join!(
            self.fresh_hits(None),
            self.compiles(scope),
            self.misses.in_cluster(scope, &About::Lately)
        );
        let compiles = compiles.unwrap_or_default();
        let catalog = self.replica.read();
        let describe = |listing| hits.describe(&catalog, listing);
        ActivityResponse {
            biggest: top(&catalog, scope, |listing| listing.entry.size()).map(describe).collect(),
            most_used: top(&catalog, scope, |listing| hits.of(&catalog, listing))
                .map(describe)
                .collect(),
            compiles: compiles.into_iter().map(Into::into).collect(),
            misses: reports.misses.into_iter().map(Into::into).collect(),
            inactive_workers: reports.inactive.into_iter().map(Into::into).collect(),
            partial,
        }
    }

    /// The leases that are held, if the leader tells.
    pub async fn compiles(&self, scope: Scope) -> Option<Vec<Compile>> {
        let answer = self.uplink.consult(Ask::Compiles.within(scope)).await?;
        let Answer::Compiles(all) = answer else { return None };
        Some(all)
    }

    pub async fn describe(&self, listing: &Listing) -> EntryInfo {
        self.fresh_hits(Some(listing.entry.uid)).await.describe(&self.replica.read(), listing)
    }

    /// The entries are described as they are asked for, since there may be very many.
    pub async fn describe_all(
        &self,
        listings: Vec<Listing>,
    ) -> impl Iterator<Item = EntryInfo> + use<> {
        let (hits, replica) = (self.fresh_hits(None).await, self.replica.clone());
        listings.into_iter().map(move |listing| hits.describe(&replica.read(), &listing))
    }

    /// The entries whose key or job holds every word of the query, in key order: the first `most`
    /// of them, and how many there are.
    pub async fn search(&self, scope: Scope, query: &str, most: usize) -> (Vec<EntryInfo>, usize) {
        let (hits, query) = (self.fresh_hits(None).await, query.to_lowercase());
        let matches = |listing: &&Listing| {
            let Entry { key, notes, .. } = &*listing.entry;
            let text = format!("{key} {}", notes.get(notes::JOB).unwrap_or_default());
            let text = printable(&text).to_lowercase();
            query.split_whitespace().all(|word| text.contains(word))
        };
        let all = Vec::from_iter(self.replica.read().entries().with_prefix(scope, "").cloned());
        let (found, catalog) = (Vec::from_iter(all.iter().filter(matches)), self.replica.read());
        (found.iter().take(most).map(|it| hits.describe(&catalog, it)).collect(), found.len())
    }

    /// The entries that these keys have, by this node's replica.
    pub async fn of_keys(&self, grant: &Grant, keys: &[Key]) -> Vec<EntryInfo> {
        let (hits, catalog) = (self.fresh_hits(None).await, self.replica.read());
        let found = keys.iter().filter_map(|key| grant.find(&catalog, &Locator::Key(key.clone())));
        let listings = found.filter_map(|entry| catalog.entries().listing(entry.uid));
        listings.map(|listing| hits.describe(&catalog, listing)).collect()
    }

    /// The counts of one entry, or of all. This node's own hits go ahead of the question.
    async fn fresh_hits(&self, only: Option<Uid>) -> FreshHits {
        self.usage.report(&self.uplink);
        match self.uplink.consult(Ask::Hits(only)).await {
            Some(Answer::Hits(hits)) => FreshHits(hits.into_iter().collect()),
            _ => FreshHits(HashMap::new()),
        }
    }
}

/// The entries that score highest, and above zero.
fn top(
    catalog: &Catalog,
    scope: Scope,
    score: impl Fn(&Listing) -> u64,
) -> impl Iterator<Item = &Listing> {
    let rank = |(score, listing): &(u64, &Listing)| (Reverse(*score), listing.entry.uid);
    let within = catalog.entries().iter().filter(|it| scope.covers(it.entry.key.team()));
    let scored = within.map(|listing| (score(listing), listing));
    let mut scored: Vec<_> = scored.filter(|&(score, _)| score > 0).collect();
    if scored.len() > TOP {
        scored.select_nth_unstable_by_key(TOP, rank);
        scored.truncate(TOP);
    }
    scored.sort_by_key(rank);
    scored.into_iter().map(|(_, listing)| listing)
}
