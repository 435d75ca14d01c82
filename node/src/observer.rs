//! What a node does as its replica changes: steps its tenure, and squares its store with the news.

use tpucache_core::catalog::{Catalog, Change, Outcome, Turnover};

use crate::node::Node;
use crate::raft::Observer;

impl Observer for Node {
    fn applied(
        &self,
        catalog: &Catalog,
        index: u64,
        change: &Change,
        outcome: Outcome,
        turnover: &Turnover,
    ) {
        let tenure = self.tenure.borrow().clone();
        if let Some(tenure) = tenure {
            tenure.step_at(catalog, index, |leader, step| {
                leader.applied(change, outcome, turnover, step)
            });
        }
        // The leader takes it that the node of a put holds its blobs, so that node owns up if not.
        let mine = change.ticket.is_some_and(|ticket| ticket.node == self.me.id);
        let news =
            turnover.added.iter().copied().filter(|&digest| mine || self.store.contains(digest));
        self.uplink.tell(|| self.holdings(catalog, news));
        self.keeper.suspect(
            turnover
                .dropped
                .iter()
                .map(|&(digest, _)| digest)
                .filter(|&digest| self.store.contains(digest)),
        );
    }

    fn replaced(&self, catalog: &Catalog) {
        self.tenure.borrow().iter().for_each(|tenure| tenure.end());
        self.uplink.tell(|| self.holdings(catalog, self.store.digests()));
        self.keeper.suspect(self.store.digests());
    }
}
