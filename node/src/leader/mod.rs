//! What a node does while it leads: the I/O around the core's `Leader`.

mod absentees;
mod bucket;
mod feed;
mod leadership;
mod tenure;
mod uplinks;
mod voters;

pub use self::leadership::Leadership;
pub use self::tenure::Office;
pub use self::uplinks::{UplinkReply, Uplinks};
