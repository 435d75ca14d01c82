//! Blobs between nodes, in chunks that are checked before they are stored or passed on.

mod download;
mod downloads;
mod feed;
mod guesses;
mod intake;
mod piece;
mod precedence;
mod prefetch;
mod progress;
mod to_bucket;
mod upload;

pub use self::download::Sources;
pub use self::downloads::{Transfers, too_slow};
pub use self::feed::Feed;
#[cfg(test)]
pub use self::piece::Piece;
