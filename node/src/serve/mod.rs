//! The node's listeners: binding them, and handing each connection to its protocol.

mod grpc;
mod hot;
mod http;
mod local;
mod tensorflow;
mod turns;

use std::fs::{self, Permissions};
use std::io;
use std::net::SocketAddr;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures::Stream;
use futures::stream::{StreamExt, poll_fn};
use rustix::process::{Resource, getrlimit};
use tokio::net::{TcpListener, TcpStream, UnixListener};

use self::turns::{Turn, Turns};
use crate::config::Config;
use crate::node::Node;
use crate::peer::{self, within};

/// For each listener. A leader has about one from every node, and a host one from every worker.
const CONNECTIONS: u64 = 16_384;
/// So that no listener takes the descriptors of another, or of the blobs.
const DESCRIPTORS_PER_CONNECTION: u64 = 6;
/// A connection that says nothing is dropped after this long.
const SPEAK_WITHIN: Duration = Duration::from_secs(10);

pub struct Listeners {
    socket: UnixListener,
    socket_file: SocketFile,
    ports: Option<Bound>,
}

struct Bound {
    workers: TcpListener,
    peers: TcpListener,
    http: TcpListener,
    tensorflow: Option<TcpListener>,
}

/// Deletes the socket when dropped.
pub struct SocketFile(PathBuf);

impl Drop for SocketFile {
    fn drop(&mut self) {
        drop(fs::remove_file(&self.0));
    }
}

impl Listeners {
    pub async fn bind(config: &Config) -> Result<Listeners> {
        let mut bound = None;
        if let Some(ports) = &config.ports {
            let mut tensorflow = None;
            if let Some(address) = ports.tensorflow {
                tensorflow = Some(bind("--tf-listen", address).await?);
            }
            bound = Some(Bound {
                workers: bind("--listen", ports.workers).await?,
                peers: bind("--peer-listen", ports.peers).await?,
                http: bind("--http-listen", ports.http).await?,
                tensorflow,
            });
        }
        let path = &config.socket;
        let socket = bind_socket(path)
            .await
            .with_context(|| format!("cannot listen on {} (--socket)", path.display()))?;
        Ok(Listeners { socket, socket_file: SocketFile(path.clone()), ports: bound })
    }

    pub fn peer_address(&self) -> io::Result<Option<SocketAddr>> {
        self.ports.as_ref().map(|ports| ports.peers.local_addr()).transpose()
    }

    /// Peers and probes are answered from now on, and workers once the node is ready.
    pub fn serve(self, node: &Arc<Node>) -> Result<SocketFile> {
        let api = grpc::Server::new(grpc::routes(node)?);
        let (socket, local) = (self.socket, local::Server::new(api.clone()));
        let connections =
            poll_fn(move |cx| socket.poll_accept(cx).map_ok(|(stream, _)| stream).map(Some));
        accept(node, connections, true, move |node, stream, turn| {
            local.clone().serve(node, stream, turn)
        });

        let Some(Bound { workers, peers, http, tensorflow }) = self.ports else {
            return Ok(self.socket_file);
        };
        tracing::info!(workers = %workers.local_addr()?, peers = %peers.local_addr()?, http = %http.local_addr()?, "listening");
        accept(node, incoming(peers), false, async |node, stream, turn| {
            let call = peer::accept(&node, stream).await?;
            let _never_idle = turn.busy();
            peer::serve(node, call).await
        });
        let pages = http::routes(node);
        accept(node, incoming(http), false, move |_, stream, _| http::serve(pages.clone(), stream));
        accept(node, incoming(workers), true, move |node, stream, turn| {
            let api = api.clone();
            async move {
                stream.set_nodelay(true)?;
                match node.secrets.tls() {
                    Some(tls) => {
                        api.serve(within(SPEAK_WITHIN, tls.workers.accept(stream)).await?, turn)
                            .await
                    }
                    None => api.serve(stream, turn).await,
                }
            }
        });
        if let Some(listener) = tensorflow {
            tracing::warn!(address = %listener.local_addr()?, "the TensorFlow port lets whoever reaches it read every program");
            let server = grpc::Server::new(tensorflow::routes(node)).without_pings();
            accept(node, incoming(listener), true, move |_, stream, turn| {
                let server = server.clone();
                async move {
                    stream.set_nodelay(true)?;
                    server.serve(stream, turn).await
                }
            });
        }
        Ok(self.socket_file)
    }
}

async fn bind(flag: &str, address: SocketAddr) -> Result<TcpListener> {
    TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address} ({flag})"))
}

async fn bind_socket(path: &Path) -> Result<UnixListener> {
    if tokio::net::UnixStream::connect(path).await.is_ok() {
        bail!("it is in use by another process");
    }
    // A node that was killed leaves its socket behind.
    if fs::symlink_metadata(path).is_ok_and(|metadata| metadata.file_type().is_socket()) {
        fs::remove_file(path)?;
    }
    path.parent().map(fs::create_dir_all).transpose()?;
    let listener = UnixListener::bind(path)?;
    // Like the loopback port, it is open to every user of the host, and tokens guard it.
    fs::set_permissions(path, Permissions::from_mode(0o666))?;
    Ok(listener)
}

fn incoming(listener: TcpListener) -> impl Stream<Item = io::Result<TcpStream>> + Unpin {
    poll_fn(move |cx| listener.poll_accept(cx).map_ok(|(stream, _)| stream).map(Some))
}

fn accept<S: Send + 'static, F: Future<Output = Result<()>> + Send + 'static>(
    node: &Arc<Node>,
    mut connections: impl Stream<Item = io::Result<S>> + Unpin + Send + 'static,
    for_workers: bool,
    serve: impl Fn(Arc<Node>, S, Arc<Turn>) -> F + Send + 'static,
) {
    let share = getrlimit(Resource::Nofile).current.map(|most| most / DESCRIPTORS_PER_CONNECTION);
    let most = share.unwrap_or(CONNECTIONS).min(CONNECTIONS) as usize;
    let (server, room) = (node.clone(), Turns::new("connections", most, SPEAK_WITHIN));
    node.spawn(async move {
        if for_workers {
            crate::node::until(&server.ready, |ready| ready.then_some(())).await;
        }
        while let Some(connection) = connections.next().await {
            let admitted =
                async { anyhow::Ok((connection?, room.take_from_idle(&Arc::default()).await?)) };
            match admitted.await {
                Ok((stream, turn)) => {
                    let turn = Arc::new(turn);
                    let served = serve(server.clone(), stream, turn.clone());
                    server.spawn(async move {
                        if let Some(Err(error)) =
                            turn.line.hang_up.run_until_cancelled(served).await
                        {
                            tracing::debug!("a connection ended: {error:#}");
                        }
                    });
                }
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    tokio::time::sleep(Duration::from_millis(200)).await;
                }
            }
        }
    });
}
