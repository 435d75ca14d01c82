//! The answers to the hot calls. All of this blocks, on its connection's thread.

use std::io;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use futures::stream;
use tokio::runtime::Handle;
use tpucache_core::access::Access;
use tpucache_core::meeting::{Arrival, Kind, Verdict};
use tpucache_core::{ProgramRef, RequestId, uplink};
use tpucache_proto::local::{Connection, INLINE_BYTES, MEND_WITHIN};
use tpucache_proto::request_id;
use tpucache_proto::v1::local_request::{Call, Put};
use tpucache_proto::v1::local_response::{Answer, Opened};
use tpucache_proto::v1::meet_request::Arrive;
use tpucache_proto::v1::{LocalRequest, LocalResponse, RegisterKeyRequest, RegisterValueRequest};

use crate::calls::{self, Caller, Origin, Parts};
use crate::listeners::served::Served;
use crate::store::BlobFile;

/// Well under the time after which a worker takes the node for hung.
const COMMIT_WITHIN: Duration = Duration::from_millis(500);
const GATHER_WITHIN: Duration = Duration::from_millis(20);

pub(super) fn answer_all(node: &Arc<Served>, origin: Origin, stream: UnixStream) -> io::Result<()> {
    let mut connection = Connection::accept(stream)?;
    loop {
        let (request, _) = connection.receive::<LocalRequest>()?;
        let call = authorized(node, origin, request);
        if let Some((caller, Call::Barrier(arrive))) = call {
            barrier(node, &caller, arrive, &mut connection)?;
            continue;
        }
        let (answer, file) = call.and_then(|(caller, call)| answer(node, caller, call)).unzip();
        connection.send(
            &LocalResponse { answer },
            file.flatten().as_ref().and_then(BlobFile::descriptor),
        )?;
    }
}

fn authorized(node: &Served, origin: Origin, request: LocalRequest) -> Option<(Caller, Call)> {
    let reads = matches!(
        request.call,
        Some(
            Call::Open(_)
                | Call::Peek(_)
                | Call::Mend(_)
                | Call::LookupFingerprint(_)
                | Call::Glance(_)
        )
    );
    let needed = if reads { Access::Read } else { Access::Write };
    node.authorize((&request.token, request.team.as_deref()), origin, needed).ok().zip(request.call)
}

/// Answers only what takes no time to speak of. All else, errors too, is left to gRPC.
fn answer(node: &Arc<Served>, caller: Caller, call: Call) -> Option<(Answer, Option<BlobFile>)> {
    let (grant, team) = (&caller.grant, caller.team());
    match call {
        Call::Barrier(_) => None,
        Call::Glance(request) => {
            Some((Answer::Glanced(node.calls.reads.glance(grant, request).ok()?), None))
        }
        Call::LookupFingerprint(key) => {
            Some((Answer::Fingerprint(node.calls.fingerprints.known(team.own(key))?), None))
        }
        Call::RegisterKey(RegisterKeyRequest { key, intermediate, request_id: id }) => {
            promptly(
                node,
                COMMIT_WITHIN,
                node.calls.fingerprints.register_key(
                    own_id(&caller, &id)?,
                    key,
                    team.own(intermediate),
                ),
            )?;
            Some((Answer::Registered(true), None))
        }
        Call::RegisterValue(RegisterValueRequest { intermediate, value, request_id: id }) => {
            let registered = promptly(
                node,
                COMMIT_WITHIN,
                node.calls.fingerprints.register_value(
                    own_id(&caller, &id)?,
                    team.own(intermediate),
                    &value,
                ),
            )?;
            Some((Answer::Registered(registered), None))
        }
        Call::Put(Put { header, data }) => {
            let header = header.filter(|header| !header.request_id.is_empty())?;
            let put = calls::Put::new(caller, header).ok()?;
            let put = Box::pin(node.calls.writes.put(put, stream::iter([Ok(data)])));
            Some((Answer::Put(promptly(node, COMMIT_WITHIN, put)?), None))
        }
        Call::Open(request) => {
            let parts = if request.executable_only { Parts::Executable } else { Parts::All };
            let opened = node.calls.reads.open_at_once(
                grant,
                &ProgramRef::try_from(request).ok()?,
                parts,
            )?;
            hand_over(&opened).inspect(|_| node.calls.reads.count_hit(team, &opened))
        }
        Call::Peek(request) => {
            let at = ProgramRef::try_from(request).ok()?;
            hand_over(&node.calls.reads.open_at_once(grant, &at, Parts::Executable)?)
        }
        Call::Mend(request) => {
            let slack = request.slack_ms.map(Duration::from_millis);
            let caller = Caller { slack, uncounted: true, ..caller };
            let at = ProgramRef::try_from(request).ok()?;
            hand_over(&promptly(
                node,
                MEND_WITHIN,
                Box::pin(node.calls.reads.open_mended(&caller, &at)),
            )?)
        }
    }
}

/// A hot call that changes something needs an id, since it may be repeated over gRPC.
fn own_id(caller: &Caller, given: &[u8]) -> Option<RequestId> {
    Some(caller.grant.request_id(request_id(given).ok()??))
}

fn hand_over(opened: &calls::Opened) -> Option<(Answer, Option<BlobFile>)> {
    let executable = opened.program.as_ref().and_then(|program| program.executable.clone());
    if opened.files().count() > usize::from(executable.is_some()) {
        return None;
    }
    let (inline, file) = match executable {
        Some(file) if file.blob().size > INLINE_BYTES => (None, Some(file)),
        Some(file) => (Some(file.read_all().ok()?), None),
        None => (Some(bytes::Bytes::new()), None),
    };
    Some((Answer::Opened(Opened { header: Some(opened.header()), inline }), file))
}

/// Members in lockstep pass here. This thread cannot see one die, so a longer wait goes to gRPC.
fn barrier(
    node: &Served,
    caller: &Caller,
    arrive: Arrive,
    connection: &mut Connection,
) -> io::Result<()> {
    let (id, team) = (own_id(caller, &arrive.arrival_id), caller.team());
    let arrival = Arrival::try_from(arrive).ok().filter(|arrival| arrival.kind == Kind::Barrier);
    let ask = |(id, arrival)| node.calls.meetings.arrive(id, Arrival { team, ..arrival }).ok();
    let mut pending = id.zip(arrival).and_then(ask);
    let reply = pending.as_mut().and_then(|pending| promptly(node, GATHER_WITHIN, pending.next()));
    let passed =
        reply.is_some_and(|reply| matches!(reply.answer, uplink::Answer::Met(Verdict::Passed(_))));
    connection.send(&LocalResponse { answer: passed.then_some(Answer::Passed(true)) }, None)?;
    // The seat is kept until the gRPC call has taken the arrival over, which ends this wait.
    if let Some(pending) = pending.as_mut().filter(|_| !passed) {
        promptly(node, COMMIT_WITHIN, pending.next());
    }
    Ok(())
}

fn promptly<T>(
    node: &Served,
    limit: Duration,
    call: impl Future<Output = tpucache_core::Result<T>>,
) -> Option<T> {
    let bounded = async { tokio::time::timeout(limit, call).await };
    // A timer panics once its runtime is gone, which is soon after the node has stopped.
    Handle::current().block_on(node.tasks.stopped.run_until_cancelled(bounded))?.ok()?.ok()
}
