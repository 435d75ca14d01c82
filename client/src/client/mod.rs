//! Every call that a worker can make. Those that take more than one request have their own file.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::TryStreamExt;
use tpucache_core::meeting::Kind;
use tpucache_core::{Epoch, Error, Locator, NodeId, Program, ProgramRef, Result, limits};
use tpucache_proto::Lookup;
use tpucache_proto::v1::local_request::Call;
use tpucache_proto::v1::local_response::Answer;
use tpucache_proto::v1::remove_request::Which;
use tpucache_proto::v1::why_request::About;
use tpucache_proto::v1::{self, ActivityRequest, DescribeRequest, ListRequest, PinRequest};
use tpucache_proto::v1::{RecoverRequest, RemoveRequest, ReportMissesRequest, ReportRequest};
use tpucache_proto::v1::{StatusRequest, WhyRequest};

use crate::blocks::Blocks;
use crate::caller::Caller;
use crate::claim::{Claim, Wait, claim};
use crate::compile::CompileOnce;
use crate::executable::Executable;
use crate::failure::{found, too_old};
use crate::fingerprints::Fingerprints;
use crate::jobs::Jobs;
use crate::key::{Key, Sessions};
use crate::lookup::LookupCache;
use crate::meet::{Meeting, meet};
use crate::options::Options;
use crate::read::{self, Incoming};
use crate::request_id::new_request_id;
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

    /// Returns whether there was an entry.
    pub async fn remove(&self, key: &Key) -> Result<bool> {
        let remove = async |caller: Caller, name: tpucache_core::Key| {
            Ok((remove_which(&caller, Which::Key((&name).into())).await? > 0).then_some(()))
        };
        Ok(self.shared.sessions.by_either_name(&self.caller, key, remove).await?.is_some())
    }

    /// Removes every entry whose key starts with `prefix`, and returns how many there were.
    pub async fn remove_prefix(&self, prefix: &str) -> Result<u64> {
        limits::KEY.check(prefix.len() as u64)?;
        remove_which(&self.caller, Which::Prefix(prefix.into())).await
    }

    /// Keeps the key's entry from being evicted or expiring. Returns whether there is one.
    pub async fn pin(&self, key: &Key) -> Result<bool> {
        self.set_pinned(key, true).await
    }

    /// Returns whether the key has an entry.
    pub async fn unpin(&self, key: &Key) -> Result<bool> {
        self.set_pinned(key, false).await
    }

    async fn set_pinned(&self, key: &Key, pinned: bool) -> Result<bool> {
        let pin = async |caller: Caller, name: tpucache_core::Key| {
            let request =
                &PinRequest { key: Some((&name).into()), pinned, request_id: new_request_id() };
            let response = caller.unary(|mut grpc| async move { grpc.pin(request.clone()).await });
            Ok(response.await?.found.then_some(()))
        };
        Ok(self.shared.sessions.by_either_name(&self.caller, key, pin).await?.is_some())
    }

    /// The key's entry, as the leader knows it.
    pub async fn describe(&self, key: &Key) -> Result<Option<v1::EntryInfo>> {
        let describe = async |caller: Caller, name: tpucache_core::Key| {
            let request =
                &DescribeRequest { key: Some((&name).into()), impatient: caller.impatient };
            found(
                caller.unary(|mut grpc| async move { grpc.describe(request.clone()).await }).await,
            )
        };
        self.shared.sessions.by_either_name(&self.caller, key, describe).await
    }

    /// The entries whose keys start with `prefix`, in key order.
    pub async fn list(&self, prefix: &str) -> Result<Vec<v1::EntryInfo>> {
        self.list_as(prefix, true).await
    }

    /// The same, but for an admin who has named no team, those of all teams.
    pub async fn list_all_teams(&self, prefix: &str) -> Result<Vec<v1::EntryInfo>> {
        self.list_as(prefix, false).await
    }

    async fn list_as(&self, prefix: &str, one_team: bool) -> Result<Vec<v1::EntryInfo>> {
        limits::KEY.check(prefix.len() as u64)?;
        let list = self.caller.call(|mut grpc, _| async move {
            Ok(grpc
                .list(ListRequest { prefix: prefix.into(), one_team })
                .await?
                .into_inner()
                .try_collect()
                .await?)
        });
        Ok(list.await?)
    }

    /// The biggest and the most used entries, the compiles under way, and the latest misses.
    pub async fn activity(&self) -> Result<v1::ActivityResponse> {
        self.caller
            .unary(
                |mut grpc| async move { grpc.activity(ActivityRequest {}).await.map_err(too_old) },
            )
            .await
    }

    pub async fn status(&self) -> Result<v1::StatusResponse> {
        self.status_as(StatusRequest::default()).await
    }

    /// It takes longer, to count the latest runs and, without a leader, to find the missing voters.
    pub async fn status_for_people(&self) -> Result<v1::StatusResponse> {
        self.status_as(StatusRequest { for_people: true }).await
    }

    async fn status_as(&self, request: StatusRequest) -> Result<v1::StatusResponse> {
        self.caller.unary(|mut grpc| async move { grpc.status(request).await }).await
    }

    pub fn blocks(&self) -> Blocks<'_> {
        Blocks(&self.caller)
    }

    pub fn jobs(&self) -> Jobs<'_> {
        Jobs(&self.caller)
    }

    /// Waits for the object store while it makes progress, and says what it lacks.
    pub async fn flush(&self, request: v1::FlushRequest) -> Result<v1::FlushResponse> {
        self.caller
            .unary(|mut grpc| async move { grpc.flush(request).await.map_err(too_old) })
            .await
    }

    /// Tells the node why this worker cannot use the cache.
    pub async fn report(&self, problem: &str) -> Result<()> {
        self.report_as(problem, ReportRequest::default()).await
    }

    /// Tells the node why this worker can do no more than get and put.
    pub async fn report_limited(&self, problem: &str) -> Result<()> {
        self.report_as(problem, ReportRequest { limited: true, ..Default::default() }).await
    }

    pub(crate) async fn report_turned_off(&self, by: &str) -> Result<()> {
        self.report_as(by, ReportRequest { deliberate: true, ..Default::default() }).await
    }

    async fn report_as(&self, problem: &str, kind: ReportRequest) -> Result<()> {
        let request = &ReportRequest {
            worker: self.caller.worker(),
            problem: limits::abridge(problem),
            ..kind
        };
        self.caller
            .unary(|mut grpc| async move { grpc.report(request.clone()).await })
            .await
            .map(drop)
    }

    /// Starts a new epoch from the node, after the quorum is lost for good.
    pub async fn recover(&self, dry_run: bool) -> Result<v1::RecoverResponse> {
        self.caller
            .unary(|mut grpc| async move {
                grpc.recover(RecoverRequest { dry_run, ..Default::default() }).await
            })
            .await
    }

    /// Ends the trial of a newer protocol, and returns the version that the cluster is committed to.
    pub async fn commit_upgrade(&self) -> Result<u32> {
        let request = v1::CommitUpgradeRequest {};
        Ok(self
            .caller
            .unary(|mut grpc| async move { grpc.commit_upgrade(request).await })
            .await?
            .protocol)
    }

    /// Has `node`, and no other, start exactly `epoch`. A repeat does nothing.
    pub async fn begin_epoch(&self, node: NodeId, epoch: Epoch) -> Result<v1::RecoverResponse> {
        let request =
            RecoverRequest { dry_run: false, node_id: Some(node.0), epoch: Some(epoch.into()) };
        self.caller.unary(|mut grpc| async move { grpc.recover(request).await }).await
    }

    /// The recent misses of a key on any node, and how the key stands now. The name of a
    /// function stands for all of its keys.
    pub async fn why_key(&self, key: &Key) -> Result<v1::WhyResponse> {
        self.why(About::Key((&key.in_full()?).into()), false).await
    }

    /// The same, with the lines in which the key's program differs from the nearest.
    pub async fn why_with_diff(&self, key: &Key) -> Result<v1::WhyResponse> {
        self.why(About::Key((&key.in_full()?).into()), true).await
    }

    /// The misses of a job's latest run on any node, and its workers that could not use the cache.
    pub async fn why_job(&self, job: &str) -> Result<v1::WhyResponse> {
        self.why(About::Job(limits::job_name(job)), false).await
    }

    /// Reports misses, and returns each with its reasons. A worker that knows more of its misses
    /// than the node can see looks up by an [`uncounted`](Client::uncounted) client, and calls this.
    pub async fn report_misses(&self, reports: Vec<v1::MissReport>) -> Result<Vec<v1::Miss>> {
        let request = &ReportMissesRequest { reports };
        let call = self.caller.unary(|mut grpc| async move {
            grpc.report_misses(request.clone()).await.map_err(too_old)
        });
        Ok(call.await?.misses)
    }

    /// Looks keys up in the node's own copy of the catalog, which may be moments behind the leader.
    pub async fn glance(&self, request: v1::GlanceRequest) -> Result<v1::GlanceResponse> {
        if let Some((Answer::Glanced(seen), _)) =
            self.caller.ask_nearby(Call::Glance(request.clone())).await
        {
            return Ok(seen);
        }
        let request = &request;
        let call = self
            .caller
            .unary(|mut grpc| async move { grpc.glance(request.clone()).await.map_err(too_old) });
        match Box::pin(call).await {
            // An older node cannot rule an entry out.
            Err(Error::FailedPrecondition(_)) => {
                Ok(v1::GlanceResponse { listed: true, ..Default::default() })
            }
            seen => seen,
        }
    }

    async fn why(&self, about: About, diff: bool) -> Result<v1::WhyResponse> {
        let request = &WhyRequest { about: Some(about), diff };
        self.caller
            .unary(|mut grpc| async move { grpc.why(request.clone()).await.map_err(too_old) })
            .await
    }
}

impl Lookup for Client {
    async fn lookup(&self, at: &ProgramRef) -> Result<Option<Program<Bytes>>> {
        self.shared.lookups.lookup(&self.caller, at).await
    }
}

async fn remove_which(caller: &Caller, which: Which) -> Result<u64> {
    let request = &RemoveRequest {
        which: Some(which),
        request_id: new_request_id(),
        impatient: caller.impatient,
    };
    Ok(caller.unary(|mut grpc| async move { grpc.remove(request.clone()).await }).await?.removed)
}
