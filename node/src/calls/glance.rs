//! A look at the replica alone, for a worker that would rather miss than ask the leader.

use std::cmp::Reverse;
use std::collections::HashSet;

use tpucache_core::access::Grant;
use tpucache_core::{Key, Result};
use tpucache_proto::v1::{GlanceRequest, GlanceResponse};

use super::read::Reads;

/// Of the values, so that an answer fits in the frame of a hot call.
const MOST_BYTES: usize = 192 << 10;
/// What a value takes in a message beside its text.
const FIELD_BYTES: usize = 4;

impl Reads {
    pub fn glance(
        &self,
        grant: &Grant,
        GlanceRequest { keys, note }: GlanceRequest,
    ) -> Result<GlanceResponse> {
        let keys = keys.into_iter().map(Key::plain).collect::<Result<Vec<_>>>()?;
        let catalog = self.replica.read();
        let entries = catalog.entries();
        let first = keys.first().filter(|_| !note.is_empty());
        let of_team = |team| first.into_iter().flat_map(move |key| entries.siblings(team, key));
        let mut siblings = Vec::from_iter(grant.sources().flat_map(of_team));
        siblings.sort_by_cached_key(|entry| {
            Reverse(entries.listing(entry.uid).map(|listing| listing.used))
        });
        let (mut seen, mut bytes) = (HashSet::new(), 0);
        let values = siblings.iter().filter_map(|entry| entry.notes.get(&note));
        let values = values.filter(|&value| seen.insert(value)).take_while(|value| {
            bytes += FIELD_BYTES + value.len();
            bytes <= MOST_BYTES
        });
        Ok(GlanceResponse {
            // The bucket may hold entries that the catalog lacks.
            listed: catalog.backlog().url().is_some()
                || keys
                    .iter()
                    .flat_map(|key| grant.places(key))
                    .any(|it| entries.named(&it).is_some()),
            has_blocks: grant.sources().any(|it| catalog.blocks().of_team(it).next().is_some()),
            values: values.map(Into::into).collect(),
        })
    }
}
