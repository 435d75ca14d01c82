//! One worker's claim on a key, from its question to the end of its lease.

use std::sync::Arc;
use std::time::Duration;

use futures::{Stream, StreamExt};
use tokio::time::{sleep, timeout};
use tpucache_core::node::link::Patience;
use tpucache_core::uplink::{Answer, Ask, Claim, STALLED_AFTER, WORKING_EVERY_CPU};
use tpucache_core::{Locator, ProgramRef, Result, limits};
use tpucache_proto::v1::claim_request::{Start, Step};
use tpucache_proto::v1::claim_response::{self as wire, Awaited, Granted, LetGo};
use tpucache_proto::v1::{ClaimRequest, ClaimResponse};

use super::read::{Parts, Reads};
use super::request::{Caller, Responder};
use super::why::Misses;
use crate::seams::random;
use crate::uplink::{Pending, Uplink, unexpected};

const CHECK_WITHIN: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub struct Claims {
    pub(crate) reads: Reads,
    pub(crate) uplink: Arc<Uplink>,
    pub(crate) misses: Misses,
}

impl Claims {
    pub async fn claim(
        &self,
        caller: Caller,
        start: Start,
        requests: impl Stream<Item = ClaimRequest> + Unpin,
        responder: Responder<ClaimResponse>,
    ) -> Result<()> {
        // With the request side closed, the claim stands until the call is cancelled.
        let mut steps = requests.map(|request| request.step).chain(futures::stream::pending());
        let (key, grant) = (caller.key(start.key)?, &caller.grant);
        let at = ProgramRef::first(Locator::Key(key.clone()));
        let held =
            match timeout(CHECK_WITHIN, self.reads.open_locally(grant, &at, Parts::Executable))
                .await
            {
                Ok(opened) => opened?.map(|hit| hit.entry),
                // The worker's `Get` sees the check to its end, and knows how long that may take.
                Err(_) => self.reads.find(grant, &at.entry),
            };
        let patience = Patience::new(start.impatient);
        // A lease is of the team's own key, so the leader would not look in the teams that it reads.
        let held = match held {
            None if !grant.reads.is_empty() => {
                self.reads.confirm(grant, &at.entry, patience).await?
            }
            held => held,
        };
        if let Some(entry) = held {
            responder.send(response(wire::Answer::Found(entry.uid.0))).await;
            return Ok(());
        }
        let claim = Claim {
            key,
            worker: limits::abridge(&start.worker),
            job: caller.job.clone(),
            wait: !start.no_wait,
            granted: false,
            watched: start.watched,
            held_for: Duration::ZERO,
        };
        let mut pending = self.uplink.ask(random::request_id(), Ask::Claim(claim), patience)?;
        loop {
            let answer = tokio::select! {
                reply = pending.next() => reply?.answer,
                _ = steps.next() => return Ok(()),
            };
            let granted = matches!(answer, Answer::Granted | Answer::Awaited);
            if granted || answer == Answer::LetGo {
                self.misses.missed(&caller, &at.entry);
            }
            let ended = answer.is_final();
            let answer = match answer {
                Answer::Found(uid) => wire::Answer::Found(uid.0),
                Answer::Granted | Answer::Awaited => wire::Answer::Granted(Granted {
                    working_every_cpu_ms: start
                        .watched
                        .then_some(WORKING_EVERY_CPU.as_millis() as u64),
                }),
                Answer::HeldBy { worker, .. } => wire::Answer::HeldBy(worker),
                Answer::LetGo => wire::Answer::LetGo(LetGo {}),
                other => return Err(unexpected(&other)),
            };
            responder.send(response(answer)).await;
            if granted {
                hold(pending, start.watched, steps, responder).await;
                return Ok(());
            } else if ended {
                return Ok(());
            }
        }
    }
}

/// A holder keeps its lease through any outage, to replay it to the next leader.
async fn hold(
    mut lease: Pending<'_>,
    watched: bool,
    mut steps: impl Stream<Item = Option<Step>> + Unpin,
    responder: Responder<ClaimResponse>,
) {
    let mut stalled = Box::pin(sleep(STALLED_AFTER));
    let mut awaited = false;
    loop {
        tokio::select! {
            step = steps.next() => match step.flatten() {
                Some(Step::Working(_)) => stalled.set(sleep(STALLED_AFTER)),
                Some(Step::Release(_)) => return lease.release(),
                _ => return,
            },
            () = lease.until(&Answer::Awaited), if !awaited => {
                awaited = true;
                responder.send(response(wire::Answer::Awaited(Awaited {}))).await;
            }
            () = &mut stalled, if watched => return lease.stall(),
        }
    }
}

fn response(answer: wire::Answer) -> ClaimResponse {
    ClaimResponse { answer: Some(answer) }
}
