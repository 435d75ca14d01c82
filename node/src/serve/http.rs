//! The HTTP port, for probes.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpStream;

use crate::node::Node;

pub(super) async fn serve(node: Arc<Node>, stream: TcpStream) -> anyhow::Result<()> {
    let routes = Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(readiness))
        .with_state(node);
    let mut server = http1::Builder::new();
    server.timer(TokioTimer::new()).header_read_timeout(super::SPEAK_WITHIN);
    Ok(server.serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes)).await?)
}

/// A node without a quorum is ready too: it still serves what it holds.
async fn readiness(State(node): State<Arc<Node>>) -> (StatusCode, &'static str) {
    match *node.ready.borrow() {
        true => (StatusCode::OK, "ok\n"),
        false => (StatusCode::SERVICE_UNAVAILABLE, "starting or stopping\n"),
    }
}
