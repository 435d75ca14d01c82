//! `get_or_compile`: one worker of the cluster compiles, and a failing cache never fails the job.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use tpucache_core::notes::COMPILE_SECONDS;
use tpucache_core::{Error, Result};

use crate::caller::Caller;
use crate::claim::{Claim, Declined, Wait, claim};
use crate::executable::Executable;
use crate::key::{Key, Sessions};
use crate::read::find;
use crate::value::Value;
use crate::write::{PutOptions, Writer};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(3600);
/// However short the timeout, a program that exists gets this long to arrive.
const LEAST_SLACK: Duration = Duration::from_secs(2);
/// After a compile this long, a cache that failed before it is worth another try.
const RETRY_AFTER: Duration = Duration::from_secs(10);

/// How often a worker with nothing to do looks over the keys that others are compiling.
const SWEEP_EVERY: Duration = Duration::from_millis(500);
const SWEEP_PER_KEY: Duration = Duration::from_millis(20);

tokio::task_local! {
    /// Set inside a `compile`, whose caller may hold the very lease that it would wait for.
    static COMPILING: ();
}

/// Claims a key, and then reads its value or else compiles and puts one.
pub struct CompileOnce {
    sessions: Arc<Sessions>,
    writer: Arc<Writer>,
    /// Whether the user has been told that compiles go uncached.
    warned: AtomicBool,
}

impl CompileOnce {
    pub fn new(sessions: Arc<Sessions>, writer: Arc<Writer>) -> CompileOnce {
        CompileOnce { sessions, writer, warned: AtomicBool::new(false) }
    }

    pub async fn read_or_compile<T, E: From<Error>, F: Future<Output = Result<Value, E>>>(
        &self,
        caller: &Caller,
        key: &Key,
        read: impl Fn(Executable) -> Result<T>,
        compile: impl FnOnce() -> F,
        timeout: Option<Duration>,
    ) -> Result<T, E> {
        let timeout = timeout.unwrap_or(DEFAULT_TIMEOUT);
        let caller = &caller.compiling_within(timeout.max(LEAST_SLACK));
        let claim = claim(caller, &self.sessions, key, waiting(timeout), |_| ()).await;
        self.resolve(caller, key, claim, read, compile).await
    }

    pub async fn get_or_compile_all<E: From<Error>, F: Future<Output = Result<Value, E>>>(
        &self,
        caller: &Caller,
        keys: &[Key],
        mut compile: impl FnMut(usize) -> F,
        timeout: Option<Duration>,
    ) -> Result<Vec<bytes::Bytes>, E> {
        keys.iter().try_for_each(Key::check)?;
        let caller = &caller.compiling_within(timeout.unwrap_or(DEFAULT_TIMEOUT).max(LEAST_SLACK));
        let mut values = vec![bytes::Bytes::new(); keys.len()];
        let mut left: VecDeque<usize> = (0..keys.len()).collect();
        let (mut busy_in_a_row, mut idle_since) = (0, Instant::now());
        while let Some(index) = left.pop_front() {
            let all_busy = busy_in_a_row > left.len();
            let patience =
                waiting(timeout.unwrap_or(DEFAULT_TIMEOUT).saturating_sub(idle_since.elapsed()));
            // Any of the other keys may fall free meanwhile, so a wait for one is cut short.
            let one_sweep = SWEEP_EVERY.max(SWEEP_PER_KEY * left.len() as u32);
            let (wait, last_try) = match patience {
                _ if !all_busy => (Wait::No, false),
                Wait::UpTo(span) if span > one_sweep && !left.is_empty() => {
                    (Wait::UpTo(one_sweep), false)
                }
                patience => (patience, true),
            };
            match claim(caller, &self.sessions, &keys[index], wait, |_| ()).await {
                Ok(Claim::Declined(Declined::Busy { .. } | Declined::Timeout { .. }))
                    if !last_try =>
                {
                    left.push_back(index);
                    busy_in_a_row = if all_busy { 1 } else { busy_in_a_row + 1 };
                }
                claim => {
                    let out_of_patience =
                        matches!(claim, Ok(Claim::Declined(Declined::Timeout { .. })));
                    // Copied at once, or a long list would hold a descriptor for each key.
                    let (key, read) = (&keys[index], Executable::into_bytes);
                    values[index] =
                        self.resolve(caller, key, claim, read, || compile(index)).await?;
                    (busy_in_a_row, idle_since) =
                        (0, if out_of_patience { idle_since } else { Instant::now() });
                }
            }
        }
        Ok(values)
    }

    /// Turns a claim's answer into a value: the entry that it found, or else a new compile.
    async fn resolve<T, E: From<Error>, F: Future<Output = Result<Value, E>>>(
        &self,
        caller: &Caller,
        key: &Key,
        claim: Result<Claim>,
        read: impl Fn(Executable) -> Result<T>,
        compile: impl FnOnce() -> F,
    ) -> Result<T, E> {
        let (mut lease, mut store_after) = (None, Duration::ZERO);
        match claim {
            Ok(Claim::Found(found)) => match read(found.executable) {
                Ok(value) => return Ok(value),
                // The node has dropped its damaged copy, so the put takes the entry's place.
                Err(error) => self.warn_once(caller, &error.to_string()),
            },
            Ok(Claim::Lease(granted)) => lease = Some(granted),
            Ok(Claim::Declined(Declined::Timeout { holder })) => {
                caller.warn(&format!(
                    "gave up waiting for {holder}, which is still compiling; compiling here too"
                ));
            }
            Ok(Claim::Declined(Declined::ReadOnly)) => {
                self.warn_once(caller, "the token is only for reading");
                store_after = Duration::MAX;
            }
            Ok(Claim::Declined(Declined::Busy { .. } | Declined::LetGo)) => {}
            Err(error @ Error::InvalidArgument(_)) => return Err(error.into()),
            Err(error) => {
                self.warn_once(caller, &error.to_string());
                store_after = RETRY_AFTER;
            }
        }
        let started = Instant::now();
        let outcome = async {
            let value = COMPILING.scope((), async { compile().await }).await?;
            value.sizes()?;
            let took = started.elapsed();
            let created = if took >= store_after {
                self.store(caller, key, &value, took).await
            } else {
                None
            };
            let winner = match created {
                Some(true) => {
                    if let Some(lease) = lease.take() {
                        lease.forget();
                    }
                    None
                }
                // Another worker put first. Use its value, so that all workers run the same bytes.
                Some(false) => find(caller, &self.sessions, key).await.ok().flatten(),
                None => None,
            };
            let theirs = winner.and_then(|found| read(found.executable).ok());
            Ok(theirs.map_or_else(|| read(value.into_first()), Ok)?)
        };
        let outcome = Box::pin(outcome).await;
        if let Some(lease) = lease {
            lease.release().await;
        }
        outcome
    }

    /// Whether the value was the key's first, or `None` if it could not be put.
    async fn store(
        &self,
        caller: &Caller,
        key: &Key,
        value: &Value,
        took: Duration,
    ) -> Option<bool> {
        let notes = [(COMPILE_SECONDS.into(), format!("{:.3}", took.as_secs_f64()))].into();
        let options = PutOptions { no_wait: true, notes, ..PutOptions::default() };
        let put = self.writer.put(caller, key, value, options);
        let info =
            put.await.inspect_err(|error| self.warn_once(caller, &error.to_string())).ok()?;
        self.warned.fetch_and(!info.created, Ordering::Relaxed);
        Some(info.created)
    }

    /// Warns once for each outage. The next put that creates an entry ends the outage.
    fn warn_once(&self, caller: &Caller, why: &str) {
        if !self.warned.swap(true, Ordering::Relaxed) {
            caller.warn(&format!("compiling without the cache: {why}"));
        }
    }
}

fn waiting(timeout: Duration) -> Wait {
    COMPILING.try_with(|()| Wait::No).unwrap_or(Wait::UpTo(timeout))
}
