//! One node: its gRPC channel, its hot connections, and whether it answers.

use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType, sockopt};
use tokio::net::{TcpStream, UnixStream};
use tokio::sync::watch;
use tokio::task::AbortHandle;
use tokio_rustls::TlsConnector;
use tonic::transport::{self, Channel};
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;
use tpucache_proto::local::Connection;
use tpucache_proto::v1::{LocalRequest, LocalResponse, local_response};
use tpucache_proto::{Io, tls};

use crate::address::Address;
use crate::failover::Failure;
use crate::fork;
use crate::options::Authority;

const CONNECT_WITHIN: Duration = Duration::from_secs(3);
const HOT_ANSWER_WITHIN: Duration = Duration::from_secs(2);
/// A node that hangs is noticed by these, however long the call itself may rightly take.
const PING_EVERY: Duration = Duration::from_secs(1);
const PONG_WITHIN: Duration = Duration::from_secs(3);
const PROBE_EVERY: Duration = Duration::from_millis(250);
pub const AT_ONCE: Duration = Duration::from_secs(1);
const IDLE_CONNECTIONS: usize = 32;

pub struct Endpoint {
    pub address: Address,
    ca: Option<Authority>,
    channel: OnceLock<Channel>,
    idle: Mutex<Vec<Connection>>,
    health: watch::Sender<Health>,
}

#[derive(Default)]
struct Health {
    outage: Option<Outage>,
    /// Runs from an outage or a doubt until the node answers.
    probe: Option<AbortHandle>,
}

#[derive(Clone)]
pub struct Outage {
    pub why: String,
    /// Whether finding out takes seconds, as opposed to being refused at once.
    pub hangs: bool,
}

impl Outage {
    /// For an attempt that began at `started` and has just failed.
    pub fn since(started: Instant, why: String) -> Outage {
        Outage { why, hangs: started.elapsed() > AT_ONCE }
    }
}

impl Endpoint {
    pub fn new(address: Address, ca: Option<Authority>) -> Endpoint {
        Endpoint {
            address,
            ca,
            channel: OnceLock::new(),
            idle: Mutex::default(),
            health: watch::Sender::default(),
        }
    }

    pub fn channel(&self) -> Channel {
        self.channel.get_or_init(|| self.new_channel()).clone()
    }

    fn new_channel(&self) -> Channel {
        let (address, ca) = (self.address.clone(), self.ca.clone());
        let connector = tower::service_fn(move |_| connect(address.clone(), ca.clone()));
        transport::Endpoint::from_static("http://tpucache")
            .http2_keep_alive_interval(PING_EVERY)
            .keep_alive_timeout(PONG_WITHIN)
            .connect_timeout(CONNECT_WITHIN)
            .connect_with_connector_lazy(connector)
    }

    pub fn outage(&self) -> Option<Outage> {
        self.health.borrow().outage.clone()
    }

    /// Returns the reason once the node is known to hang, whichever call found that out.
    pub async fn found_hanging(&self) -> String {
        let mut health = self.health.subscribe();
        loop {
            let outage = health.borrow_and_update().outage.clone();
            if let Some(Outage { why, hangs: true }) = outage {
                return why;
            }
            health.changed().await.expect("the endpoint outlives this call");
        }
    }

    pub fn answered(&self) {
        self.health.send_if_modified(|health| {
            std::mem::take(health).probe.inspect(AbortHandle::abort).is_some()
        });
    }

    /// Passes the node over until a probe in the background finds it answering again.
    pub fn failed(self: &Arc<Self>, mut outage: Outage) {
        self.idle.lock().clear();
        self.health.send_modify(|health| {
            // A call that joins a connection just before its ping runs out fails at once.
            outage.hangs |= health.outage.as_ref().is_some_and(|known| known.hangs);
            health.outage = Some(outage);
            self.start_probe(health);
        });
    }

    /// For a stream that was open a long time. If the node has only died, the probe soon says so.
    pub fn broke_off(self: &Arc<Self>, why: String) {
        self.failed(Outage { why, hangs: true });
    }

    /// Finds out in the background whether the node answers.
    pub fn doubt(self: &Arc<Self>) {
        self.health.send_modify(|health| self.start_probe(health));
    }

    fn start_probe(self: &Arc<Self>, health: &mut Health) {
        health.probe.get_or_insert_with(|| {
            tokio::spawn(probe(Arc::downgrade(self), self.new_channel())).abort_handle()
        });
    }

    /// Makes a hot call, and blocks for it. `None` means "ask over gRPC", which reports any error.
    pub fn ask(&self, request: &LocalRequest) -> Option<(local_response::Answer, Option<OwnedFd>)> {
        let Address::Unix(path) = &self.address else { return None };
        let idle = self.idle.lock().pop();
        let mut connection = idle.or_else(|| connect_hot(path).ok())?;
        connection.send(request, None).ok()?;
        let (LocalResponse { answer }, descriptor) = connection.receive().ok()?;
        let mut idle = self.idle.lock();
        if idle.len() < IDLE_CONNECTIONS {
            idle.push(connection);
        }
        Some((answer?, descriptor))
    }
}

/// It has a channel to itself, so the time that a check takes to fail is all its own.
async fn probe(endpoint: Weak<Endpoint>, channel: Channel) {
    let mut node = HealthClient::new(channel);
    loop {
        let started = Instant::now();
        let checked = node.check(HealthCheckRequest::default()).await.map_err(Failure::from);
        let Some(endpoint) = endpoint.upgrade() else { return };
        // Being refused for want of a token is an answer too.
        let Err(Failure::Unreachable(why)) = checked else { return endpoint.answered() };
        endpoint.health.send_modify(|health| {
            health.outage = health.probe.is_some().then(|| Outage::since(started, why));
        });
        drop(endpoint);
        tokio::time::sleep(PROBE_EVERY).await;
    }
}

async fn connect(address: Address, ca: Option<Authority>) -> io::Result<TokioIo<Box<dyn Io>>> {
    let stream = match address {
        Address::Unix(path) => {
            return Ok(TokioIo::new(Box::new(
                UnixStream::connect(path).await.inspect(fork::note)?,
            )));
        }
        Address::Tcp(address) => TcpStream::connect(address).await.inspect(fork::note)?,
    };
    stream.set_nodelay(true)?;
    Ok(TokioIo::new(match ca {
        Some(ca) => Box::new(connector(ca)?.connect(tls::server_name(), stream).await?),
        None => Box::new(stream),
    }))
}

/// The file is read for each connection, so a new CA needs no restart.
fn connector(ca: Authority) -> io::Result<TlsConnector> {
    let (pem, place) = match ca {
        Authority::Given(pem) => (Ok(pem.into_bytes()), "the options".into()),
        Authority::File(path) => (std::fs::read(&path), path.display().to_string()),
    };
    let unusable = |why: String| io::Error::other(format!("cannot use the CA in {place}: {why}"));
    let pem = pem.map_err(|error| unusable(error.to_string()))?;
    let trusting = tls::authorities(&pem)
        .and_then(tls::client_trusting)
        .map_err(|error| unusable(error.to_string()))?;
    let mut config = trusting.with_no_client_auth();
    config.alpn_protocols = vec![b"h2".into()];
    Ok(Arc::new(config).into())
}

/// The timeouts are set first, since connecting to a node that hangs can block too.
fn connect_hot(path: &Path) -> io::Result<Connection> {
    let socket =
        net::socket_with(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
    for direction in [sockopt::Timeout::Send, sockopt::Timeout::Recv] {
        sockopt::set_socket_timeout(&socket, direction, Some(HOT_ANSWER_WITHIN))?;
    }
    net::connect(&socket, &SocketAddrUnix::new(path)?)?;
    Connection::open(socket.into())
}
