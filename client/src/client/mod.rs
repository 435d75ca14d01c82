//! The client, and the calls that a job makes for its programs and its meetings.

mod cluster;
mod entries;
mod reports;
mod why;

use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tpucache_core::meeting::Kind;
use tpucache_core::{Error, Locator, Program, ProgramRef, Result};
use tpucache_proto::{Lookup, v1};

use crate::blocks::Blocks;
use crate::caller::Caller;
use crate::claim::{Claim, Wait, claim};
use crate::compile::CompileOnce;
use crate::executable::Executable;
use crate::fingerprints::Fingerprints;
use crate::jobs::Jobs;
use crate::key::{Key, Sessions};
use crate::lookup::LookupCache;
use crate::meet::{Meeting, meet};
use crate::options::Options;
use crate::read::{self, Incoming};
use crate::streams;
use crate::value::{Found, Value};
use crate::write::{EntryInfo, PutOptions, Writer};

/// Cheap to clone, and safe to share. It connects, and reconnects, when it is used.
#[derive(Clone)]
pub struct Client {
    caller: Caller,
    shared: Arc<Shared>,
}

struct Shared {
    sessions: Arc<Sessions>,
    writer: Arc<Writer>,
    lookups: Arc<LookupCache>,
    compile_once: CompileOnce,
}

impl Shared {
    fn new(memory_limit: u64) -> Arc<Shared> {
        let sessions = Arc::<Sessions>::default();
        let writer = Arc::new(Writer::new(sessions.clone()));
        let lookups = Arc::new(LookupCache::new(memory_limit));
        let compile_once = CompileOnce::new(sessions.clone(), writer.clone());
        Arc::new(Shared { sessions, writer, lookups, compile_once })
    }
}

impl Client {
    /// Does no I/O.
    pub fn new(options: Options) -> Result<Client> {
        Ok(Client { shared: Shared::new(options.memory_limit), caller: Caller::new(options)? })
    }

    /// The same client, but failing at once while its node is known to hang or to have no leader.
    /// An outage then costs a job a few seconds in all, and not for each program.
    pub fn impatient(&self) -> Client {
        self.with(self.caller.impatient())
    }

    /// The same client, but the node neither counts nor remembers its misses.
    pub fn uncounted(&self) -> Client {
        self.with(self.caller.uncounted())
    }

    /// The same client, for compiles that keep this process's CPU busy. Its leases tell whether
    /// they are awaited, and pass to a waiter if the process gets under a third of a core.
    pub fn watched(&self) -> Client {
        self.with(self.caller.watched())
    }

    /// The same client, for a caller that can compile what it does not get. A fetch fails if it
    /// is unlikely to beat the compile, and a put that is slow goes on in the background. Between
    /// them they cost a few seconds in all.
    pub fn compiling(&self) -> Client {
        self.with(self.caller.compiling_within(Duration::MAX))
    }

    /// The same client, with this job's name on its entries, leases and misses.
    pub fn for_job(&self, job: &str) -> Client {
        self.with(self.caller.for_job(job))
    }

    /// The same client, acting for this team. Only an admin's token may name another than its own.
    pub fn for_team(&self, team: &str) -> Client {
        // What this client remembers is of its own team.
        Client { caller: self.caller.for_team(team), shared: Shared::new(0) }
    }

    fn with(&self, caller: Caller) -> Client {
        Client { caller, shared: self.shared.clone() }
    }

    pub async fn find(&self, key: &Key) -> Result<Option<Found>> {
        read::find(&self.caller, &self.shared.sessions, key).await
    }

    /// The key's value, if the node on this host has it at hand. That counts as no hit or miss.
    pub async fn peek(&self, key: &Key) -> Result<Option<Found>> {
        Ok(read::peek(&self.caller, Locator::Key(key.in_full()?)).await)
    }

    /// The first main executable of the key's entry, checked against its digest.
    pub async fn get(&self, key: &Key) -> Result<Option<Bytes>> {
        self.read(key, Executable::into_bytes).await
    }

    /// [`find`](Self::find), and then `read`. A damaged program with no good copy is a miss.
    pub async fn read<T>(
        &self,
        key: &Key,
        read: impl Fn(Executable) -> Result<T>,
    ) -> Result<Option<T>> {
        match self.find(key).await?.map(|found| read(found.executable)).transpose() {
            Err(_) => self.find(key).await?.map(|found| read(found.executable)).transpose(),
            outcome => outcome,
        }
    }

    /// Like `get`, but a large executable on this host is mapped, and neither copied nor hashed.
    pub async fn view(&self, key: &Key) -> Result<Option<Bytes>> {
        self.find(key).await?.map(|found| found.executable.view()).transpose()
    }

    /// Like `get`, but in constant memory. After an error, `sink` holds nothing of use.
    pub async fn get_into<E: From<Error> + From<io::Error>>(
        &self,
        key: &Key,
        sink: &mut impl Write,
    ) -> Result<Option<u64>, E> {
        read::get_into(&self.caller, &self.shared.sessions, key, sink).await
    }

    /// Streams all parts of a program, to be copied elsewhere. That counts as no hit or miss.
    pub async fn open_copy(&self, at: &ProgramRef) -> Result<Option<Incoming>> {
        streams::open(&self.caller, at).await
    }

    /// Puts an entry whose bytes `write` gives. That runs on a thread of its own, and maybe again.
    pub async fn put_copy(
        &self,
        header: v1::PutHeader,
        write: impl Fn(&mut dyn Write) -> io::Result<()> + Send + Sync + 'static,
    ) -> Result<v1::PutResponse> {
        streams::put(&self.caller, header, write).await
    }

    /// The key's value, the lease to compile it, or neither. `on_wait` is told each holder of the
    /// lease that is waited for.
    pub async fn claim(&self, key: &Key, wait: Wait, on_wait: impl FnMut(&str)) -> Result<Claim> {
        claim(&self.caller, &self.shared.sessions, key, wait, on_wait).await
    }

    /// The key's value, compiled by one worker of the cluster while the others wait.
    ///
    /// It fails only with the error of `compile`, or with `InvalidArgument`. If the cache cannot
    /// help in time, or the lease holder is still at work after `timeout` (an hour by default), it warns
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
        self.shared.compile_once.read_or_compile(&self.caller, key, read, compile, timeout).await
    }

    /// The values of all the keys, in order. `compile` is given the index of a key.
    ///
    /// It leases one key at a time, and waits only when all that are left are being compiled, so
    /// workers that ask for the same keys share the work without knowing of each other.
    pub async fn get_or_compile_all<E: From<Error>, F: Future<Output = Result<Value, E>>>(
        &self,
        keys: &[Key],
        compile: impl FnMut(usize) -> F,
        timeout: Option<Duration>,
    ) -> Result<Vec<Bytes>, E> {
        self.shared.compile_once.get_or_compile_all(&self.caller, keys, compile, timeout).await
    }

    pub fn fingerprints(&self) -> Fingerprints<'_> {
        Fingerprints(&self.caller)
    }

    pub async fn barrier(&self, meeting: Meeting) -> Result<()> {
        meet(&self.caller, meeting, Kind::Barrier, Bytes::new(), async |_| Ok(Bytes::new()))
            .await
            .map(drop)
    }

    /// Returns if all members have the same value, and is a `Disagreement` if not.
    pub async fn agree(&self, meeting: Meeting, value: Bytes) -> Result<()> {
        meet(&self.caller, meeting, Kind::Agreement, value, async |_| Ok(Bytes::new()))
            .await
            .map(drop)
    }

    /// One member runs `function` over all the values, in rank order, and all get its result.
    pub async fn rendezvous<F>(
        &self,
        meeting: Meeting,
        value: Bytes,
        function: impl FnOnce(Vec<Bytes>) -> F,
    ) -> Result<Bytes>
    where
        F: Future<Output = Result<Bytes, String>>,
    {
        meet(&self.caller, meeting, Kind::Rendezvous, value, function).await
    }

    /// Returns once a second node holds the value, or at once if there is no second node.
    pub async fn put(&self, key: &Key, value: impl Into<Value>) -> Result<EntryInfo> {
        self.put_with(key, &value.into(), PutOptions::default()).await
    }

    pub async fn put_with(
        &self,
        key: &Key,
        value: &Value,
        options: PutOptions,
    ) -> Result<EntryInfo> {
        self.shared.writer.put(&self.caller, key, value, options).await
    }

    pub fn blocks(&self) -> Blocks<'_> {
        Blocks(&self.caller)
    }

    pub fn jobs(&self) -> Jobs<'_> {
        Jobs(&self.caller)
    }
}

impl Lookup for Client {
    async fn lookup(&self, at: &ProgramRef) -> Result<Option<Program<Bytes>>> {
        self.shared.lookups.lookup(&self.caller, at).await
    }
}
