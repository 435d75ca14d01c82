//! What the cache is used for: its biggest and busiest entries, its compiles and its misses.

use std::cmp::Reverse;
use std::collections::HashMap;

use tpucache_core::Uid;
use tpucache_core::catalog::{Catalog, Listing};
use tpucache_core::uplink::{Answer, Ask};
use tpucache_core::why::About;
use tpucache_proto::v1::{ActivityResponse, EntryInfo};

use crate::node::Node;

const TOP: usize = 10;

/// The leader's counts of hits, where they are ahead of the catalog's.
pub struct FreshHits(HashMap<Uid, u64>);

impl FreshHits {
    pub fn describe(&self, catalog: &Catalog, listing: &Listing) -> EntryInfo {
        EntryInfo { hits: self.of(catalog, listing), ..listing.into() }
    }

    fn of(&self, catalog: &Catalog, listing: &Listing) -> u64 {
        let uid = listing.entry.uid;
        catalog.hits(uid).max(self.0.get(&uid).copied().unwrap_or_default())
    }
}

impl Node {
    pub async fn activity(&self) -> ActivityResponse {
        let (hits, compiles, (cases, partial)) = tokio::join!(
            self.fresh_hits(None),
            self.consult(Ask::Compiles),
            self.cases_in_cluster(&About::Lately)
        );
        let compiles = if let Some(Answer::Compiles(all)) = compiles { all } else { Vec::new() };
        let catalog = self.replica.read();
        let describe = |listing| hits.describe(&catalog, listing);
        ActivityResponse {
            biggest: top(&catalog, |listing| listing.entry.size()).map(describe).collect(),
            most_used: top(&catalog, |listing| hits.of(&catalog, listing)).map(describe).collect(),
            compiles: compiles.into_iter().map(Into::into).collect(),
            misses: cases.misses.into_iter().map(Into::into).collect(),
            inactive_workers: cases.inactive.into_iter().map(Into::into).collect(),
            partial,
        }
    }

    /// Of one entry, or of all. This node's own hits go ahead of the question.
    pub async fn fresh_hits(&self, only: Option<Uid>) -> FreshHits {
        if self.uplink.leader().is_some() {
            self.uplink.tell(|| self.usage.report());
        }
        match self.consult(Ask::Hits(only)).await {
            Some(Answer::Hits(hits)) => FreshHits(hits.into_iter().collect()),
            _ => FreshHits(HashMap::new()),
        }
    }
}

/// The entries that score highest, and above zero.
fn top(catalog: &Catalog, score: impl Fn(&Listing) -> u64) -> impl Iterator<Item = &Listing> {
    let rank = |(score, listing): &(u64, &Listing)| (Reverse(*score), listing.entry.uid);
    let scored = catalog.entries().iter().map(|listing| (score(listing), listing));
    let mut scored: Vec<_> = scored.filter(|&(score, _)| score > 0).collect();
    if scored.len() > TOP {
        scored.select_nth_unstable_by_key(TOP, rank);
        scored.truncate(TOP);
    }
    scored.sort_by_key(rank);
    scored.into_iter().map(|(_, listing)| listing)
}
