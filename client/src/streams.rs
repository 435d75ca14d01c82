//! Whole entries in constant memory, for those who copy them and do not use them.

use std::io::{self, Write};
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, stream};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tpucache_core::{Error, ProgramRef, Result};
use tpucache_proto::PIECE_BYTES;
use tpucache_proto::v1::put_request::Part;
use tpucache_proto::v1::{GetRequest, PutHeader, PutRequest, PutResponse};

use crate::caller::Caller;
use crate::failure::{Failure, found};
use crate::read::Incoming;
use crate::request_id::new_request_id;

const PIECES_AHEAD: usize = 2;

pub async fn open(caller: &Caller, at: &ProgramRef) -> Result<Option<Incoming>> {
    let (caller, request) = (caller.uncounted(), GetRequest { for_a_copy: true, ..at.into() });
    found(caller.call(|grpc, _| Incoming::open(grpc, request.clone())).await.map_err(Error::from))
}

/// `write` gives the bytes of all parts, on a thread that may block, and anew for each attempt.
pub async fn put(
    caller: &Caller,
    header: PutHeader,
    write: impl Fn(&mut dyn Write) -> io::Result<()> + Send + Sync + 'static,
) -> Result<PutResponse> {
    let (header, write) = (PutHeader { request_id: new_request_id(), ..header }, Arc::new(write));
    let call = caller.call(|mut grpc, _| {
        let ((sender, pieces), write) = (mpsc::channel(PIECES_AHEAD), write.clone());
        let writing = tokio::task::spawn_blocking(move || write(&mut Pieces(sender)));
        let parts = stream::iter([Part::Header(header.clone())]).chain(ReceiverStream::new(pieces));
        async move {
            let status = match grpc.put(parts.map(|part| PutRequest { part: Some(part) })).await {
                Ok(response) => return Ok(response.into_inner()),
                Err(status) => Failure::from(status),
            };
            // To the node, a source that fails only looks like an upload that ends early.
            match status {
                Failure::Answer(Error::InvalidArgument(_))
                    if let Ok(Err(error)) = writing.await =>
                {
                    let is_hung_up = error.kind() == io::ErrorKind::BrokenPipe;
                    Err(if is_hung_up { status } else { Error::invalid(error.to_string()).into() })
                }
                _ => Err(status),
            }
        }
    });
    Ok(call.await?)
}

struct Pieces(mpsc::Sender<Part>);

impl Write for Pieces {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let piece = &bytes[..bytes.len().min(PIECE_BYTES)];
        let sent = self.0.blocking_send(Part::Data(Bytes::copy_from_slice(piece)));
        sent.map(|()| piece.len()).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
