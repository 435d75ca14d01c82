//! What one copy of a blob adds to the cluster's others.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{BlobId, BlobIds};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Role {
    /// The other copies are safe without this one.
    Spare,
    /// The others are fairly safe: on one stable node, or on hosts of several failure domains.
    Backup,
    /// One preemption could take all the others.
    Anchor,
    /// There is no other copy, for all that is known.
    #[default]
    Last,
    /// One of the two copies that a recent put has waited for.
    Promised,
}

/// The roles of one node's copies.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Roles(BTreeMap<Role, BlobIds>);

impl Roles {
    pub fn of(&self, blob_id: BlobId) -> Role {
        let found = self.0.iter().find(|(_, blob_ids)| blob_ids.contains(blob_id));
        found.map_or(Role::Last, |(&role, _)| role)
    }

    /// Returns whether that is news.
    pub fn set(&mut self, blob_id: BlobId, role: Role) -> bool {
        let old = self.of(blob_id);
        self.0.entry(old).and_modify(|blob_ids| _ = blob_ids.remove(blob_id));
        if role != Role::Last {
            self.0.entry(role).or_default().insert(blob_id);
        }
        old != role
    }
}
