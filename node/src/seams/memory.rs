//! The allocator, which belongs to the program that runs the node.

use std::sync::OnceLock;

/// Returns freed memory to the host, sooner than the allocator would.
pub static GIVE_BACK: OnceLock<fn()> = OnceLock::new();

pub(crate) fn give_back() {
    GIVE_BACK.get().into_iter().for_each(|give_back| give_back());
}
