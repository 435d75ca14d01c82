//! The gRPC server: HTTP/2 settings, the services, and how their responses are streamed.

mod claim;
mod gate;
mod meet;
mod programs;
mod service;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::middleware;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt};
use hyper::server::conn::http2;
use hyper::service::{Service as _, service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::AsyncReadExt;
use tokio::sync::{Semaphore, mpsc};
use tokio_stream::wrappers::ReceiverStream;
use tonic::service::Routes;
use tonic::{Status, Streaming};
use tpucache_core::{Error, Result, limits};
use tpucache_proto::v1::cache_server::CacheServer;
use tpucache_proto::{DESCRIPTORS, Io, JOB_HEADER, UNCOUNTED_HEADER, required, status};

use super::SPEAK_WITHIN;
use super::turns::{Line, Turn};
use crate::calls::Caller;
use crate::node::Node;
use crate::peer::within;

/// A worker's leases and arrivals last while its process answers HTTP/2 pings.
const PING_EVERY: Duration = Duration::from_secs(2);
const PONG_WITHIN: Duration = Duration::from_secs(6);
const HEADERS_WITHIN: Duration = Duration::from_millis(25);
const PREFACE_BYTES: usize = 24;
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
            // More than a client's 16 uploads can fill, or those that wait would stall the rest.
            .initial_connection_window_size(40 << 20)
            .max_frame_size(256 << 10)
            .auto_date_header(false);
        let calls = Arc::new(Semaphore::new(gate::CALLS));
        Server {
            http,
            routes: routes.layer(middleware::from_fn_with_state(calls, gate::bound)).with_state(()),
        }
    }

    /// For clients that hold nothing, and that read their connection only during a call.
    pub fn without_pings(mut self) -> Server {
        self.http.keep_alive_interval(None);
        self
    }

    /// Each request carries its connection's turn.
    pub async fn serve(self, io: impl Io, turn: Arc<Turn>) -> anyhow::Result<()> {
        // hyper would wait for the preface for ever, since its pings begin only after that.
        let (mut reader, writer) = tokio::io::split(turn.line.meter(io));
        let mut preface = [0; PREFACE_BYTES];
        within(SPEAK_WITHIN, reader.read_exact(&mut preface)).await?;
        let io = tokio::io::join(std::io::Cursor::new(preface).chain(reader), writer);
        let routes = TowerToHyperService::new(self.routes);
        let service = service_fn(move |mut request: hyper::Request<_>| {
            request.extensions_mut().insert(turn.clone());
            routes.call(request)
        });
        Ok(self.http.serve_connection(TokioIo::new(io), service).await?)
    }
}

/// The connection that a call came by.
pub(super) fn line<T>(request: &tonic::Request<T>) -> Arc<Line> {
    request.extensions().get::<Arc<Turn>>().expect("the server has put it there").line.clone()
}

fn caller<T>(request: &tonic::Request<T>) -> Caller {
    let headers = request.metadata();
    let job = headers.get_bin(JOB_HEADER).and_then(|job| job.to_bytes().ok()).unwrap_or_default();
    Caller {
        job: limits::job_name(&String::from_utf8_lossy(&job)),
        uncounted: headers.contains_key(UNCOUNTED_HEADER),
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
        CacheServer::new(service::Service::new(node.clone()))
            .max_decoding_message_size(REQUEST_BYTES),
    )
    .add_service(health)
    .add_service(reflection().build_v1()?)
    .add_service(reflection().build_v1alpha()?);
    Ok(routes
        .into_axum_router()
        .layer(middleware::from_fn_with_state(node.clone(), gate::authorize))
        .with_state(()))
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
    let message = tokio::time::timeout(SPEAK_WITHIN, requests.message()).await.map_err(late)?;
    required(message.map_err(broken)?, "first message")
}

fn broken(status: Status) -> Error {
    Error::invalid(format!("the request broke off or was malformed: {}", status.message()))
}
