//! What a node does as its replica changes: steps its tenure, and squares its store with the news.

use std::sync::Arc;

use tpucache_core::NodeId;
use tpucache_core::catalog::{BlobChanges, Catalog, Change, Outcome};

use crate::inventory::Inventory;
use crate::leader::Office;
use crate::raft::Observer;

pub struct CatalogObserver {
    pub me: NodeId,
    pub office: Office,
    pub inventory: Arc<Inventory>,
}

impl Observer for CatalogObserver {
    fn applied(
        &self,
        catalog: &Catalog,
        index: u64,
        change: &Change,
        outcome: Outcome,
        blobs: &BlobChanges,
    ) {
        if let Some(tenure) = self.office.tenure() {
            tenure.step_at(catalog, index, |leader, step| {
                leader.applied(change, outcome, blobs, step)
            });
        }
        // The leader takes it that the node of a put holds its blobs, so that node owns up if not.
        let mine = change.ask_id.is_some_and(|ask| ask.node == self.me);
        let news =
            blobs.added.iter().copied().filter(|&it| mine || self.inventory.store.contains(it));
        self.inventory.report(catalog, news);
        self.inventory.suspect(blobs.dropped.iter().map(|&(digest, _)| digest));
    }

    fn replaced(&self, catalog: &Catalog) {
        self.office.tenure().iter().for_each(|tenure| tenure.end());
        let digests = self.inventory.store.digests();
        self.inventory.report(catalog, digests.iter().copied());
        self.inventory.suspect(digests);
    }
}
