//! The object store behind the cluster, *the bucket* for short, and the format of its objects.
//!
//! The leader keeps it in step with the catalog. Any node may be told to read a blob from it, or to
//! upload one that it holds.

pub mod blobs;
pub mod blocks;
mod jobs;
mod listing;
mod location;
mod meter;
mod objects;
pub mod records;
mod sealed;

pub use self::location::BucketUrl;
pub use self::objects::{AT_ONCE, Bucket, is_throttled};
