//! Compiling once for the cluster, and never being in the way of the compile.

use std::collections::VecDeque;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use tpucache_core::notes::COMPILE_SECONDS;
use tpucache_core::{Error, Result};

use crate::{Claim, Client, Declined, Executable, Key, PutOptions, Value, Wait};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(3600);
/// After a compile this long, a cache that failed before it is worth another try.
const RETRY_AFTER: Duration = Duration::from_secs(10);

/// How often a worker with nothing to do looks over the keys that others are compiling.
const SWEEP_EVERY: Duration = Duration::from_millis(500);
const SWEEP_PER_KEY: Duration = Duration::from_millis(20);

tokio::task_local! {
    /// Set inside a `compile`, whose caller may hold the very lease that it would wait for.
    static COMPILING: ();
}

impl Client {
    /// The key's value, compiled by one worker of the cluster while the others wait.
    ///
    /// It fails only with the error of `compile`, or with `InvalidArgument`. If the cache cannot
    /// help, or the lease holder is still at work after `timeout` (an hour by default), it warns
    /// and calls `compile`.
    pub async fn get_or_compile<E: From<Error>, F: Future<Output = Result<Value, E>>>(
        &self,
        key: &Key,
        compile: impl FnOnce() -> F,
        timeout: Option<Duration>,
    ) -> Result<Executable, E> {
        self.read_or_compile(key, Ok, compile, timeout).await
    }

    /// [`get_or_compile`](Self::get_or_compile), and then `read`, such as
    /// [`Executable::into_bytes`]. If that fails on the node's file, it warns and compiles.
    pub async fn read_or_compile<T, E: From<Error>, F: Future<Output = Result<Value, E>>>(
        &self,
        key: &Key,
        read: impl Fn(Executable) -> Result<T>,
        compile: impl FnOnce() -> F,
        timeout: Option<Duration>,
    ) -> Result<T, E> {
        let client = self.impatient();
        let claim = client.claim(key, waiting(timeout.unwrap_or(DEFAULT_TIMEOUT)), |_| ()).await;
        client.settle(key, claim, read, compile).await
    }

    /// The values of all the keys, in order. `compile` is given the index of a key.
    ///
    /// It leases one key at a time, and waits only when all that are left are being compiled, so
    /// workers that ask for the same keys share the work without knowing of each other.
    pub async fn get_or_compile_all<E: From<Error>, F: Future<Output = Result<Value, E>>>(
        &self,
        keys: &[Key],
        mut compile: impl FnMut(usize) -> F,
        timeout: Option<Duration>,
    ) -> Result<Vec<bytes::Bytes>, E> {
        keys.iter().try_for_each(Key::check)?;
        let client = self.impatient();
        let mut values = vec![bytes::Bytes::new(); keys.len()];
        let mut left: VecDeque<usize> = (0..keys.len()).collect();
        let (mut busy_in_a_row, mut idle_since) = (0, Instant::now());
        while let Some(index) = left.pop_front() {
            let all_busy = busy_in_a_row > left.len();
            let patience =
                waiting(timeout.unwrap_or(DEFAULT_TIMEOUT).saturating_sub(idle_since.elapsed()));
            // Any of the other keys may fall free meanwhile, so a wait for one is cut short.
            let glance = SWEEP_EVERY.max(SWEEP_PER_KEY * left.len() as u32);
            let (wait, last_try) = match patience {
                _ if !all_busy => (Wait::No, false),
                Wait::UpTo(span) if span > glance && !left.is_empty() => {
                    (Wait::UpTo(glance), false)
                }
                patience => (patience, true),
            };
            match client.claim(&keys[index], wait, |_| ()).await {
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
                    values[index] = client.settle(key, claim, read, || compile(index)).await?;
                    (busy_in_a_row, idle_since) =
                        (0, if out_of_patience { idle_since } else { Instant::now() });
                }
            }
        }
        Ok(values)
    }

    async fn settle<T, E: From<Error>, F: Future<Output = Result<Value, E>>>(
        &self,
        key: &Key,
        claim: Result<Claim>,
        read: impl Fn(Executable) -> Result<T>,
        compile: impl FnOnce() -> F,
    ) -> Result<T, E> {
        let (mut lease, mut store_after) = (None, Duration::ZERO);
        match claim {
            Ok(Claim::Found(found)) => match read(found.executable) {
                Ok(value) => return Ok(value),
                Err(error) => {
                    self.warn_once(&error.to_string());
                    store_after = Duration::MAX;
                }
            },
            Ok(Claim::Lease(granted)) => lease = Some(granted),
            Ok(Claim::Declined(Declined::Timeout { holder })) => {
                self.warn(&format!(
                    "gave up waiting for {holder}, which is still compiling; compiling here too"
                ));
            }
            Ok(Claim::Declined(Declined::ReadOnly)) => {
                self.warn_once("the token is only for reading");
                store_after = Duration::MAX;
            }
            Ok(Claim::Declined(Declined::Busy { .. } | Declined::LetGo)) => {}
            Err(error @ Error::InvalidArgument(_)) => return Err(error.into()),
            Err(error) => {
                self.warn_once(&error.to_string());
                store_after = RETRY_AFTER;
            }
        }
        let started = Instant::now();
        let outcome = async {
            let value = COMPILING.scope((), async { compile().await }).await?;
            value.sizes()?;
            let took = started.elapsed();
            let created =
                if took >= store_after { self.store(key, &value, took).await } else { None };
            let winner = match created {
                Some(true) => {
                    if let Some(lease) = lease.take() {
                        lease.forget();
                    }
                    None
                }
                // All run the same bytes, those of the worker that was first.
                Some(false) => self.find(key).await.ok().flatten(),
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
    async fn store(&self, key: &Key, value: &Value, took: Duration) -> Option<bool> {
        let notes = [(COMPILE_SECONDS.into(), format!("{:.3}", took.as_secs_f64()))].into();
        let options = PutOptions { no_wait: true, notes, ..PutOptions::default() };
        let put = self.put_with(key, value, options);
        let info = put.await.inspect_err(|error| self.warn_once(&error.to_string())).ok()?;
        self.shared.warned.store(false, Ordering::Relaxed);
        Some(info.created)
    }

    /// Once for each spell in which the cache is of no use.
    fn warn_once(&self, why: &str) {
        if !self.shared.warned.swap(true, Ordering::Relaxed) {
            self.warn(&format!("compiling without the cache: {why}"));
        }
    }
}

fn waiting(timeout: Duration) -> Wait {
    COMPILING.try_with(|()| Wait::No).unwrap_or(Wait::UpTo(timeout))
}
