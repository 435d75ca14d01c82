//! One worker's claim on a key, from its question to the end of its lease.

use std::sync::Arc;

use tonic::Streaming;
use tpucache_core::uplink::{Answer, Ask, Claim};
use tpucache_core::{Error, Locator, ProgramRef, Result, limits};
use tpucache_proto::v1::claim_request::Step;
use tpucache_proto::v1::claim_response::{self as wire, Granted, LetGo};
use tpucache_proto::v1::{ClaimRequest, ClaimResponse};

use super::{Responder, first};
use crate::calls::{Caller, Parts, key};
use crate::node::{Node, new_request_id};
use crate::uplink::{Patience, unexpected};

pub(super) async fn run(
    node: Arc<Node>,
    caller: Caller,
    mut requests: Streaming<ClaimRequest>,
    responder: Responder<ClaimResponse>,
) -> Result<()> {
    let Some(Step::Start(start)) = first(&mut requests).await?.step else {
        return Err(Error::invalid("a claim must open with `start`"));
    };
    let key = key(start.key)?;
    let at = ProgramRef::first(Locator::Key(key.clone()));
    if let Some(hit) = node.open_locally(&at, Parts::Executable).await? {
        responder.send(ClaimResponse { answer: Some(wire::Answer::Found(hit.entry.uid.0)) }).await;
        return Ok(());
    }
    let claim = Claim {
        key,
        worker: limits::abridge(&start.worker),
        job: caller.job.clone(),
        wait: !start.no_wait,
        granted: false,
    };
    let mut pending =
        node.uplink.ask(new_request_id(), Ask::Claim(claim), Patience::new(start.impatient))?;
    let mut holds_lease = false;
    loop {
        tokio::select! {
            // A holder keeps its lease through any outage, to replay it to the next leader.
            reply = pending.next(), if !holds_lease => {
                let answer = reply?.answer;
                let ended = answer.is_final();
                holds_lease = answer == Answer::Granted;
                if matches!(answer, Answer::Granted | Answer::LetGo) {
                    node.missed(&caller, &at.entry);
                }
                let answer = match answer {
                    Answer::Found(uid) => wire::Answer::Found(uid.0),
                    Answer::Granted => wire::Answer::Granted(Granted {}),
                    Answer::HeldBy { worker, .. } => wire::Answer::HeldBy(worker),
                    Answer::LetGo => wire::Answer::LetGo(LetGo {}),
                    other => return Err(unexpected(&other)),
                };
                responder.send(ClaimResponse { answer: Some(answer) }).await;
                if ended {
                    return Ok(());
                }
            }
            // With the request side closed, the claim stands until the call is cancelled.
            Ok(Some(request)) = requests.message() => {
                if let Some(Step::Release(_)) = request.step {
                    pending.release();
                }
                return Ok(());
            }
            else => std::future::pending().await,
        }
    }
}
