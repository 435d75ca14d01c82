//! The ids by which a node knows a repeated request, so that it acts only once.

use bytes::Bytes;
use tpucache_core::RequestId;

pub fn new_request_id() -> Bytes {
    Bytes::copy_from_slice(&random_id().0)
}

/// The bytes come from the kernel, since a generator in this process would repeat them after a fork.
pub fn random_id() -> RequestId {
    let mut id = [0; 16];
    getrandom::fill(&mut id).expect("the kernel has random bytes");
    RequestId(id)
}
