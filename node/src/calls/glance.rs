//! A look at the replica alone, for a worker that would rather miss than ask the leader.

use std::collections::BTreeSet;

use tpucache_core::{Key, Result};
use tpucache_proto::v1::{GlanceRequest, GlanceResponse};

use crate::node::Node;

const MOST_VALUES: usize = 32;

impl Node {
    pub fn glance(&self, GlanceRequest { keys, note }: GlanceRequest) -> Result<GlanceResponse> {
        let keys = keys.into_iter().map(Key::plain).collect::<Result<Vec<_>>>()?;
        let catalog = self.replica.read();
        let entries = catalog.entries();
        let siblings = keys.first().filter(|_| !note.is_empty()).map(|key| entries.siblings(key));
        let values: BTreeSet<&str> =
            siblings.into_iter().flatten().filter_map(|entry| entry.notes.get(&note)).collect();
        Ok(GlanceResponse {
            // The bucket may hold entries that the catalog lacks.
            listed: catalog.backlog().url().is_some()
                || keys.iter().any(|key| entries.named(key).is_some()),
            values: values.into_iter().take(MOST_VALUES).map(Into::into).collect(),
        })
    }
}
