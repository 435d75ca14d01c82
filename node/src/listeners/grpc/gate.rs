//! What every call passes before its handler: the user, the token, and bounds on its count, size and time.

use std::sync::{Arc, OnceLock};

use axum::body::{self, Body};
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use bytes::Bytes;
use http_body_util::{BodyExt, Limited};
use tokio::sync::Semaphore;
use tpucache_core::access::Access;
use tpucache_core::node::asks::MOST_WAITERS;
use tpucache_core::{Error, Result, Team, limits};
use tpucache_proto::{READ_CALLS, TEAM_HEADER, sketch, status};

use crate::calls::Caller;
use crate::listeners::rations::{Ration, Rations};
use crate::listeners::served::{SPEAK_WITHIN, Served, most_connections};
use crate::listeners::turns::{Line, Turn, Turns};

/// More than may wait for the leader, so that waiters never keep a hit out.
const CALLS: usize = 90_000;
/// Reports are larger than other requests, so they take turns.
const REPORTS: usize = 64;
const REQUEST_BYTES: usize = 64 << 10;
/// All that a member of a meeting may send: its value and a result, and to spare.
const MEETING_BYTES: usize =
    2 * REQUEST_BYTES + (limits::GROUP_VALUE.most + limits::GROUP_RESULT.most) as usize;

/// A handler puts this in its response, and may fill it at any time.
pub(in crate::listeners) type Kept = Arc<OnceLock<Turn>>;

/// The places of a listener's calls.
pub(super) struct Gate {
    node: Arc<Served>,
    /// If not, every caller is of the default team.
    asks_for_tokens: bool,
    calls: Arc<Semaphore>,
    reports: Turns,
    team_calls: Rations,
    team_connections: Rations,
}

impl Gate {
    pub fn new(node: &Arc<Served>, asks_for_tokens: bool) -> Arc<Gate> {
        Arc::new(Gate {
            node: node.clone(),
            asks_for_tokens,
            calls: Arc::new(Semaphore::new(CALLS)),
            reports: Turns::new("reports", REPORTS, SPEAK_WITHIN),
            team_calls: Rations::new("calls", MOST_WAITERS),
            team_connections: Rations::new("connections", most_connections()),
        })
    }

    /// A call needs the write token unless it is known to change nothing, so a new one is guarded too.
    fn identify(&self, request: &Request, line: &Line) -> Result<Caller> {
        if !self.asks_for_tokens {
            return Ok(Caller::default());
        }
        let path = request.uri().path();
        let needed = match name(request) {
            _ if READ_CALLS.contains(&path) => Access::Read,
            _ if path.starts_with("/grpc.health.") => Access::Read,
            _ if path.starts_with("/grpc.reflection.") => Access::Read,
            Some("Recover" | "CommitUpgrade") => Access::Operate,
            _ => Access::Write,
        };
        let header = |name| request.headers().get(name).map(|it| it.to_str().unwrap_or_default());
        let token = header("authorization").and_then(|it| it.strip_prefix("Bearer "));
        let origin = line.origin.get().copied().unwrap_or_default();
        self.node.authorize((token.unwrap_or_default(), header(TEAM_HEADER)), origin, needed)
    }

    /// A connection takes one of its team's places only while it has calls, since an idle one is
    /// cut off when another needs its room.
    fn rations(&self, team: Team, line: &Line) -> Result<(Ration, Arc<Ration>)> {
        *line.team.lock() = Some(team);
        let mut held = line.ration.lock();
        let take = || self.team_connections.try_take(team).map(Arc::new);
        let connection = held.upgrade().map_or_else(take, Ok)?;
        *held = Arc::downgrade(&connection);
        Ok((self.team_calls.try_take(team)?, connection))
    }
}

/// The call's places, and what its handler has [`Kept`], last until the response's last byte has
/// been sent.
pub(super) async fn pass(State(gate): State<Arc<Gate>>, request: Request, next: Next) -> Response {
    let admitted = async {
        let connection = request.extensions().get::<Arc<Turn>>().cloned();
        let connection = connection.expect("the server has put it there");
        let line = &connection.line;
        line.refusal.get().cloned().map_or(Ok(()), Err)?;
        let caller = gate.identify(&request, line)?;
        let has_teams = gate.node.secrets.keyring().has_teams();
        let rations = has_teams.then(|| gate.rations(caller.team(), line)).transpose()?;
        let crowded =
            |_| Error::ResourceExhausted(format!("the node is at its limit of {CALLS} calls"));
        let place = gate.calls.clone().try_acquire_owned().map_err(crowded)?;
        let report = match report_bytes(&request) {
            Some(_) => Some(gate.reports.take(line).await?),
            None => None,
        };
        let mut request = limit(request).await?;
        request.extensions_mut().insert(caller);
        let (in_use, _at_work) = (connection.busy(), report.as_ref().map(Turn::busy));
        let mut response = next.run(request).await;
        let kept = Arc::new((place, rations, in_use, response.extensions_mut().remove::<Kept>()));
        let keep = move |data| Bytes::from_owner(Keeping(data, kept.clone()));
        Ok(response.map(|body| Body::new(body.map_frame(move |frame| frame.map_data(&keep)))))
    };
    admitted.await.unwrap_or_else(|error| status::encode(error).into_http())
}

fn name(request: &Request) -> Option<&str> {
    request.uri().path().rsplit('/').next()
}

/// The most that a report may hold. `None` for any other call.
fn report_bytes(request: &Request) -> Option<usize> {
    match name(request)? {
        "ReportMisses" => Some(REQUEST_BYTES + sketch::MOST_BYTES),
        "ReportRun" => Some(4 * REQUEST_BYTES),
        _ => None,
    }
}

async fn limit(request: Request) -> Result<Request> {
    match name(&request) {
        // An upload takes a turn.
        Some("Put") => Ok(request),
        Some("Meet") => Ok(streamed(request, MEETING_BYTES)),
        Some("Claim" | "ServerReflectionInfo") => Ok(streamed(request, REQUEST_BYTES)),
        _ => {
            let most = report_bytes(&request).unwrap_or(REQUEST_BYTES);
            let (head, body) = request.into_parts();
            let whole = tokio::time::timeout(SPEAK_WITHIN, body::to_bytes(body, most)).await;
            let whole = whole.map_err(|_| {
                Error::invalid(format!("the request was not whole within {SPEAK_WITHIN:?}"))
            })?;
            let whole = whole.map_err(|_| {
                Error::invalid(format!(
                    "the request broke off, or is over its limit of {most} bytes"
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
