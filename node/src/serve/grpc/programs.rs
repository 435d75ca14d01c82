//! A program's bytes, on their way from a worker and to one.

use std::sync::Arc;

use bytes::Bytes;
use futures::{Stream, StreamExt, stream};
use tonic::Streaming;
use tpucache_core::{Error, Result};
use tpucache_proto::v1::{GetResponse, PutRequest, get_response, put_request};

use super::{Responder, broken};
use crate::calls::Opened;
use crate::node::{Node, blocking};
use crate::serve::turns::Turn;
use crate::store::disk_error;

/// A download that is not being read keeps four messages in memory.
const CHUNKS_PER_MESSAGE: usize = 2;

/// The data after a put's header. Its turn counts as idle only while the worker is waited for.
pub(super) fn upload(
    requests: Streaming<PutRequest>,
    turn: Turn,
) -> impl Stream<Item = Result<Bytes>> {
    stream::unfold((requests, turn.busy(), turn), async |(mut requests, busy, turn)| {
        drop(busy);
        let data = match requests.next().await?.map(|request| request.part) {
            Ok(Some(put_request::Part::Data(data))) => Ok(data),
            Ok(_) => Err(Error::invalid("only data may follow a put's header")),
            Err(status) => Err(broken(status)),
        };
        Some((data, (requests, turn.busy(), turn)))
    })
}

pub(super) async fn send_program(
    node: Arc<Node>,
    opened: Opened,
    header_only: bool,
    responder: Responder<GetResponse>,
) -> Result<()> {
    let message = |part| GetResponse { part: Some(part) };
    responder.send(message(get_response::Part::Header(opened.header()))).await;
    if header_only {
        return Ok(());
    }
    node.usage.hit(&opened.entry);
    for file in Vec::from_iter(opened.files().cloned()) {
        let chunks = file.outline.chunks();
        for start in (0..chunks).step_by(CHUNKS_PER_MESSAGE) {
            let (reader, end) = (file.clone(), chunks.min(start + CHUNKS_PER_MESSAGE));
            let piece = blocking(move || reader.read(start..end)).await;
            let piece = piece
                .inspect_err(|error| node.store.discard(file.blob().digest, error))
                .map_err(disk_error)?;
            responder.send(message(get_response::Part::Data(piece.into()))).await;
        }
    }
    Ok(())
}
