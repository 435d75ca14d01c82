//! Claiming a key: its value, the lease to compile it, or neither.

use std::sync::Arc;
use std::time::Duration;

use futures::{FutureExt, StreamExt};
use rustix::time::{ClockId, clock_gettime};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_stream::wrappers::ReceiverStream;
use tonic::Streaming;
use tpucache_core::{Error, Locator, Result, Uid};
use tpucache_proto::v1::claim_request::{Release, Start, Step, Working};
use tpucache_proto::v1::claim_response::Answer;
use tpucache_proto::v1::{ClaimRequest, ClaimResponse};

use crate::caller::{Caller, Grpc};
use crate::endpoint::Endpoint;
use crate::failure::Failure;
use crate::key::{Key, Sessions};
use crate::read;
use crate::value::Found;

const FIRST_ANSWER_WITHIN: Duration = Duration::from_secs(7);
/// A waiter gives its node this long to restart, since giving up costs it a whole compile.
const RECONNECT_FOR: Duration = Duration::from_secs(3);
const RECONNECT_EVERY: Duration = Duration::from_millis(100);
const RELEASE_WITHIN: Duration = Duration::from_secs(1);
const CHECK_CPU_EVERY: Duration = Duration::from_millis(250);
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
    awaited: bool,
}

impl Lease {
    /// Whether another worker has waited for the value. Only a [watched](crate::Client::watched) client
    /// is told.
    pub fn is_awaited(&mut self) -> bool {
        let Some((call, _)) = &mut self.0 else { return false };
        call.awaited |= matches!(call.answer().now_or_never(), Some(Ok(Answer::Awaited(_))));
        call.awaited
    }

    /// Gives the lease back. If no value was put, every waiter then compiles for itself.
    pub async fn release(mut self) {
        if let Some((call, _)) = self.0.take() {
            call.release().await;
        }
    }

    /// Drops the lease without a release, because a put has ended it already.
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
        let mut call = Call { endpoint, requests, answers, awaited: false };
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
        let release = async {
            if self.requests.send(Step::Release(Release {})).await.is_ok() {
                while self.answer().await.is_ok() {}
            }
        };
        drop(timeout(RELEASE_WITHIN, release).await);
    }
}

/// Tells the node whenever this process has used another `span` of CPU time, while the call lasts.
async fn report_cpu_use(requests: mpsc::WeakSender<Step>, span: Duration) {
    let cpu_time =
        || Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap_or_default();
    let mut due = cpu_time() + span;
    while let Some(requests) = sleep(CHECK_CPU_EVERY).map(|()| requests.upgrade()).await {
        if cpu_time() >= due && requests.try_send(Step::Working(Working {})).is_ok() {
            due = cpu_time() + span;
        }
    }
}

pub async fn claim(
    caller: &Caller,
    sessions: &Sessions,
    key: &Key,
    wait: Wait,
    mut on_wait: impl FnMut(&str),
) -> Result<Claim> {
    let hit = match key.has_session() {
        true => read::find(&caller.uncounted(), sessions, key).await?,
        false => read::find_nearby(caller, Locator::Key(key.in_full()?)).await,
    };
    if let Some(found) = hit {
        return Ok(Claim::Found(found));
    }
    match Box::pin(queue_for(caller, sessions, key, wait, &mut on_wait)).await {
        Err(Error::PermissionDenied(_)) => Ok(read::find(caller, sessions, key)
            .await?
            .map_or(Claim::Declined(Declined::ReadOnly), Claim::Found)),
        claim => claim,
    }
}

async fn queue_for(
    caller: &Caller,
    sessions: &Sessions,
    key: &Key,
    wait: Wait,
    on_wait: &mut impl FnMut(&str),
) -> Result<Claim> {
    let name = key.in_full()?;
    let start = Start {
        key: Some((&name).into()),
        worker: caller.worker(),
        no_wait: wait == Wait::No,
        impatient: caller.impatient,
        watched: caller.watched,
    };
    let give_up_at = match wait {
        Wait::UpTo(span) => Instant::now().checked_add(span),
        Wait::No => None,
    };
    let (mut reconnect_until, mut lost_entries) = (Instant::now(), 0);
    'connect: while lost_entries < ATTEMPTS {
        let starting = caller.call(|grpc, endpoint| Call::start(grpc, endpoint, start.clone()));
        let started = timeout(FIRST_ANSWER_WITHIN, starting).await;
        let late = |_| {
            Error::unavailable(format!("the cache did not answer within {FIRST_ANSWER_WITHIN:?}"))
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
                Answer::Granted(granted) => {
                    if let Some(span) = granted.working_every_cpu_ms.map(Duration::from_millis) {
                        tokio::spawn(report_cpu_use(call.requests.downgrade(), span));
                    }
                    return Ok(Claim::Lease(Lease(Some((
                        call,
                        tokio::runtime::Handle::current(),
                    )))));
                }
                Answer::Awaited(_) => return Err(Failure::cut_short().into()),
                Answer::LetGo(_) => return Ok(Claim::Declined(Declined::LetGo)),
                Answer::HeldBy(holder) if wait == Wait::No => {
                    return Ok(Claim::Declined(Declined::Busy { holder }));
                }
                Answer::HeldBy(holder) => holder,
                Answer::Found(uid) => {
                    let started = Instant::now();
                    if let Some(found) = read::find_entry(caller, Locator::Uid(Uid(uid))).await? {
                        sessions.found_by(&name);
                        return Ok(Claim::Found(found));
                    }
                    // A slow failure is a holder out of reach, and would only be repeated.
                    lost_entries += if started.elapsed() < RECONNECT_FOR { 1 } else { ATTEMPTS };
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
