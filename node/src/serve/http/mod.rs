//! The HTTP port: probes and metrics for anyone, and the status page for those who may read.

mod login;
mod metrics;
mod page;

use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Router, middleware};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpStream;

use crate::node::Node;

pub(super) fn routes(node: &Arc<Node>) -> Router {
    page::route()
        .route_layer(middleware::from_fn_with_state(node.clone(), login::require))
        .merge(page::assets())
        .route("/metrics", get(metrics::scrape))
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(readiness))
        .fallback(async || (StatusCode::NOT_FOUND, "there are /, /metrics, /healthz and /readyz\n"))
        .with_state(node.clone())
}

pub(super) async fn serve(routes: Router, stream: TcpStream) -> anyhow::Result<()> {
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
