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
use hyper::service::{Service as _, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpStream;

use super::strangers::Refusal;
use crate::listeners::served::{SPEAK_WITHIN, Served};

pub(super) fn routes(node: &Arc<Served>) -> Router {
    page::route()
        .route_layer(middleware::from_fn_with_state(node.clone(), login::require))
        .merge(page::assets())
        .route("/metrics", get(metrics::scrape))
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(readiness))
        .fallback(async || {
            (
                StatusCode::NOT_FOUND,
                "there are /, /job, /entry, /search, /metrics, /healthz and /readyz\n",
            )
        })
        .with_state(node.clone())
}

pub(super) async fn serve(
    routes: Router,
    refusal: Refusal,
    stream: TcpStream,
) -> anyhow::Result<()> {
    let routes = TowerToHyperService::new(routes);
    let service = service_fn(move |mut request: hyper::Request<_>| {
        request.extensions_mut().insert(refusal.clone());
        routes.call(request)
    });
    let mut server = http1::Builder::new();
    server.timer(TokioTimer::new()).header_read_timeout(SPEAK_WITHIN);
    Ok(server.serve_connection(TokioIo::new(stream), service).await?)
}

/// A node without a quorum is ready too: it still serves what it holds.
async fn readiness(State(node): State<Arc<Served>>) -> (StatusCode, &'static str) {
    match node.health.is_serving() {
        _ if node.health.disk_is_hung() => (StatusCode::SERVICE_UNAVAILABLE, "the disk hangs\n"),
        true => (StatusCode::OK, "ok\n"),
        false => (StatusCode::SERVICE_UNAVAILABLE, "starting or stopping\n"),
    }
}
