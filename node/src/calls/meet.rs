//! One member's part in a round, relayed between its call and the leader.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::{Stream, StreamExt};
use tpucache_core::meeting::{Arrival, Attendance, Stage, Verdict};
use tpucache_core::node::link::Patience;
use tpucache_core::uplink::{Answer, Ask};
use tpucache_core::{Error, RequestId, Result, Scope, Team, limits};
use tpucache_proto::local::INLINE_BYTES;
use tpucache_proto::v1::meet_request::{Arrive, Step};
use tpucache_proto::v1::meet_response::{Event, Run, Waiting};
use tpucache_proto::v1::{MeetRequest, MeetResponse};

use super::request::{Caller, Responder};
use crate::uplink::{Pending, Uplink, unexpected};

/// A failed meeting fails a job, where a failed lookup only costs a compile, so it waits longer.
const WAIT_FOR_LEADER: Duration = Duration::from_secs(8);

/// The leader reassures a waiting member every second, unless thousands wait.
const REPEAT_AFTER: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Meetings {
    pub(crate) uplink: Arc<Uplink>,
}

impl Meetings {
    /// Makes an arrival stand, for a caller that waits for its answer by itself.
    pub(crate) fn arrive(&self, id: RequestId, arrival: Arrival) -> Result<Pending<'_>> {
        self.uplink.ask(id, Ask::Arrive(arrival), Patience::Normal)
    }

    pub async fn attendance(&self, team: Team, name: String) -> Result<Attendance> {
        limits::GROUP_NAME.check_nonempty(name.len() as u64)?;
        let ask = Ask::Attendance(name.clone()).within(Scope::Team(team));
        match self.uplink.query(ask, Patience::Normal).await?.answer {
            Answer::Attendance(attendance) => Ok(attendance),
            _ => Err(Error::NotFound(format!("no group {name:?} is gathering"))),
        }
    }

    /// Each member is sent its own copy of the result, so a large one awaits `turn` first.
    pub async fn meet(
        &self,
        caller: Caller,
        arrive: Arrive,
        requests: impl Stream<Item = MeetRequest> + Unpin,
        responder: Responder<MeetResponse>,
        turn: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        let mut requests = requests.fuse();
        let id = caller.id(&arrive.arrival_id)?;
        let arrival = Arrival { team: caller.team(), ..arrive.try_into()? };
        let unattended =
            Attendance { name: arrival.name.clone(), size: arrival.size, ..Attendance::default() };
        let has_moved = arrival.out_of_touch.is_some();
        let mut pending =
            self.uplink.ask(id, Ask::Arrive(arrival), Patience::UpTo(WAIT_FOR_LEADER))?;
        let last = loop {
            tokio::select! {
                reply = pending.next() => {
                    let event = match reply.map(|reply| reply.answer) {
                        Ok(Answer::Waiting) => Event::Waiting(Waiting {}),
                        Ok(Answer::Run(values)) => Event::Run(Run { values }),
                        Ok(Answer::Met(Verdict::Passed(result))) => Event::Passed(result),
                        Ok(Answer::Met(Verdict::Failed(why))) => Event::Failed(why),
                        Ok(Answer::Met(Verdict::Disagreed(sides))) => Event::Disagreed(sides.into()),
                        // The leader that knew who was missing has been lost since.
                        Ok(Answer::Met(Verdict::GaveUp)) => Event::TimedOut(unattended.clone().into()),
                        Err(Error::RendezvousTimeout(attendance)) => Event::TimedOut(attendance.into()),
                        Ok(other) => return Err(unexpected(&other)),
                        Err(error) => return Err(error),
                    };
                    let ended = !matches!(event, Event::Waiting(_) | Event::Run(_));
                    if ended {
                        break event;
                    }
                    responder.send(MeetResponse { event: Some(event) }).await;
                }
                // A node that this member has left may have taken its seat back, and then withdrawn it.
                () = tokio::time::sleep(REPEAT_AFTER), if has_moved => pending.amend(|_| ()),
                Some(request) = requests.next() => {
                    let next = match request.step {
                        Some(Step::GiveUp(_)) => Stage::GivingUp,
                        Some(Step::Result(result)) => Stage::Ran(Verdict::of_run(Ok(Bytes::copy_from_slice(&result)))),
                        Some(Step::Failure(why)) => Stage::Ran(Verdict::of_run(Err(why))),
                        Some(Step::Arrive(_)) | None => return Err(Error::invalid("a call has one arrival")),
                    };
                    pending.amend(|ask| {
                        if let Ask::Arrive(arrival) = ask {
                            arrival.advance(next);
                        }
                    });
                }
            }
        };
        if matches!(&last, Event::Passed(result) if result.len() as u64 > INLINE_BYTES) {
            turn.await?;
        }
        responder.send(MeetResponse { event: Some(last) }).await;
        Ok(())
    }
}
