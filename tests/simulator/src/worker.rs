//! A worker's calls, made on the node's own handlers, each checked as it returns.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use rand::seq::{IndexedRandom, IteratorRandom};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, timeout};
use tokio_stream::wrappers::ReceiverStream;
use tpucache_core::access::Grant;
use tpucache_core::catalog::Command;
use tpucache_core::node::link::Patience;
use tpucache_core::{Error, Key, Locator, Notes, ProgramRef, Programs, RequestId, Result, Team};
use tpucache_node::calls::{Caller, Calls, Parts, Put, Responder};
use tpucache_proto::v1::claim_request::{Release, Start, Step};
use tpucache_proto::v1::claim_response::Answer;
use tpucache_proto::v1::{ClaimRequest, PutHeader, PutResponse};

use crate::history::{History, Kept, Promise};

/// What trouble in the cache may cost a job.
const JOB_WITHIN: Duration = Duration::from_secs(10);
/// A call that has no compile to fall back on waits for the leader, and then for its replica.
const CALL_WITHIN: Duration = Duration::from_secs(20);
const SECOND_COPY_WITHIN: Duration = Duration::from_secs(25);
const LOCAL_HIT_WITHIN: Duration = Duration::from_millis(50);
const COMPILE: Duration = Duration::from_millis(500);
/// The JAX plugin's.
const SLACK: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Worker {
    pub host: usize,
    pub team: Team,
    /// For each of its puts.
    pub notes: Notes,
    pub calls: Arc<Calls>,
    pub history: Arc<Mutex<History>>,
}

impl Worker {
    pub fn new(host: usize, calls: Arc<Calls>, history: Arc<Mutex<History>>) -> Worker {
        Worker { host, team: Team::DEFAULT, notes: Notes::new(), calls, history }
    }

    pub fn caller(&self) -> Caller {
        Caller { grant: Grant::of(self.team), ..Caller::default() }
    }

    /// Two workers call at random, and a third reads what the node has served before.
    pub async fn run(self) {
        let pause = || sleep(Duration::from_millis(rand::random_range(50..1500)));
        let is_idle = || self.history.lock().idle.contains(&self.host);
        let any = async || loop {
            pause().await;
            if !is_idle() {
                self.any_call().await;
            }
        };
        let local = async {
            loop {
                sleep(Duration::from_millis(rand::random_range(50..500))).await;
                self.local_hit().await;
            }
        };
        tokio::join!(any(), any(), local);
    }

    async fn any_call(&self) {
        let contested = || format!("contested-{}", rand::random_range(0..4));
        match rand::random_range(0..100) {
            0..12 => drop(self.keep(size()).await),
            12..45 => self.read_kept().await,
            45..48 => self.remove_kept().await,
            48..54 => drop(self.put(&contested(), size(), false).await),
            54..64 => drop(self.get(&contested(), None).await),
            64..68 => drop(self.remove(&contested()).await),
            68..84 => {
                // Jobs that start within a few seconds of each other want the same program.
                let lately = turmoil::sim_elapsed().unwrap_or_default().as_secs() / 4;
                self.job(&format!("job-{lately}")).await;
            }
            84..90 => drop(self.register().await),
            _ => self.look_up_latest().await,
        }
    }

    /// Puts a new key, which must last from then on.
    async fn keep(&self, size: usize) -> Result<String> {
        let key = format!("kept-{:016x}", rand::random::<u64>());
        let episode = self.history.lock().episode;
        let response = self.put(&key, size, rand::random_bool(0.7)).await?;
        let only_on = (!response.durable).then_some(self.host);
        let mut history = self.history.lock();
        if only_on.is_none() || only_on != history.at_risk {
            history.kept.insert(key.clone(), Kept { only_on, episode });
        }
        Ok(key)
    }

    async fn read_kept(&self) {
        let Some(key) = self.history.lock().kept.keys().choose(&mut rand::rng()).cloned() else {
            return;
        };
        if self.get(&key, None).await.is_ok() {
            self.history.lock().local.entry(self.host).and_modify(|local| local.push(key));
        }
    }

    async fn local_hit(&self) {
        let key = self
            .history
            .lock()
            .local
            .get(&self.host)
            .and_then(|it| it.choose(&mut rand::rng()).cloned());
        let Some(key) = key.filter(|key| self.history.lock().kept.contains_key(key)) else {
            return;
        };
        let outcome = timeout(LOCAL_HIT_WITHIN, self.get(&key, None)).await;
        let mut history = self.history.lock();
        if !matches!(outcome, Ok(Ok(())))
            && history.kept.contains_key(&key)
            && history.local.contains_key(&self.host)
        {
            let what =
                format!("host {} has served {key} before, and now says {outcome:?}", self.host);
            history.violate(Promise::LocalHitsNeedNobody, what);
        }
    }

    async fn remove_kept(&self) {
        let Some(key) = self.history.lock().kept.keys().choose(&mut rand::rng()).cloned() else {
            return;
        };
        let episode = self.history.lock().episode;
        self.history.lock().kept.remove(&key);
        if self.remove(&key).await.is_ok() {
            self.history.lock().removed.insert(key, episode);
        }
    }

    /// What `get_or_compile` does with its node.
    pub async fn job(&self, key: &str) {
        let (started, mut compiles) = (Instant::now(), 0);
        let ((requests, incoming), (responder, answers)) = (mpsc::channel(1), mpsc::channel(1));
        let start = Start { key: Some((&plain(key)).into()), impatient: true, ..Start::default() };
        let claim = self.calls.claims.claim(
            self.caller(),
            start,
            ReceiverStream::new(incoming),
            Responder(responder),
        );
        let job = async {
            let mut answers = ReceiverStream::new(answers);
            while let Some(Ok(response)) = answers.next().await {
                match response.answer {
                    Some(Answer::HeldBy(_)) => compiles += 1,
                    Some(Answer::Found(_)) => return self.get(key, Some(SLACK)).await,
                    _ => {
                        compiles += 1;
                        sleep(COMPILE).await;
                        let put = self.put(key, size(), false).await;
                        drop(
                            requests
                                .send(ClaimRequest { step: Some(Step::Release(Release {})) })
                                .await,
                        );
                        return put.map(drop);
                    }
                }
            }
            Ok(())
        };
        let outcome = timeout(3 * JOB_WITHIN, futures::future::join(claim, job)).await;
        let call = format!("a job for {key} on host {}", self.host);
        self.history.lock().called(
            &call,
            &outcome,
            started.elapsed(),
            JOB_WITHIN + compiles * COMPILE,
        );
    }

    pub async fn put(&self, key: &str, size: usize, wait: bool) -> Result<PutResponse> {
        let mut value = vec![0; size];
        rand::fill(&mut value[..]);
        let value = Bytes::from(value);
        self.history.lock().offer(key, &value);
        let header = PutHeader {
            key: Some((&plain(key)).into()),
            notes: self.notes.clone(),
            no_wait: !wait,
            impatient: !wait,
            ..(&Programs::single(size as u64)).into()
        };
        let limit = CALL_WITHIN + if wait { SECOND_COPY_WITHIN } else { Duration::ZERO };
        let put = self
            .calls
            .writes
            .put(Put::new(self.caller(), header)?, stream::iter([Ok(value.clone())]));
        let response = self.timed(format!("put {key}"), limit, put).await?;
        if response.created {
            self.history.lock().served(key, response.uid, &value);
        }
        Ok(response)
    }

    pub async fn get(&self, key: &str, slack: Option<Duration>) -> Result<()> {
        let (reads, at) = (&self.calls.reads, ProgramRef::first(Locator::Key(plain(key))));
        let get = async {
            let caller = Caller { slack, ..self.caller() };
            let opened =
                reads.open(&caller, &at, Parts::All, Patience::new(slack.is_some())).await?;
            let uid = opened.entry.uid.0;
            let value = reads.read_whole(self.team, opened).await?.unwrap_or_default().executable;
            self.history.lock().served(key, uid, &value);
            Ok(())
        };
        self.timed(format!("get {key}"), 3 * CALL_WITHIN, get).await
    }

    async fn remove(&self, key: &str) -> Result<u64> {
        let command = Command::Remove(plain(key).in_team(self.team));
        let remove = self.calls.removals.commit(request_id(), command, Patience::Normal);
        self.timed(format!("remove {key}"), CALL_WITHIN, remove).await
    }

    /// Registers a new fingerprint, whose value is its key's bytes.
    pub async fn register(&self) -> Result<()> {
        let (table, key, episode) =
            (&self.calls.fingerprints, rand::random::<u64>(), self.history.lock().episode);
        let register = async {
            table.register_key(request_id(), key, self.team.own(!key)).await?;
            table.register_value(request_id(), self.team.own(!key), &key.to_le_bytes()).await
        };
        if self.timed(format!("register {key}"), CALL_WITHIN, register).await? {
            self.history.lock().fingerprints.push((key, episode));
        }
        Ok(())
    }

    /// A lookup that begins after a registration has returned must find it, on any node.
    pub async fn look_up_latest(&self) {
        let Some(&(key, _)) = self.history.lock().fingerprints.last() else { return };
        let was_split = self.history.lock().is_split;
        if self.look_up(key).await == Ok(false) && !was_split && !self.history.lock().is_split {
            let what = format!("host {} missed the fingerprint {key}", self.host);
            self.history.lock().violate(Promise::HostsAreDisposable, what);
        }
    }

    pub async fn look_up(&self, key: u64) -> Result<bool> {
        let value = self
            .timed(
                format!("look up {key}"),
                CALL_WITHIN,
                self.calls.fingerprints.lookup(self.team.own(key)),
            )
            .await?;
        if value.as_ref().is_some_and(|value| *value != key.to_le_bytes()[..]) {
            self.history
                .lock()
                .violate(Promise::NeverWrongBytes, format!("fingerprint {key} has changed"));
        }
        Ok(value.is_some())
    }

    async fn timed<T: std::fmt::Debug>(
        &self,
        what: String,
        limit: Duration,
        call: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let started = Instant::now();
        let outcome =
            timeout(2 * limit, call).await.unwrap_or_else(|_| Err(Error::unavailable("no answer")));
        self.history.lock().called(
            &format!("{what} on host {}", self.host),
            &outcome,
            started.elapsed(),
            limit,
        );
        outcome
    }
}

/// Mostly small, and now and then of several chunks.
fn size() -> usize {
    if rand::random_ratio(1, 20) {
        rand::random_range(130_000..400_000)
    } else {
        rand::random_range(1..4000)
    }
}

pub fn plain(key: &str) -> Key {
    Key::plain(key).expect("the keys are short")
}

pub fn request_id() -> RequestId {
    RequestId(rand::random())
}
