//! One node: its gRPC channel, its connections for hot calls, and whether it answers.
//!
//! A hot call is a blocking request on the node's Unix socket, which skips gRPC's overhead.

use std::io;
use std::os::fd::OwnedFd;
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
use tpucache_core::{Error, Result};
use tpucache_proto::local::{Connection, MEND_WITHIN};
use tpucache_proto::socket_path::SocketPath;
use tpucache_proto::v1::{LocalRequest, LocalResponse, local_response};
use tpucache_proto::{Io, tls};

use crate::address::Address;
use crate::failure::Failure;
use crate::fork;
use crate::options::Authority;
use crate::page_cache::PageCache;
use crate::trust::Trust;

const CONNECT_WITHIN: Duration = Duration::from_secs(3);
const HOT_ANSWER_WITHIN: Duration = Duration::from_secs(2);
/// Pings reveal a node that hangs, however long the call itself may rightly take.
const PING_EVERY: Duration = Duration::from_secs(1);
const PONG_WITHIN: Duration = Duration::from_secs(3);
const PROBE_EVERY: Duration = Duration::from_millis(250);
/// A node that takes longer than this to fail is taken to hang.
pub const AT_ONCE: Duration = Duration::from_secs(1);
/// After an unanswered hot call, calls use gRPC for this long, since those can be cancelled.
const HOT_PAUSE: Duration = Duration::from_secs(60);
const IDLE_CONNECTIONS: usize = 32;

pub struct Endpoint {
    pub address: Address,
    pub(crate) page_cache: PageCache,
    trust: Trust,
    channel: OnceLock<Channel>,
    idle: Mutex<Vec<Connection>>,
    /// When a hot call last went unanswered, as on a disk that hangs.
    hot_stalled: Mutex<Option<Instant>>,
    health: watch::Sender<Health>,
}

#[derive(Default)]
struct Health {
    outage: Option<Outage>,
    /// The task that repeats a health check until the node answers.
    probe: Option<AbortHandle>,
}

#[derive(Clone)]
pub struct Outage {
    pub why: String,
    /// Whether a call takes seconds to fail, as opposed to being refused at once.
    pub hangs: bool,
}

impl Outage {
    /// The outage shown by an attempt that began at `started` and has just failed.
    pub fn since(started: Instant, why: String) -> Outage {
        Outage { why, hangs: started.elapsed() > AT_ONCE }
    }
}

impl Endpoint {
    pub fn new(address: Address, trust: Trust) -> Result<Endpoint> {
        if matches!(&address, Address::Tcp(tcp) if tcp.needs_tls) && trust.ca.is_none() {
            return Err(Error::invalid(format!(
                "https://{address} asks for TLS: set TPUCACHE_CA_FILE to the cluster's ca.crt"
            )));
        }
        Ok(Endpoint {
            address,
            trust,
            channel: OnceLock::new(),
            idle: Mutex::default(),
            page_cache: PageCache::default(),
            hot_stalled: Mutex::default(),
            health: watch::Sender::default(),
        })
    }

    pub fn channel(&self) -> Channel {
        self.channel.get_or_init(|| self.new_channel()).clone()
    }

    fn new_channel(&self) -> Channel {
        let (address, trust) = (self.address.clone(), self.trust.clone());
        let connector = tower::service_fn(move |_| connect(address.clone(), trust.clone()));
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
        // The whole node is down, not only its hot calls, so those resume when it answers.
        *self.hot_stalled.lock() = None;
        self.health.send_modify(|health| {
            // A call that joins a connection just before its ping runs out fails at once.
            outage.hangs |= health.outage.as_ref().is_some_and(|known| known.hangs);
            health.outage = Some(outage);
            self.start_probe(health);
        });
    }

    /// Notes that a long-lived stream broke. Its duration does not tell a hang from a crash, so
    /// this assumes a hang until the probe finds out.
    pub fn broke_off(self: &Arc<Self>, why: String) {
        self.failed(Outage { why, hangs: true });
    }

    /// Finds out in the background whether the node answers.
    pub fn check_health(self: &Arc<Self>) {
        self.health.send_modify(|health| self.start_probe(health));
    }

    fn start_probe(self: &Arc<Self>, health: &mut Health) {
        health.probe.get_or_insert_with(|| {
            tokio::spawn(probe(Arc::downgrade(self), self.new_channel())).abort_handle()
        });
    }

    /// Makes a hot call, and blocks for it. `None` means "ask over gRPC", which reports any error.
    pub fn ask(&self, request: &LocalRequest) -> Option<(local_response::Answer, Option<OwnedFd>)> {
        if self.hot_stalled.lock().is_some_and(|at| at.elapsed() < HOT_PAUSE) {
            return None;
        }
        let idle = self.idle.lock().pop();
        let mut connection = idle.or_else(|| self.connect_hot(HOT_ANSWER_WITHIN).ok())?;
        connection.send(request, None).ok()?;
        let received = connection.receive().inspect_err(|error| {
            if error.kind() == io::ErrorKind::WouldBlock {
                *self.hot_stalled.lock() = Some(Instant::now());
            }
        });
        let (LocalResponse { answer }, descriptor) = received.ok()?;
        let mut idle = self.idle.lock();
        if idle.len() < IDLE_CONNECTIONS {
            idle.push(connection);
        }
        Some((answer?, descriptor))
    }

    /// Gets a good file in place of a damaged one, and blocks for it.
    pub fn mend(&self, request: &LocalRequest) -> Option<OwnedFd> {
        let mut connection = self.connect_hot(MEND_WITHIN).ok()?;
        connection.send(request, None).ok()?;
        connection.receive::<LocalResponse>().ok()?.1
    }

    /// The timeouts are set first, since connecting to a node that hangs can block too.
    fn connect_hot(&self, answer_within: Duration) -> io::Result<Connection> {
        let Address::Unix(path) = &self.address else {
            return Err(io::ErrorKind::Unsupported.into());
        };
        let socket =
            net::socket_with(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
        sockopt::set_socket_timeout(&socket, sockopt::Timeout::Send, Some(HOT_ANSWER_WITHIN))?;
        sockopt::set_socket_timeout(&socket, sockopt::Timeout::Recv, Some(answer_within))?;
        net::connect(&socket, &SocketAddrUnix::new(SocketPath::new(path)?.as_ref())?)?;
        self.trust.check_socket(&socket)?;
        Connection::open(socket.into())
    }
}

/// Checks a node's health until it answers. The probe has its own channel, so that other calls do
/// not affect how long a check takes to fail.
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

async fn connect(address: Address, trust: Trust) -> io::Result<TokioIo<Box<dyn Io>>> {
    let name = match address {
        Address::Unix(path) => {
            let stream =
                UnixStream::connect(&SocketPath::new(&path)?).await.inspect(fork::track)?;
            return trust.check_socket(&stream).map(|()| TokioIo::new(Box::new(stream) as _));
        }
        Address::Tcp(address) => address.host_and_port,
    };
    let addresses = trust.addresses(tokio::net::lookup_host(&name).await?.collect(), &name)?;
    let stream = TcpStream::connect(&addresses[..]).await.inspect(fork::track)?;
    trust.check_port(&stream)?;
    stream.set_nodelay(true)?;
    // After a partition, a connection that is still backing off would swallow the next call.
    sockopt::set_tcp_user_timeout(&stream, (PING_EVERY + PONG_WITHIN).as_millis() as u32)?;
    Ok(TokioIo::new(match trust.ca {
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
