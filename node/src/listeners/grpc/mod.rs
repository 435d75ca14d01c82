//! The gRPC server: HTTP/2 settings and the services.

mod gate;
mod programs;
mod service;
mod streams;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::middleware;
use hyper::server::conn::http2;
use hyper::service::{Service as _, service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::AsyncReadExt;
use tonic::service::Routes;
use tpucache_proto::v1::cache_server::CacheServer;
use tpucache_proto::{DESCRIPTORS, Io};

use self::gate::Gate;
pub(super) use self::gate::Kept;
pub(super) use self::streams::line;
use super::served::SPEAK_WITHIN;
use super::turns::Turn;
use crate::listeners::served::Served;
use crate::seams::clock::within;

/// A worker's leases and arrivals last while its process answers HTTP/2 pings.
const PING_EVERY: Duration = Duration::from_secs(2);
const PONG_WITHIN: Duration = Duration::from_secs(6);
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
    pub fn for_workers(node: &Arc<Served>) -> anyhow::Result<Server> {
        Ok(Server::new(routes(node)?, Gate::new(node, true)))
    }

    /// For clients that have no token, hold nothing, and read their connection only during a call.
    pub fn for_anybody(node: &Arc<Served>, routes: Router) -> Server {
        let mut server = Server::new(routes, Gate::new(node, false));
        server.http.keep_alive_interval(None);
        server
    }

    fn new(routes: Router, gate: Arc<Gate>) -> Server {
        let mut http = http2::Builder::new(TokioExecutor::new());
        http.timer(TokioTimer::new())
            .keep_alive_interval(PING_EVERY)
            .keep_alive_timeout(PONG_WITHIN)
            .max_concurrent_streams(CALLS_PER_CONNECTION)
            .max_pending_accept_reset_streams(CALLS_PER_CONNECTION as usize)
            // An upload that waits for its turn holds this much.
            .initial_stream_window_size(256 << 10)
            // More than the uploads that wait can fill, or they would stall the rest.
            .initial_connection_window_size(128 << 20)
            .max_frame_size(64 << 10)
            .auto_date_header(false);
        let routes = routes.layer(middleware::from_fn_with_state(gate, gate::pass));
        Server { http, routes: routes.with_state(()) }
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

fn routes(node: &Arc<Served>) -> anyhow::Result<Router> {
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let (reporter, health) = tonic_health::server::health_reporter();
    node.tasks.spawn(async move {
        reporter.set_serving::<CacheServer<service::Service>>().await;
        std::future::pending().await
    });
    let routes = Routes::new(
        CacheServer::new(service::Service::new(node.calls.clone()))
            .max_decoding_message_size(REQUEST_BYTES),
    )
    .add_service(health)
    .add_service(reflection().build_v1()?)
    .add_service(reflection().build_v1alpha()?);
    Ok(routes.into_axum_router())
}
