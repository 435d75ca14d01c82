//! Bundles: a cache, or a part of one, as a single file. docs/bundles.md describes the format.

mod index;
mod lookups;
mod reader;
mod writer;

pub use self::index::{Block, Contents, Entry, Fingerprint, Index, Name, Part};
pub use self::lookups::Bundle;
pub use self::reader::Reader;
pub use self::writer::Writer;

/// The newest format that this build reads, and the one that it writes.
const FORMAT: u32 = 1;
/// The first member, which holds `tpucache bundle FORMAT`.
const FORMAT_NAME: &str = "format";
const INDEX_NAME: &str = "index.json";

/// Parts are compressed together up to this size, since programs have much in common. A larger one
/// has a member to itself.
const SHARED_BYTES: u64 = 4 << 20;
const WINDOW_LOG: u32 = 23;

const MOST_INDEX_BYTES: u64 = 256 << 20;
const MOST_MEMBERS: u32 = 200_000;

fn member_name(number: u32) -> String {
    format!("data/{number:06}.zst")
}
