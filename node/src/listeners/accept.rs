//! Binds the listeners, and hands each connection to its protocol.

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
use tpucache_proto::socket_path::SocketPath;

use super::peers::PeerServer;
use super::served::{SPEAK_WITHIN, Served, most_connections};
use super::turns::{Turn, Turns};
use super::{grpc, http, local, strangers, tensorflow};
use crate::calls::Origin;
use crate::config::{Config, host_name};
use crate::seams::clock::within;
use crate::seams::tcp::Tcp;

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

    /// What other nodes dial. Empty without ports.
    pub fn peer_address(&self, config: &Config) -> io::Result<String> {
        let Some((bound, ports)) = self.ports.as_ref().zip(config.ports.as_ref()) else {
            return Ok(String::new());
        };
        let bound = bound.peers.local_addr()?;
        Ok(match &ports.advertise {
            Some(advertised) => advertised.clone(),
            None if bound.ip().is_unspecified() => format!("{}:{}", host_name(), bound.port()),
            None => bound.to_string(),
        })
    }

    /// Peers and probes are answered from now on, and workers once the node is ready.
    pub fn serve(
        self,
        node: &Arc<Served>,
        tcp: Arc<Tcp>,
        peer_server: Arc<PeerServer>,
    ) -> Result<SocketFile> {
        let api = grpc::Server::for_workers(node)?;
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
        accept(node, incoming(peers), false, move |_, stream, turn| {
            let (tcp, server) = (tcp.clone(), peer_server.clone());
            async move {
                let mut never_idle = None;
                server
                    .serve(Box::pin(tcp.accept(stream)), &mut || never_idle = Some(turn.busy()))
                    .await
            }
        });
        let pages = http::routes(node);
        accept(node, incoming(http), false, move |node, stream, _| {
            http::serve(pages.clone(), strangers::on_port(node.is_private, &stream), stream)
        });
        accept(node, incoming(workers), true, move |node, stream, turn| {
            let api = api.clone();
            async move {
                stream.set_nodelay(true)?;
                _ = turn.line.origin.set(Origin::Port(stream.peer_addr()?.ip().to_canonical()));
                turn.line.refuse(strangers::on_port(node.is_private, &stream));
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
            if !node.is_private {
                tracing::warn!(address = %listener.local_addr()?, "the TensorFlow port lets whoever reaches it read every program of the default team");
            }
            let server = grpc::Server::for_anybody(node, tensorflow::routes(node));
            accept(node, incoming(listener), true, move |node, stream, turn| {
                let server = server.clone();
                async move {
                    turn.line.refuse(strangers::on_port(node.is_private, &stream));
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
    path.parent().map(fs::create_dir_all).transpose()?;
    let address = SocketPath::new(path)?;
    if tokio::net::UnixStream::connect(&address).await.is_ok() {
        bail!("it is in use by another process");
    }
    // A node that was killed leaves its socket behind.
    if fs::symlink_metadata(path).is_ok_and(|metadata| metadata.file_type().is_socket()) {
        fs::remove_file(path)?;
    }
    let listener = UnixListener::bind(&address)?;
    // Like the loopback port, it takes every connection. The tokens or the caller's user then decide.
    fs::set_permissions(path, Permissions::from_mode(0o666))?;
    Ok(listener)
}

fn incoming(listener: TcpListener) -> impl Stream<Item = io::Result<TcpStream>> + Unpin {
    poll_fn(move |cx| listener.poll_accept(cx).map_ok(|(stream, _)| stream).map(Some))
}

fn accept<S: Send + 'static, F: Future<Output = Result<()>> + Send + 'static>(
    node: &Arc<Served>,
    mut connections: impl Stream<Item = io::Result<S>> + Unpin + Send + 'static,
    for_workers: bool,
    serve: impl Fn(Arc<Served>, S, Arc<Turn>) -> F + Send + 'static,
) {
    let (server, room) =
        (node.clone(), Turns::new("connections", most_connections(), SPEAK_WITHIN));
    node.tasks.spawn(async move {
        if for_workers {
            server.health.serves().await;
        }
        while let Some(connection) = connections.next().await {
            let admitted =
                async { anyhow::Ok((connection?, room.take_from_idle(&Arc::default()).await?)) };
            match admitted.await {
                Ok((stream, turn)) => {
                    let turn = Arc::new(turn);
                    let served = serve(server.clone(), stream, turn.clone());
                    server.tasks.spawn(async move {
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
