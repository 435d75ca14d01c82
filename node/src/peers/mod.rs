//! Connections between nodes. Each has one purpose, so a transfer never delays a heartbeat.

mod handshake;
mod link;
mod reach;

pub use self::handshake::{ADDRESSES_PER_SEED, Call, Peers, Purpose};
#[cfg(test)]
pub use self::handshake::{Hello, Reply};
pub use self::link::{Link, Reader, Writer, frame};
pub use self::reach::Reach;
