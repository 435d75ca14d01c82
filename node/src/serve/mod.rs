//! The node's listeners: binding them, and handing each connection to its protocol.

mod grpc;
mod http;
mod local;
mod tensorflow;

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
use tokio::net::{TcpListener, TcpStream, UnixListener};
use tokio::sync::Semaphore;

use crate::config::Config;
use crate::node::Node;
use crate::peer::{self, within};

/// For each listener. A leader has about one from every node, and a host one from every worker.
const CONNECTIONS: usize = 16_384;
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
        accept(node, connections, true, move |node, stream| local.clone().serve(node, stream));

        let Some(Bound { workers, peers, http, tensorflow }) = self.ports else {
            return Ok(self.socket_file);
        };
        tracing::info!(workers = %workers.local_addr()?, peers = %peers.local_addr()?, http = %http.local_addr()?, "listening");
        accept(node, incoming(peers), false, peer::serve);
        accept(node, incoming(http), false, http::serve);
        accept(node, incoming(workers), true, move |node, stream| {
            let api = api.clone();
            async move {
                let stream = speaking(stream).await?;
                match node.secrets.tls() {
                    Some(tls) => {
                        api.serve(within(SPEAK_WITHIN, tls.workers.accept(stream)).await?).await
                    }
                    None => api.serve(stream).await,
                }
            }
        });
        if let Some(listener) = tensorflow {
            tracing::warn!(address = %listener.local_addr()?, "the TensorFlow port lets whoever reaches it read every program");
            let server = grpc::Server::new(tensorflow::routes(node)).without_pings();
            accept(node, incoming(listener), true, move |_, stream| {
                let server = server.clone();
                async move { server.serve(speaking(stream).await?).await }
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

async fn speaking(stream: TcpStream) -> io::Result<TcpStream> {
    stream.set_nodelay(true)?;
    within(SPEAK_WITHIN, stream.peek(&mut [0])).await?;
    Ok(stream)
}

fn accept<S: Send + 'static, F: Future<Output = Result<()>> + Send + 'static>(
    node: &Arc<Node>,
    mut connections: impl Stream<Item = io::Result<S>> + Unpin + Send + 'static,
    for_workers: bool,
    serve: impl Fn(Arc<Node>, S) -> F + Send + 'static,
) {
    let (server, room) = (node.clone(), Arc::new(Semaphore::new(CONNECTIONS)));
    node.spawn(async move {
        if for_workers {
            crate::node::until(&server.ready, |ready| ready.then_some(())).await;
        }
        while let (Ok(place), Some(connection)) =
            (room.clone().acquire_owned().await, connections.next().await)
        {
            match connection.map(|stream| serve(server.clone(), stream)) {
                Ok(served) => server.spawn(async move {
                    served
                        .await
                        .unwrap_or_else(|error| tracing::debug!("a connection ended: {error:#}"));
                    drop(place);
                }),
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    tokio::time::sleep(Duration::from_millis(200)).await;
                }
            }
        }
    });
}
