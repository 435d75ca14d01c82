//! The real network: TCP between nodes that have a certificate, or else are of one user.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use rustix::net::sockopt;
use tokio::net::TcpStream;
use tpucache_proto::owner::{self, Stranger};
use tpucache_proto::{Io, tls};

use super::network::Network;
use crate::secrets::Secrets;

pub struct Tcp {
    pub secrets: Arc<Secrets>,
    /// Whether peers must be of the node's own user, or root, since nothing else vouches for them.
    pub is_private: bool,
    pub has_ports: bool,
}

impl Tcp {
    /// The other end of [`Network::connect`].
    pub async fn accept(&self, stream: TcpStream) -> io::Result<Box<dyn Io>> {
        tune(&stream)?;
        if self.is_private {
            refuse(owner::of_caller(stream.local_addr()?, stream.peer_addr()?)?)?;
        }
        let Some(tls) = self.secrets.tls() else { return Ok(Box::new(stream)) };
        let stream = tls.peers.accept(stream).await?;
        let chain = stream.get_ref().1.peer_certificates().unwrap_or_default();
        tls::check_is_of_a_node(chain).map_err(io::Error::other)?;
        Ok(Box::new(stream))
    }

    async fn dial(&self, address: &str) -> io::Result<Box<dyn Io>> {
        if !self.has_ports {
            return Err(io::Error::other("this node has no ports, and so no peers"));
        }
        let stream = TcpStream::connect(address).await?;
        tune(&stream)?;
        if self.is_private {
            refuse(owner::of_server(stream.local_addr()?, stream.peer_addr()?)?)?;
        }
        let Some(tls) = self.secrets.tls() else { return Ok(Box::new(stream)) };
        Ok(Box::new(tls.dialer.connect(tls::server_name(), stream).await?))
    }
}

impl Network for Tcp {
    fn connect<'a>(&'a self, address: &'a str) -> BoxFuture<'a, io::Result<Box<dyn Io>>> {
        Box::pin(self.dial(address))
    }

    fn resolve<'a>(&'a self, name: &'a str) -> BoxFuture<'a, io::Result<Vec<String>>> {
        Box::pin(async move {
            Ok(tokio::net::lookup_host(name).await?.map(|address| address.to_string()).collect())
        })
    }
}

fn refuse(stranger: Option<Stranger>) -> io::Result<()> {
    stranger.map_or(Ok(()), |Stranger(user)| {
        let why = format!("that is a node of user {user}: nodes of different users need --tls-dir");
        Err(io::Error::new(io::ErrorKind::PermissionDenied, why))
    })
}

/// Keep-alives end the idle links of a host that vanished.
fn tune(stream: &TcpStream) -> io::Result<()> {
    stream.set_nodelay(true)?;
    sockopt::set_socket_keepalive(stream, true)?;
    Ok(sockopt::set_tcp_keepidle(stream, Duration::from_secs(60))?)
}
