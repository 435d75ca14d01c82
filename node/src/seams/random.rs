//! Random numbers. Like openraft's and those of hash maps, they descend from `getrandom`, which a
//! simulator replaces.

use rand::seq::IteratorRandom;
use tpucache_core::RequestId;

pub fn number() -> u64 {
    rand::random()
}

pub fn request_id() -> RequestId {
    RequestId(rand::random())
}

pub fn sample<T>(items: impl IntoIterator<Item = T>, most: usize) -> Vec<T> {
    items.into_iter().sample(&mut rand::rng(), most)
}
