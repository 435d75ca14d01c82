//! Barriers, rendezvous and agreements: one arrival, kept through every retry.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_stream::wrappers::ReceiverStream;
use tonic::Streaming;
use tpucache_core::meeting::{Arrival, Attendance, Kind, Stage, Verdict};
use tpucache_core::{Error, RequestId, Result, Team, limits};
use tpucache_proto::v1::meet_request::{Arrive, GiveUp, Step};
use tpucache_proto::v1::meet_response::Event;
use tpucache_proto::v1::{DescribeGroupRequest, MeetRequest, MeetResponse, local_request};

use crate::caller::{Caller, Grpc};
use crate::endpoint::Endpoint;
use crate::failure::Failure;
use crate::request_id::random_id;

/// Time for a node to restart. A round waits about as long for a member that it needs.
const RECONNECT_FOR: Duration = Duration::from_secs(8);
/// An impatient client gives up within 10 s, including the time that it takes to notice a freeze.
const RECONNECT_IMPATIENTLY_FOR: Duration = Duration::from_secs(4);
const RECONNECT_EVERY: Duration = Duration::from_millis(100);
const WARN_AGAIN_AFTER: Duration = Duration::from_secs(60);
const DESCRIBE_WITHIN: Duration = Duration::from_secs(1);

/// One member's place in a group.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Meeting {
    pub name: String,
    pub size: u32,
    /// A group that gives no ranks gets them in order of arrival.
    pub rank: Option<u32>,
    /// How long to wait for the others to arrive. Once all have, the round runs to its end.
    pub timeout: Option<Duration>,
    pub warn_after: Option<Duration>,
}

impl Meeting {
    pub fn new(name: impl Into<String>, rank: Option<u32>, size: u32) -> Meeting {
        Meeting {
            name: name.into(),
            size,
            rank,
            timeout: None,
            warn_after: Some(Duration::from_secs(30)),
        }
    }
}

/// Arrives at a meeting and waits for its outcome. `function` runs if this member is chosen.
pub async fn meet<F>(
    caller: &Caller,
    meeting: Meeting,
    kind: Kind,
    value: Bytes,
    function: impl FnOnce(Vec<Bytes>) -> F,
) -> Result<Bytes>
where
    F: Future<Output = Result<Bytes, String>>,
{
    let Meeting { name, size, rank, timeout, warn_after } = meeting;
    let arrival = Arrival {
        team: Team::DEFAULT,
        name,
        kind,
        size,
        rank,
        value,
        stage: Stage::Waiting,
        out_of_touch: None,
        waited: Duration::ZERO,
    };
    arrival.check()?;
    if size == 1 {
        return match Verdict::of_run(function(vec![arrival.value]).await) {
            Verdict::Failed(why) => Err(Error::RendezvousFailed(why)),
            Verdict::Passed(result) => Ok(result),
            _ => unreachable!("a run passes or fails"),
        };
    }
    let began = Instant::now();
    let after = |span: Option<Duration>| span.and_then(|span| began.checked_add(span));
    let (mut give_up_at, mut warn_at) = (after(timeout), after(warn_after));
    let mut member = Member { id: random_id(), arrival, last_sent: None, in_touch: None.into() };
    if kind == Kind::Barrier
        && let Some(endpoint) = caller.nearby()
        && caller.ask(endpoint, local_request::Call::Barrier(member.arrive())).await.is_some()
    {
        return Ok(Bytes::new());
    }
    let mut function = Some(function);
    let mut call = attend(caller, &member).await?;
    loop {
        let event = tokio::select! {
            biased;
            event = call.event() => event,
            () = at(warn_at) => {
                warn_at = Some(Instant::now() + WARN_AGAIN_AFTER.max(warn_after.unwrap_or_default()));
                warn_of_wait(caller, &member.arrival.name, began.elapsed()).await;
                continue;
            }
            () = at(give_up_at) => {
                give_up_at = None;
                member.send(Step::GiveUp(GiveUp {}), &call);
                continue;
            }
        };
        match event {
            Ok(Event::Passed(result)) => return Ok(result),
            Ok(Event::Failed(why)) => return Err(Error::RendezvousFailed(why)),
            Ok(Event::Disagreed(sides)) => return Err(Error::Disagreement(sides.into())),
            Ok(Event::TimedOut(group)) => return Err(Error::RendezvousTimeout(group.into())),
            Ok(Event::Waiting(_)) => *member.in_touch.lock() = Some(Instant::now()),
            // A new leader may send the values again, but the function runs once.
            Ok(Event::Run(run)) => {
                let Some(function) = function.take() else { continue };
                (give_up_at, warn_at, member.arrival.stage) = (None, None, Stage::Running);
                let outcome = function(run.values).await.and_then(|result| {
                    limits::GROUP_RESULT
                        .check(result.len() as u64)
                        .map(|()| result)
                        .map_err(|error| error.to_string())
                });
                member.send(
                    outcome.map_or_else(|why| Step::Failure(limits::abridge(&why)), Step::Result),
                    &call,
                );
            }
            Err(Failure::Answer(error)) => return Err(error),
            Err(Failure::Unreachable(why)) => {
                call.endpoint.broke_off(why);
                call = attend(caller, &member).await?;
            }
        }
    }
}

/// Opens the call, or opens it again, through whichever node answers.
async fn attend(caller: &Caller, member: &Member) -> Result<Call> {
    let until =
        Instant::now() + if caller.impatient { RECONNECT_IMPATIENTLY_FOR } else { RECONNECT_FOR };
    loop {
        match caller.call(|grpc, endpoint| member.open(grpc, endpoint)).await {
            Err(Failure::Unreachable(_)) if Instant::now() < until => sleep(RECONNECT_EVERY).await,
            call => return Ok(call?),
        }
    }
}

async fn warn_of_wait(caller: &Caller, name: &str, waited: Duration) {
    let describe = caller.unary(|mut grpc| async move {
        grpc.describe_group(DescribeGroupRequest { name: name.into() }).await
    });
    let state = match timeout(DESCRIBE_WITHIN, describe).await {
        Ok(Ok(group)) => Attendance::from(group).to_string(),
        Ok(Err(Error::NotFound(_))) => {
            format!("group {name:?} has gathered, and waits for its outcome")
        }
        _ => format!("the cluster does not say who is missing from group {name:?}"),
    };
    caller.warn(&format!("still waiting after {:.1} s: {state}", waited.as_secs_f64()));
}

struct Member {
    id: RequestId,
    arrival: Arrival,
    /// The last message after the arrival. A new call must repeat it.
    last_sent: Option<Step>,
    /// When the arrival was first sent, or a node last confirmed that it is still waiting.
    in_touch: parking_lot::Mutex<Option<Instant>>,
}

impl Member {
    /// The arrival, for sending now.
    fn arrive(&self) -> Arrive {
        let mut in_touch = self.in_touch.lock();
        let out_of_touch = in_touch.map(|since| since.elapsed());
        in_touch.get_or_insert_with(Instant::now);
        Arrive::new(self.id, &Arrival { out_of_touch, ..self.arrival.clone() })
    }

    async fn open(&self, mut grpc: Grpc, endpoint: Arc<Endpoint>) -> Result<Call, Failure> {
        let arrive = Step::Arrive(self.arrive());
        let (requests, queued) = mpsc::channel(2);
        let steps = futures::stream::iter([arrive].into_iter().chain(self.last_sent.clone()))
            .chain(ReceiverStream::new(queued));
        let events =
            grpc.meet(steps.map(|step| MeetRequest { step: Some(step) })).await?.into_inner();
        Ok(Call { endpoint, requests, events })
    }

    /// Sends a message, and keeps it for a new call. A broken call shows in its next event.
    fn send(&mut self, step: Step, call: &Call) {
        drop(call.requests.try_send(step.clone()));
        self.last_sent = Some(step);
    }
}

struct Call {
    endpoint: Arc<Endpoint>,
    requests: mpsc::Sender<Step>,
    events: Streaming<MeetResponse>,
}

impl Call {
    async fn event(&mut self) -> Result<Event, Failure> {
        self.events
            .message()
            .await?
            .and_then(|response| response.event)
            .ok_or_else(Failure::cut_short)
    }
}

async fn at(moment: Option<Instant>) {
    match moment {
        Some(moment) => sleep_until(moment).await,
        None => std::future::pending().await,
    }
}
