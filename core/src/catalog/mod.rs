//! The replicated state machine: every node applies the same changes and gets the same catalog.

mod absorb;
mod answers;
mod backlog;
mod blobs;
mod blocks;
mod bucket;
mod change;
mod entries;
mod execute;
mod fingerprints;
mod image;
mod removals;
mod rounds;
mod state;
mod statistics;
mod tasks;

pub use backlog::{Backlog, Chore, Serial};
pub use blobs::{BlobChanges, BlobTable};
pub use blocks::{Block, Blocks};
pub use change::{BucketCommand, Change, Command, Outcome};
pub use entries::{Account, Entries, Listing, Returns};
pub use fingerprints::{FingerprintRow, Fingerprints};
pub use image::Image;
pub use removals::{RecentRemovals, RemovalCause};
pub use rounds::{Round, Rounds};
pub use state::Catalog;
pub use statistics::{Bulletin, Statistics};
pub use tasks::Task;
