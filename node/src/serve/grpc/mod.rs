//! The gRPC server: HTTP/2 settings, the services, and the check of tokens in front of them.

mod claim;
mod meet;
mod service;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{Request, State};
use axum::middleware::{self, Next};
use axum::response::Response;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt};
use hyper::server::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::service::Routes;
use tonic::{Status, Streaming};
use tpucache_core::{Error, Result};
use tpucache_proto::v1::cache_server::CacheServer;
use tpucache_proto::{DESCRIPTORS, Io, READ_CALLS, required, status};

use crate::node::Node;
use crate::secrets::Access;

/// A worker's leases and arrivals last while its process answers HTTP/2 pings.
const PING_EVERY: Duration = Duration::from_secs(2);
const PONG_WITHIN: Duration = Duration::from_secs(6);
const HEADERS_WITHIN: Duration = Duration::from_millis(25);
const CALLS_PER_CONNECTION: u32 = 65_536;
/// Room for the header of the largest entry.
const REQUEST_BYTES: usize = 8 << 20;

#[derive(Clone)]
pub(super) struct Server {
    http: http2::Builder<TokioExecutor>,
    routes: Router,
}

impl Server {
    pub fn new(routes: Router) -> Server {
        let mut http = http2::Builder::new(TokioExecutor::new());
        http.timer(TokioTimer::new())
            .keep_alive_interval(PING_EVERY)
            .keep_alive_timeout(PONG_WITHIN)
            .max_concurrent_streams(CALLS_PER_CONNECTION)
            .max_pending_accept_reset_streams(CALLS_PER_CONNECTION as usize)
            .initial_stream_window_size(2 << 20)
            .initial_connection_window_size(8 << 20)
            .max_frame_size(256 << 10)
            .auto_date_header(false);
        Server { http, routes }
    }

    /// For clients that hold nothing, and that read their connection only during a call.
    pub fn without_pings(mut self) -> Server {
        self.http.keep_alive_interval(None);
        self
    }

    pub async fn serve(self, io: impl Io) -> anyhow::Result<()> {
        Ok(self
            .http
            .serve_connection(TokioIo::new(io), TowerToHyperService::new(self.routes))
            .await?)
    }
}

pub(super) fn routes(node: &Arc<Node>) -> anyhow::Result<Router> {
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let (reporter, health) = tonic_health::server::health_reporter();
    node.spawn(async move {
        reporter.set_serving::<CacheServer<service::Service>>().await;
        std::future::pending().await
    });
    let routes = Routes::new(
        CacheServer::new(service::Service(node.clone())).max_decoding_message_size(REQUEST_BYTES),
    )
    .add_service(health)
    .add_service(reflection().build_v1()?)
    .add_service(reflection().build_v1alpha()?);
    Ok(routes
        .into_axum_router()
        .layer(middleware::from_fn_with_state(node.clone(), authorize))
        .with_state(()))
}

/// A call needs the write token unless it is known to change nothing, so a new one is guarded too.
async fn authorize(State(node): State<Arc<Node>>, request: Request, next: Next) -> Response {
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

type Responses<T> = BoxStream<'static, Result<T, Status>>;

/// Sends the messages of a streamed response.
struct Responder<T>(mpsc::Sender<Result<T, Status>>);

impl<T> Responder<T> {
    async fn send(&self, message: T) {
        drop(self.0.send(Ok(message)).await);
    }
}

/// Runs a handler as part of its response, so that it is dropped the moment the caller hangs up.
async fn respond<T, F>(handler: impl FnOnce(Responder<T>) -> F) -> tonic::Response<Responses<T>>
where
    T: Send + 'static,
    F: Future<Output = Result<()>> + Send + 'static,
{
    let (sender, messages) = mpsc::channel(1);
    let running = handler(Responder(sender.clone())).then(async move |outcome| {
        if let Err(error) = outcome {
            drop(sender.send(Err(status::encode(error))).await);
        }
    });
    let silent = running.into_stream().filter_map(async |()| None);
    let mut responses = stream::select(silent, ReceiverStream::new(messages)).boxed();
    // A prompt first message shares a write with the headers, and the caller is woken once.
    let first = tokio::time::timeout(HEADERS_WITHIN, responses.next()).await.ok().flatten();
    tonic::Response::new(match first {
        Some(first) => stream::iter([first]).chain(responses).boxed(),
        None => responses,
    })
}

/// The message that opens a streamed request.
async fn first<T>(requests: &mut Streaming<T>) -> Result<T> {
    let late = |_| Error::invalid("the call sent no first message");
    let message =
        tokio::time::timeout(super::SPEAK_WITHIN, requests.message()).await.map_err(late)?;
    required(message.map_err(broken)?, "first message")
}

fn broken(status: Status) -> Error {
    Error::invalid(format!("the request broke off or was malformed: {}", status.message()))
}
