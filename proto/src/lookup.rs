//! The trait for looking a program up, which both a client and a node's own process implement.

use bytes::Bytes;
use tpucache_core::{Program, ProgramRef, Result};

pub trait Lookup {
    /// The program, or `None` if its entry has no such sub-entry. An unknown key, uid or index
    /// is `NotFound`. What is returned stays valid after the program is evicted or removed.
    fn lookup(
        &self,
        at: &ProgramRef,
    ) -> impl Future<Output = Result<Option<Program<Bytes>>>> + Send;
}
