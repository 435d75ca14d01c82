//! One node: its gRPC channel, its hot connections, and whether it answers.

use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType, sockopt};
use tokio::net::{TcpStream, UnixStream};
use tokio_rustls::TlsConnector;
use tonic::transport::{self, Channel};
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;
use tpucache_proto::local::Connection;
use tpucache_proto::v1::{LocalRequest, LocalResponse, local_response};
use tpucache_proto::{Io, status, tls};

use crate::address::Address;
use crate::fork;

const CONNECT_WITHIN: Duration = Duration::from_secs(3);
const HOT_ANSWER_WITHIN: Duration = Duration::from_secs(2);
/// A node that hangs is noticed by these, however long the call itself may rightly take.
const PING_EVERY: Duration = Duration::from_secs(1);
const PONG_WITHIN: Duration = Duration::from_secs(3);
const PROBE_EVERY: Duration = Duration::from_millis(250);
const AT_ONCE: Duration = Duration::from_secs(1);
const IDLE_CONNECTIONS: usize = 32;

pub struct Endpoint {
    pub address: Address,
    ca_file: Option<PathBuf>,
    channel: OnceLock<Channel>,
    idle: Mutex<Vec<Connection>>,
    outage: Mutex<Option<Outage>>,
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
    pub fn new(address: Address, ca_file: Option<PathBuf>) -> Endpoint {
        Endpoint {
            address,
            ca_file,
            channel: OnceLock::new(),
            idle: Mutex::default(),
            outage: Mutex::default(),
        }
    }

    pub fn channel(&self) -> Channel {
        let channel = self.channel.get_or_init(|| {
            let (address, ca_file) = (self.address.clone(), self.ca_file.clone());
            let connector = tower::service_fn(move |_| connect(address.clone(), ca_file.clone()));
            transport::Endpoint::from_static("http://tpucache")
                .http2_keep_alive_interval(PING_EVERY)
                .keep_alive_timeout(PONG_WITHIN)
                .connect_timeout(CONNECT_WITHIN)
                .connect_with_connector_lazy(connector)
        });
        channel.clone()
    }

    pub fn outage(&self) -> Option<Outage> {
        self.outage.lock().clone()
    }

    pub fn answered(&self) {
        *self.outage.lock() = None;
    }

    /// Passes the node over until a probe in the background finds it answering again.
    pub fn failed(self: &Arc<Self>, outage: Outage) {
        self.idle.lock().clear();
        if self.outage.lock().replace(outage).is_none() {
            tokio::spawn(probe(Arc::downgrade(self)));
        }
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

async fn probe(endpoint: Weak<Endpoint>) {
    while let Some(channel) = endpoint
        .upgrade()
        .filter(|endpoint| endpoint.outage().is_some())
        .map(|endpoint| endpoint.channel())
    {
        let started = Instant::now();
        let checked = HealthClient::new(channel).check(HealthCheckRequest::default()).await;
        // Being refused for want of a token is an answer too.
        let answers = checked.err().is_none_or(|status| status::decode(&status).is_some());
        if let Some(endpoint) = endpoint.upgrade() {
            let mut outage = endpoint.outage.lock();
            *outage =
                outage.take().filter(|_| !answers).map(|outage| Outage::since(started, outage.why));
        }
        tokio::time::sleep(PROBE_EVERY).await;
    }
}

async fn connect(address: Address, ca_file: Option<PathBuf>) -> io::Result<TokioIo<Box<dyn Io>>> {
    let stream = match address {
        Address::Unix(path) => {
            return Ok(TokioIo::new(Box::new(
                UnixStream::connect(path).await.inspect(fork::note)?,
            )));
        }
        Address::Tcp(address) => TcpStream::connect(address).await.inspect(fork::note)?,
    };
    stream.set_nodelay(true)?;
    Ok(TokioIo::new(match ca_file {
        Some(path) => Box::new(connector(&path)?.connect(tls::server_name(), stream).await?),
        None => Box::new(stream),
    }))
}

/// The file is read for each connection, so a new CA needs no restart.
fn connector(ca_file: &Path) -> io::Result<TlsConnector> {
    let unusable = |why: String| {
        io::Error::other(format!("cannot use the CA in {}: {why}", ca_file.display()))
    };
    let pem = std::fs::read(ca_file).map_err(|error| unusable(error.to_string()))?;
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
