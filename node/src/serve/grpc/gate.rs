//! What every call passes before its handler: the token, and bounds on its count, size and time.

use std::sync::Arc;

use axum::body::{self, Body};
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use bytes::Bytes;
use http_body_util::{BodyExt, Limited};
use tokio::sync::Semaphore;
use tpucache_core::{Error, Result, limits};
use tpucache_proto::{READ_CALLS, status};

use crate::node::Node;
use crate::secrets::Access;
use crate::serve::SPEAK_WITHIN;
use crate::serve::turns::Turn;

/// More than may wait for the leader, so that waiters never keep a hit out.
pub(super) const CALLS: usize = 90_000;
const REQUEST_BYTES: usize = 64 << 10;
/// All that a member of a meeting may send: its value and a result, and to spare.
const MEETING_BYTES: usize =
    2 * REQUEST_BYTES + (limits::GROUP_VALUE.most + limits::GROUP_RESULT.most) as usize;

/// A call needs the write token unless it is known to change nothing, so a new one is guarded too.
pub(super) async fn authorize(
    State(node): State<Arc<Node>>,
    request: Request,
    next: Next,
) -> Response {
    let path = request.uri().path();
    let reads = READ_CALLS.contains(&path)
        || path.starts_with("/grpc.health.")
        || path.starts_with("/grpc.reflection.");
    let header = request.headers().get("authorization").and_then(|header| header.to_str().ok());
    let token = header.and_then(|header| header.strip_prefix("Bearer ")).unwrap_or_default();
    match node.secrets.authorize(token, if reads { Access::Read } else { Access::Write }) {
        Ok(()) => next.run(request).await,
        Err(error) => status::encode(error).into_http(),
    }
}

/// The call's place, and a [`Turn`] that the handler puts in the response, are kept until the
/// response's last byte has been sent.
pub(super) async fn bound(
    State(calls): State<Arc<Semaphore>>,
    request: Request,
    next: Next,
) -> Response {
    let admitted = async {
        let crowded =
            |_| Error::ResourceExhausted(format!("the node is at its limit of {CALLS} calls"));
        let place = calls.try_acquire_owned().map_err(crowded)?;
        let request = limit(request).await?;
        let in_use = request.extensions().get::<Arc<Turn>>().map(|connection| connection.busy());
        let mut response = next.run(request).await;
        let kept = Arc::new((place, in_use, response.extensions_mut().remove::<Arc<Turn>>()));
        let keep = move |data| Bytes::from_owner(Keeping(data, kept.clone()));
        Ok(response.map(|body| Body::new(body.map_frame(move |frame| frame.map_data(&keep)))))
    };
    admitted.await.unwrap_or_else(|error| status::encode(error).into_http())
}

async fn limit(request: Request) -> Result<Request> {
    match request.uri().path().rsplit('/').next() {
        // An upload takes a turn.
        Some("Put") => Ok(request),
        Some("Meet") => Ok(streamed(request, MEETING_BYTES)),
        Some("Claim" | "ServerReflectionInfo") => Ok(streamed(request, REQUEST_BYTES)),
        _ => {
            let (head, body) = request.into_parts();
            let whole =
                tokio::time::timeout(SPEAK_WITHIN, body::to_bytes(body, REQUEST_BYTES)).await;
            let whole = whole.map_err(|_| {
                Error::invalid(format!("the request was not whole within {SPEAK_WITHIN:?}"))
            })?;
            let whole = whole.map_err(|_| {
                Error::invalid(format!(
                    "the request broke off, or is over its limit of {REQUEST_BYTES} bytes"
                ))
            })?;
            Ok(Request::from_parts(head, whole.into()))
        }
    }
}

fn streamed(request: Request, most: usize) -> Request {
    request.map(|body| Body::new(Limited::new(body, most)))
}

struct Keeping<T>(Bytes, T);

impl<T> AsRef<[u8]> for Keeping<T> {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}
