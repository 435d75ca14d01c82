//! One member's part in a round, relayed between its call and the leader.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tonic::Streaming;
use tpucache_core::meeting::{Arrival, Attendance, Stage, Verdict};
use tpucache_core::uplink::{Answer, Ask};
use tpucache_core::{Error, Result};
use tpucache_proto::v1::meet_request::Step;
use tpucache_proto::v1::meet_response::{Event, Run, Waiting};
use tpucache_proto::v1::{MeetRequest, MeetResponse};

use super::{Responder, first};
use crate::calls::id;
use crate::node::Node;
use crate::uplink::{Patience, unexpected};

/// A failed meeting fails a job, where a failed lookup only costs a compile, so it waits longer.
const WAIT_FOR_LEADER: Duration = Duration::from_secs(8);

/// The leader reassures a waiting member every second, unless thousands wait.
const REPEAT_AFTER: Duration = Duration::from_secs(5);

pub(super) async fn run(
    node: Arc<Node>,
    mut requests: Streaming<MeetRequest>,
    responder: Responder<MeetResponse>,
) -> Result<()> {
    let Some(Step::Arrive(arrive)) = first(&mut requests).await?.step else {
        return Err(Error::invalid("a meeting must open with `arrive`"));
    };
    let id = id(&arrive.arrival_id)?;
    let arrival = Arrival::try_from(arrive)?;
    let unattended =
        Attendance { name: arrival.name.clone(), size: arrival.size, ..Attendance::default() };
    let has_moved = arrival.out_of_touch.is_some();
    let mut pending = node.uplink.ask(id, Ask::Arrive(arrival), Patience::UpTo(WAIT_FOR_LEADER))?;
    loop {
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
                responder.send(MeetResponse { event: Some(event) }).await;
                if ended {
                    return Ok(());
                }
            }
            // A node that this member has left may have taken its seat back, and then withdrawn it.
            () = tokio::time::sleep(REPEAT_AFTER), if has_moved => pending.amend(|_| ()),
            Ok(Some(request)) = requests.message() => {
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
    }
}
