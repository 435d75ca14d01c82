//! The remote lookup: an LRU bounded by bytes, and one fetch for all who ask at once.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use futures::FutureExt;
use futures::future::{BoxFuture, WeakShared};
use lru::LruCache;
use parking_lot::Mutex;
use tpucache_core::{Program, ProgramRef, Result};

use crate::caller::Caller;
use crate::read::{self, Fetched};

/// `None` if the entry has no such sub-entry.
type Answer = Option<Program<Bytes>>;

/// What even an empty answer is counted as, so that their number is bounded too.
const LEAST_BYTES: u64 = 64;

pub struct LookupCache(Mutex<State>);

struct State {
    limit: u64,
    bytes: u64,
    kept: LruCache<ProgramRef, Answer>,
    /// Weak, so that a fetch ends when all who wait for it are cancelled.
    fetching: HashMap<ProgramRef, WeakShared<BoxFuture<'static, Result<Answer>>>>,
}

impl LookupCache {
    pub fn new(limit: u64) -> LookupCache {
        LookupCache(Mutex::new(State {
            limit,
            bytes: 0,
            kept: LruCache::unbounded(),
            fetching: HashMap::new(),
        }))
    }

    pub async fn lookup(self: &Arc<Self>, caller: &Caller, at: &ProgramRef) -> Result<Answer> {
        let fetch = {
            let mut state = self.0.lock();
            if let Some(answer) = state.kept.get(at) {
                return Ok(answer.clone());
            }
            state.fetching.get(at).and_then(WeakShared::upgrade).unwrap_or_else(|| {
                let fetch =
                    fetch(Fetching { cache: self.clone(), caller: caller.clone(), at: at.clone() })
                        .boxed()
                        .shared();
                state.fetching.extend(fetch.downgrade().map(|weak| (at.clone(), weak)));
                fetch
            })
        };
        fetch.await
    }
}

impl State {
    /// Returns what was evicted, to be freed outside the lock. The newest always stays.
    fn keep(&mut self, at: ProgramRef, answer: Answer) -> Vec<Answer> {
        let mut evicted = Vec::new();
        if self.limit > 0 && !self.kept.contains(&at) {
            self.bytes += weight(&answer);
            self.kept.put(at, answer);
        }
        while self.bytes > self.limit
            && self.kept.len() > 1
            && let Some((_, oldest)) = self.kept.pop_lru()
        {
            self.bytes -= weight(&oldest);
            evicted.push(oldest);
        }
        evicted
    }
}

fn weight(answer: &Answer) -> u64 {
    LEAST_BYTES.max(answer.iter().flat_map(Program::parts).map(|part| part.len() as u64).sum())
}

/// Takes a fetch off the list when it ends or is cancelled.
struct Fetching {
    cache: Arc<LookupCache>,
    caller: Caller,
    at: ProgramRef,
}

impl Drop for Fetching {
    fn drop(&mut self) {
        self.cache.0.lock().fetching.remove(&self.at);
    }
}

async fn fetch(fetching: Fetching) -> Result<Answer> {
    let Fetched { header, executable, mut metadata } =
        read::fetch(&fetching.caller, &fetching.at, false).await?;
    let executable = executable.into_bytes()?;
    let answer = header.program.map(|sizes| Program {
        executable,
        compiler_metadata: metadata.split_to(sizes.compiler_metadata_size as usize),
        host_compute_metadata: metadata,
        may_modify_variables: sizes.may_modify_variables,
    });
    let evicted = fetching.cache.0.lock().keep(fetching.at.clone(), answer.clone());
    drop(evicted);
    Ok(answer)
}
