//! The blob store: files named by their digest, each verified before it is handed out.
//!
//! Whatever opens, writes or deletes a file here blocks.

mod admit;
mod draft;
mod file;
mod index;
mod room;
mod verify;
mod writeback;

pub use self::admit::{Hold, Unsynced};
pub use self::draft::{Draft, Finished, OffThread};
pub use self::file::BlobFile;
pub use self::index::{Check, Store, disk_error};
pub use self::room::Reservation;
