//! `tpucache-operator run`: the life of a replica, and its two ports.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use axum::http::{StatusCode, header};
use axum::routing::get;
use clap::Args;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use prometheus_client::encoding::prometheus_text;
use rustls::ServerConfig;
use tokio::net::{TcpListener, TcpStream};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{Semaphore, watch};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tpucache_proto::Io;

use crate::control::election::Election;
use crate::control::{Operator, control};
use crate::kubernetes::Kubernetes;
use crate::metrics::Metrics;
use crate::observe::World;
use crate::settings::Settings;
use crate::webhook;

/// The most connections that each port serves at once.
const CONNECTIONS: usize = 512;
const SPEAK_WITHIN: Duration = Duration::from_secs(10);
/// Time for the Service to drop this replica. A review that is sent to it in vain fails open.
const LINGER: Duration = Duration::from_secs(2);

/// The webhook's TLS configuration. It is absent until the replica can answer the API server.
type Certificate = watch::Receiver<Option<Arc<ServerConfig>>>;

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    settings: Settings,
    /// For the admission webhook
    #[arg(long, env = "TPUCACHE_WEBHOOK_PORT", value_name = "PORT", default_value_t = 9443)]
    webhook_port: u16,
    /// For /healthz, /readyz and /metrics
    #[arg(long, env = "TPUCACHE_HTTP_PORT", value_name = "PORT", default_value_t = 8080)]
    http_port: u16,
}

impl Run {
    pub async fn run(self) -> Result<()> {
        let (mut terminate, mut interrupt) =
            (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let mut told_to_stop =
            async || tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} };
        let kubernetes = Kubernetes::connect().await?;
        let (renewed, certificate) = watch::channel(None);
        let probes = probes(kubernetes.metrics.clone(), certificate.clone());
        tokio::spawn(serve(listen(self.http_port).await?, probes, None));

        let world = tokio::select! {
            world = World::watch(&kubernetes, &self.settings) => world,
            () = told_to_stop() => return Ok(()),
        };
        let operator = Arc::new(Operator { settings: self.settings, kubernetes, world });
        let reviews = webhook::routes(operator.clone());
        tokio::spawn(serve(listen(self.webhook_port).await?, reviews, Some(certificate)));

        let election = Election::new(&operator.kubernetes, &operator.settings);
        tokio::select! {
            () = webhook::certificate::keep(&operator, renewed) => {}
            () = lead_when_elected(&operator, &election) => {}
            () = told_to_stop() => tracing::info!("stopping"),
        }
        if let (Ok(Err(error)), ()) =
            tokio::join!(timeout(LINGER, election.resign()), sleep(LINGER))
        {
            tracing::warn!("{error:#}");
        }
        Ok(())
    }
}

async fn lead_when_elected(operator: &Arc<Operator>, election: &Election<'_>) {
    let leader = &operator.kubernetes.metrics.leader;
    loop {
        election.win().await;
        tracing::info!("leading");
        leader.set(1);
        tokio::select! { () = election.hold() => {}, () = control(operator.clone()) => {} }
        tracing::warn!("no longer leading");
        leader.set(0);
    }
}

fn probes(metrics: Arc<Metrics>, certificate: Certificate) -> Router {
    let readiness = async move || match *certificate.borrow() {
        Some(_) => (StatusCode::OK, "ok\n"),
        None => (StatusCode::SERVICE_UNAVAILABLE, "starting\n"),
    };
    let metrics =
        async move || ([(header::CONTENT_TYPE, prometheus_text::CONTENT_TYPE)], metrics.encode());
    Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(readiness))
        .route("/metrics", get(metrics))
}

/// Listens on both IP families, or on IPv4 alone if the kernel lacks IPv6.
async fn listen(port: u16) -> Result<TcpListener> {
    let anywhere: [SocketAddr; 2] =
        [(Ipv6Addr::UNSPECIFIED, port).into(), (Ipv4Addr::UNSPECIFIED, port).into()];
    TcpListener::bind(&anywhere[..]).await.with_context(|| format!("cannot listen on port {port}"))
}

async fn serve(listener: TcpListener, routes: Router, tls: Option<Certificate>) {
    let room = Arc::new(Semaphore::new(CONNECTIONS));
    while let Ok(place) = room.clone().acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            sleep(Duration::from_millis(200)).await;
            continue;
        };
        let connection = converse(stream, routes.clone(), tls.clone());
        tokio::spawn(async move {
            connection.await.unwrap_or_else(|error| tracing::debug!("a connection ended: {error}"));
            drop(place);
        });
    }
}

async fn converse(stream: TcpStream, routes: Router, tls: Option<Certificate>) -> Result<()> {
    stream.set_nodelay(true)?;
    let stream: Box<dyn Io> = match tls {
        None => Box::new(stream),
        Some(certificate) => {
            let config = certificate.borrow().clone().context("there is no certificate yet")?;
            Box::new(timeout(SPEAK_WITHIN, TlsAcceptor::from(config).accept(stream)).await??)
        }
    };
    // Keep-alive is off, because the API server does not repeat a review that it sent on a
    // connection that was closing.
    let mut server = http1::Builder::new();
    server.keep_alive(false).timer(TokioTimer::new()).header_read_timeout(SPEAK_WITHIN);
    Ok(server.serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes)).await?)
}
