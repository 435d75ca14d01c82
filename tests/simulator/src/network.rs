//! A node's connections, on turmoil's network.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};

use futures::FutureExt;
use futures::future::{BoxFuture, ok};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tpucache_node::PeerServer;
use tpucache_node::seams::network::Network;
use tpucache_proto::Io;
use turmoil::net::{TcpListener, TcpStream};

pub const PORT: u16 = 7701;

/// Is told whether a node runs at an address.
pub struct Turmoil<F>(pub F);

impl<F: Fn(&str) -> bool + Send + Sync> Network for Turmoil<F> {
    fn connect<'a>(&'a self, address: &'a str) -> BoxFuture<'a, io::Result<Box<dyn Io>>> {
        // turmoil's stopped hosts are silent. A real one that has only lost its process refuses.
        let is_refused = !self.0(address) && rand::random();
        Box::pin(async move {
            match is_refused {
                true => Err(io::ErrorKind::ConnectionRefused.into()),
                false => Ok(Box::new(TcpStream::connect(address).await?) as _),
            }
        })
    }

    fn resolve<'a>(&'a self, name: &'a str) -> BoxFuture<'a, io::Result<Vec<String>>> {
        ok(vec![name.into()]).boxed()
    }
}

pub async fn listen(listener: TcpListener, server: Arc<PeerServer>, is_closed: Arc<AtomicBool>) {
    while let Ok((stream, _)) = listener.accept().await {
        let (server, inbound) =
            (server.clone(), Inbound { stream, port_is_closed: is_closed.clone(), is_dead: false });
        tokio::spawn(
            async move { server.serve(ok(Box::new(inbound) as _).boxed(), &mut || ()).await },
        );
    }
}

/// A connection to the peer port. Once it has met the port closed, nothing passes either way.
struct Inbound {
    stream: TcpStream,
    port_is_closed: Arc<AtomicBool>,
    is_dead: bool,
}

impl Inbound {
    fn alive(self: Pin<&mut Self>) -> Option<Pin<&mut TcpStream>> {
        let this = self.get_mut();
        this.is_dead |= this.port_is_closed.load(Ordering::Relaxed);
        (!this.is_dead).then_some(Pin::new(&mut this.stream))
    }
}

impl AsyncRead for Inbound {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        self.alive().map_or(Poll::Pending, |stream| stream.poll_read(cx, buffer))
    }
}

impl AsyncWrite for Inbound {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.alive().map_or(Poll::Ready(Ok(bytes.len())), |stream| stream.poll_write(cx, bytes))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        self.alive().map_or(Poll::Ready(Ok(())), |stream| stream.poll_shutdown(cx))
    }
}
