//! The answers to the hot calls. All of this blocks, on its connection's thread.

use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use futures::stream;
use tokio::runtime::Handle;
use tpucache_core::ProgramRef;
use tpucache_core::meeting::{Arrival, Kind, Verdict};
use tpucache_core::uplink::{self, Ask};
use tpucache_proto::local::{Connection, INLINE_BYTES};
use tpucache_proto::request_id;
use tpucache_proto::v1::local_request::{Call, Put};
use tpucache_proto::v1::local_response::{Answer, Opened};
use tpucache_proto::v1::meet_request::Arrive;
use tpucache_proto::v1::{LocalRequest, LocalResponse, RegisterKeyRequest, RegisterValueRequest};

use crate::calls::Parts;
use crate::node::Node;
use crate::secrets::Access;
use crate::store::BlobFile;
use crate::uplink::Patience;

/// Well under the time after which a worker takes the node for hung.
const COMMIT_WITHIN: Duration = Duration::from_millis(500);
const GATHER_WITHIN: Duration = Duration::from_millis(20);

pub(super) fn answer_all(node: &Arc<Node>, stream: UnixStream) -> io::Result<()> {
    let mut connection = Connection::accept(stream)?;
    loop {
        let (request, _) = connection.receive::<LocalRequest>()?;
        let call = authorized(node, request);
        if let Some(Call::Barrier(arrive)) = call {
            barrier(node, arrive, &mut connection)?;
            continue;
        }
        let (answer, file) = call.and_then(|call| answer(node, call)).unzip();
        connection.send(&LocalResponse { answer }, file.flatten().as_ref().map(BlobFile::as_fd))?;
    }
}

fn authorized(node: &Node, request: LocalRequest) -> Option<Call> {
    let reads =
        matches!(request.call, Some(Call::Open(_) | Call::LookupFingerprint(_) | Call::Glance(_)));
    let needed = if reads { Access::Read } else { Access::Write };
    request.call.filter(|_| node.secrets.authorize(&request.token, needed).is_ok())
}

/// Answers only what takes no time to speak of. All else, errors too, is left to gRPC.
fn answer(node: &Arc<Node>, call: Call) -> Option<(Answer, Option<BlobFile>)> {
    match call {
        Call::Barrier(_) => None,
        Call::Glance(request) => Some((Answer::Glanced(node.glance(request).ok()?), None)),
        Call::LookupFingerprint(key) => {
            Some((Answer::Fingerprint(node.known_fingerprint(key)?), None))
        }
        Call::RegisterKey(RegisterKeyRequest { key, intermediate, request_id: id }) => {
            promptly(
                node,
                COMMIT_WITHIN,
                node.register_key(request_id(&id).ok()??, key, intermediate),
            )?;
            Some((Answer::Registered(true), None))
        }
        Call::RegisterValue(RegisterValueRequest { intermediate, value, request_id: id }) => {
            let registered = promptly(
                node,
                COMMIT_WITHIN,
                node.register_value(request_id(&id).ok()??, intermediate, &value),
            )?;
            Some((Answer::Registered(registered), None))
        }
        Call::Put(Put { header, data }) => {
            let header = header.filter(|header| !header.request_id.is_empty())?;
            let put = Box::pin(node.put(header.try_into().ok()?, stream::iter([Ok(data)])));
            Some((Answer::Put(promptly(node, COMMIT_WITHIN, put)?), None))
        }
        Call::Open(request) => {
            let parts = if request.executable_only { Parts::Executable } else { Parts::All };
            let opened = node.open_at_once(&ProgramRef::try_from(request).ok()?, parts)?;
            let executable = opened.program.as_ref().and_then(|program| program.executable.clone());
            if opened.files().count() > usize::from(executable.is_some()) {
                return None;
            }
            let (inline, file) = match executable {
                Some(file) if file.blob().size > INLINE_BYTES => (None, Some(file)),
                Some(file) => (Some(file.read_all().ok()?), None),
                None => (Some(bytes::Bytes::new()), None),
            };
            node.usage.hit(&opened.entry);
            Some((Answer::Opened(Opened { header: Some(opened.header()), inline }), file))
        }
    }
}

/// Members in lockstep pass here. This thread cannot see one die, so a longer wait goes to gRPC.
fn barrier(node: &Node, arrive: Arrive, connection: &mut Connection) -> io::Result<()> {
    let id = request_id(&arrive.arrival_id).ok().flatten();
    let arrival = Arrival::try_from(arrive).ok().filter(|arrival| arrival.kind == Kind::Barrier);
    let ask = |(id, arrival)| node.uplink.ask(id, Ask::Arrive(arrival), Patience::Normal).ok();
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
    node: &Node,
    limit: Duration,
    call: impl Future<Output = tpucache_core::Result<T>>,
) -> Option<T> {
    let bounded = async { tokio::time::timeout(limit, call).await };
    // A timer panics once its runtime is gone, which is soon after the node has stopped.
    Handle::current().block_on(node.stopped.run_until_cancelled(bounded))?.ok()?.ok()
}
