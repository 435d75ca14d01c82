//! A node's own policy.

mod asks;
mod epochs;
mod health;
mod identity;
mod leaving;
mod link;

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use tpucache_core::contacts::{Contact, Contacts};

use crate::world::member;

/// So many seconds into a test.
fn at(seconds: u64) -> Instant {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    *START + Duration::from_secs(seconds)
}

/// The contacts of a node that has seen these nodes up.
fn linked(ids: &[u64]) -> Contacts {
    ids.iter().map(|&id| Contact { member: member(id), up: true, voter: false }).collect()
}
