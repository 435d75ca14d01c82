//! What the handlers share: who calls, and how requests and responses are streamed.

use std::sync::Arc;
use std::time::Duration;

use futures::stream::{self, BoxStream};
use futures::{FutureExt, Stream, StreamExt, TryStreamExt};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Status, Streaming};
use tpucache_core::{Error, Result, limits};
use tpucache_proto::{JOB_HEADER, UNCOUNTED_HEADER, required, status};

use crate::calls::{Caller, Responder};
use crate::listeners::served::SPEAK_WITHIN;
use crate::listeners::turns::{Line, Turn};

const HEADERS_WITHIN: Duration = Duration::from_millis(25);

/// The connection that a call came by.
pub fn line<T>(request: &tonic::Request<T>) -> Arc<Line> {
    request.extensions().get::<Arc<Turn>>().expect("the server has put it there").line.clone()
}

pub fn caller<T>(request: &tonic::Request<T>) -> Caller {
    let headers = request.metadata();
    let job = headers.get_bin(JOB_HEADER).and_then(|job| job.to_bytes().ok()).unwrap_or_default();
    Caller {
        job: limits::job_name(&String::from_utf8_lossy(&job)),
        uncounted: headers.contains_key(UNCOUNTED_HEADER),
        ..request.extensions().get::<Caller>().expect("the gate has put it there").clone()
    }
}

pub type Responses<T> = BoxStream<'static, Result<T, Status>>;

/// Runs a handler as part of its response, so that it is dropped the moment the caller hangs up.
pub async fn respond<T, F>(handler: impl FnOnce(Responder<T>) -> F) -> tonic::Response<Responses<T>>
where
    T: Send + 'static,
    F: Future<Output = Result<()>> + Send + 'static,
{
    let (sender, messages) = mpsc::channel(1);
    let running = handler(Responder(sender.clone())).then(async move |outcome| {
        if let Err(error) = outcome {
            drop(sender.send(Err(error)).await);
        }
    });
    let silent = running.into_stream().filter_map(async |()| None);
    let mut responses =
        stream::select(silent, ReceiverStream::new(messages)).map_err(status::encode).boxed();
    // A prompt first message shares a write with the headers, and the caller is woken once.
    let first = tokio::time::timeout(HEADERS_WITHIN, responses.next()).await.ok().flatten();
    tonic::Response::new(match first {
        Some(first) => stream::iter([first]).chain(responses).boxed(),
        None => responses,
    })
}

/// The message that opens a streamed request.
pub async fn first<T>(requests: &mut Streaming<T>) -> Result<T> {
    let late = |_| Error::invalid("the call sent no first message");
    let message = tokio::time::timeout(SPEAK_WITHIN, requests.message()).await.map_err(late)?;
    required(message.map_err(broken)?, "first message")
}

pub fn broken(status: Status) -> Error {
    Error::invalid(format!("the request broke off or was malformed: {}", status.message()))
}

/// The messages after the first, up to the end of the request or its first error.
pub fn rest<T>(requests: Streaming<T>) -> impl Stream<Item = T> + Unpin {
    tokio_stream::StreamExt::map_while(requests, Result::ok)
}
