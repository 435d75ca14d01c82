//! A program's bytes, on their way from a worker and to one.

use bytes::Bytes;
use futures::{Stream, StreamExt, stream};
use tonic::Streaming;
use tpucache_core::{Error, Result, Team};
use tpucache_proto::v1::{GetResponse, PutRequest, get_response, put_request};

use super::streams::broken;
use crate::calls::{Opened, Reads, Responder};
use crate::listeners::turns::{Busy, Turn};

/// A download that is not being read keeps four messages in memory.
const CHUNKS_PER_MESSAGE: usize = 2;

/// The data after a put's header. Its turns count as idle only while the worker is waited for.
pub(super) fn upload(
    requests: Streaming<PutRequest>,
    turns: Vec<Turn>,
) -> impl Stream<Item = Result<Bytes>> {
    fn all_busy(turns: &[Turn]) -> Vec<Busy> {
        turns.iter().map(Turn::busy).collect()
    }
    stream::unfold((requests, all_busy(&turns), turns), async |(mut requests, busy, turns)| {
        drop(busy);
        let data = match requests.next().await?.map(|request| request.part) {
            Ok(Some(put_request::Part::Data(data))) => Ok(data),
            Ok(_) => Err(Error::invalid("only data may follow a put's header")),
            Err(status) => Err(broken(status)),
        };
        Some((data, (requests, all_busy(&turns), turns)))
    })
}

/// `user` is the team for which this counts as a hit, if any.
pub(super) async fn send_program(
    reads: &Reads,
    user: Option<Team>,
    opened: Opened,
    header_only: bool,
    responder: Responder<GetResponse>,
) -> Result<()> {
    let message = |part| GetResponse { part: Some(part) };
    responder.send(message(get_response::Part::Header(opened.header()))).await;
    if header_only {
        return Ok(());
    }
    user.into_iter().for_each(|team| reads.count_hit(team, &opened));
    for mut file in Vec::from_iter(opened.files().cloned()) {
        let chunks = file.outline.chunks();
        for start in (0..chunks).step_by(CHUNKS_PER_MESSAGE) {
            let end = chunks.min(start + CHUNKS_PER_MESSAGE);
            let piece = reads.read_mending(&mut file, move |file| file.read(start..end)).await?;
            responder.send(message(get_response::Part::Data(piece.into()))).await;
        }
    }
    Ok(())
}
