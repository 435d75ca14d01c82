//! `entries/`: an entry's listing, under the hash of each of its names.

use std::io;

use object_store::path::Path;
use tpucache_core::catalog::Listing;
use tpucache_core::{Digest, Key};

use super::{Bucket, if_present};

pub(super) const FOLDER: &str = "entries";

/// A key is a user's text, and is never a path.
pub(super) fn path(name: &Key) -> Path {
    format!("{FOLDER}/{}", Digest::of(name.to_string().as_bytes())).into()
}

impl Bucket {
    /// A record that lies under another key's name is passed over.
    pub(super) async fn record(&self, at: &Path) -> io::Result<Option<Listing>> {
        let listing: Option<Listing> = if_present(self.read(at).await)?.flatten();
        Ok(listing.filter(|Listing { entry, .. }| {
            entry.key.names().any(|name| path(&name) == *at)
                && entry.programs.map(|blob| blob.size).check().is_ok()
        }))
    }
}
