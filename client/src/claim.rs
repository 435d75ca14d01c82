//! Claiming a key: its value, the lease to compile it, or neither.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_stream::wrappers::ReceiverStream;
use tonic::Streaming;
use tpucache_core::{Error, Locator, Result, Uid};
use tpucache_proto::v1::claim_request::{Release, Start, Step};
use tpucache_proto::v1::claim_response::Answer;
use tpucache_proto::v1::{ClaimRequest, ClaimResponse};

use crate::endpoint::Endpoint;
use crate::failover::{Failure, Grpc};
use crate::{Client, Found, Key};

const FIRST_ANSWER_WITHIN: Duration = Duration::from_secs(7);
/// A waiter whose node restarts has a long compile to save by coming back.
const RECONNECT_FOR: Duration = Duration::from_secs(3);
const RECONNECT_EVERY: Duration = Duration::from_millis(100);
const RELEASE_WITHIN: Duration = Duration::from_secs(1);
/// An entry can be lost between being found and being fetched.
const ATTEMPTS: usize = 3;

pub enum Claim {
    Found(Found),
    /// Compile, put the value, and release.
    Lease(Lease),
    /// Compile without a lease.
    Declined(Declined),
}

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Declined {
    /// Another worker is compiling, and this one was not to wait.
    Busy {
        holder: String,
    },
    /// The lease came back without a value, or a second holder died.
    LetGo,
    Timeout {
        holder: String,
    },
    /// The token may not take leases.
    ReadOnly,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wait {
    No,
    UpTo(Duration),
}

/// The right to compile a key. Dropping it gives it back, too.
pub struct Lease(Option<(Call, tokio::runtime::Handle)>);

struct Call {
    endpoint: Arc<Endpoint>,
    requests: mpsc::Sender<Step>,
    answers: Streaming<ClaimResponse>,
}

impl Lease {
    /// Unless a value was put, this lets all waiters go.
    pub async fn release(mut self) {
        if let Some((call, _)) = self.0.take() {
            call.release().await;
        }
    }

    /// For a lease that a put has ended already, so that there is nothing to say.
    pub(crate) fn forget(mut self) {
        self.0 = None;
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.0.take().map(|(call, runtime)| runtime.spawn(call.release()));
    }
}

impl Call {
    async fn start(
        mut grpc: Grpc,
        endpoint: Arc<Endpoint>,
        start: Start,
    ) -> Result<(Call, Answer), Failure> {
        let (requests, queued) = mpsc::channel(1);
        let steps = futures::stream::iter([Step::Start(start)]).chain(ReceiverStream::new(queued));
        let answers =
            grpc.claim(steps.map(|step| ClaimRequest { step: Some(step) })).await?.into_inner();
        let mut call = Call { endpoint, requests, answers };
        call.answer().await.map(|answer| (call, answer))
    }

    async fn answer(&mut self) -> Result<Answer, Failure> {
        self.answers
            .message()
            .await?
            .and_then(|response| response.answer)
            .ok_or_else(Failure::cut_short)
    }

    /// Waits for the node to end the call, or a process that exits next would seem to have died.
    async fn release(mut self) {
        if self.requests.try_send(Step::Release(Release {})).is_ok() {
            drop(timeout(RELEASE_WITHIN, self.answers.message()).await);
        }
    }
}

impl Client {
    /// `on_wait` is told each holder that is waited for.
    pub async fn claim(
        &self,
        key: &Key,
        wait: Wait,
        mut on_wait: impl FnMut(&str),
    ) -> Result<Claim> {
        let hit = match key.has_session() {
            true => self.uncounted().find(key).await?,
            false => self.find_nearby(Locator::Key(key.in_full()?)).await,
        };
        if let Some(found) = hit {
            return Ok(Claim::Found(found));
        }
        match Box::pin(self.queue_for(key, wait, &mut on_wait)).await {
            Err(Error::PermissionDenied(_)) => {
                Ok(self.find(key).await?.map_or(Claim::Declined(Declined::ReadOnly), Claim::Found))
            }
            claim => claim,
        }
    }

    async fn queue_for(
        &self,
        key: &Key,
        wait: Wait,
        on_wait: &mut impl FnMut(&str),
    ) -> Result<Claim> {
        let name = key.in_full()?;
        let start = Start {
            key: Some((&name).into()),
            worker: self.worker(),
            no_wait: wait == Wait::No,
            impatient: self.impatient,
        };
        let give_up_at = match wait {
            Wait::UpTo(span) => Instant::now().checked_add(span),
            Wait::No => None,
        };
        let (mut reconnect_until, mut lost_entries) = (Instant::now(), 0);
        'connect: while lost_entries < ATTEMPTS {
            let starting = self.call(|grpc, endpoint| Call::start(grpc, endpoint, start.clone()));
            let started = timeout(FIRST_ANSWER_WITHIN, starting).await;
            let late = |_| {
                Error::unavailable(format!(
                    "the cache did not answer within {FIRST_ANSWER_WITHIN:?}"
                ))
            };
            let (mut call, mut answer) = match started.map_err(late)? {
                Err(Failure::Unreachable(_)) if Instant::now() < reconnect_until => {
                    sleep(RECONNECT_EVERY).await;
                    continue;
                }
                started => started?,
            };
            loop {
                let holder = match answer {
                    Answer::Granted(_) => {
                        return Ok(Claim::Lease(Lease(Some((
                            call,
                            tokio::runtime::Handle::current(),
                        )))));
                    }
                    Answer::LetGo(_) => return Ok(Claim::Declined(Declined::LetGo)),
                    Answer::HeldBy(holder) if wait == Wait::No => {
                        return Ok(Claim::Declined(Declined::Busy { holder }));
                    }
                    Answer::HeldBy(holder) => holder,
                    Answer::Found(uid) => {
                        let started = Instant::now();
                        if let Some(found) = self.find_entry(Locator::Uid(Uid(uid))).await? {
                            self.shared.sessions.found_by(&name);
                            return Ok(Claim::Found(found));
                        }
                        // A slow failure is a holder out of reach, and would only be repeated.
                        lost_entries +=
                            if started.elapsed() < RECONNECT_FOR { 1 } else { ATTEMPTS };
                        continue 'connect;
                    }
                };
                on_wait(&holder);
                let next = match give_up_at {
                    Some(deadline) => timeout_at(deadline, call.answer()).await,
                    None => Ok(call.answer().await),
                };
                answer = match next {
                    Err(_) => return Ok(Claim::Declined(Declined::Timeout { holder })),
                    Ok(Err(Failure::Unreachable(why))) => {
                        call.endpoint.broke_off(why);
                        reconnect_until = Instant::now() + RECONNECT_FOR;
                        continue 'connect;
                    }
                    Ok(answer) => answer?,
                };
            }
        }
        Err(Error::unavailable("the entry exists, but its program cannot be fetched"))
    }
}
