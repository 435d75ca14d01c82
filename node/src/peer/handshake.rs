//! How two nodes open a link: TLS, then who they are, of which cluster, and in which epoch.
//!
//! Addresses change hands, so the caller names the node that it expects.

use std::io;
use std::time::Duration;

use rustix::net::sockopt;
use serde::{Deserialize, Serialize};
use tokio::net::TcpStream;
use tpucache_core::greeting::{Caller, Greeting};
use tpucache_core::{Member, NodeId, limits};
use tpucache_proto::tls;

use super::{Link, Purpose, within};
use crate::node::Node;

const DIAL_WITHIN: Duration = Duration::from_secs(2);
const HELLO_WITHIN: Duration = Duration::from_secs(5);
/// All that a stranger can make the node buffer.
const HELLO_BYTES: usize = 16 << 10;
/// About what a transfer can have on the wire. Unbounded, it would fill the queues of a slow link,
/// and heartbeats would wait in them.
const FETCH_WINDOW: usize = 256 << 10;

#[derive(Serialize, Deserialize)]
struct Hello {
    from: Greeting,
    expects: Option<NodeId>,
    purpose: Purpose,
}

#[derive(Serialize, Deserialize)]
struct Reply {
    from: Greeting,
    refusal: Option<String>,
}

/// A link that a node of this cluster has opened.
pub struct Call {
    pub link: Link,
    pub caller: Member,
    pub purpose: Purpose,
}

pub async fn dial(node: &Node, member: &Member, purpose: Purpose) -> io::Result<Link> {
    Ok(dial_address(node, &member.address, Some(member.id), purpose).await?.0)
}

pub async fn dial_address(
    node: &Node,
    address: &str,
    expects: Option<NodeId>,
    purpose: Purpose,
) -> io::Result<(Link, Member)> {
    if node.config.ports.is_none() {
        return Err(io::Error::other("this node has no ports, and so no peers"));
    }
    within(DIAL_WITHIN, async {
        let stream = tuned(TcpStream::connect(address).await?)?;
        if let Purpose::Fetch { .. } = purpose {
            sockopt::set_socket_recv_buffer_size(&stream, FETCH_WINDOW)?;
        }
        let mut link = match node.secrets.tls() {
            Some(tls) => Link::new(Box::new(tls.dialer.connect(tls::server_name(), stream).await?)),
            None => Link::new(Box::new(stream)),
        };
        link.writer.send(&Hello { from: greeting(node), expects, purpose }).await?;
        let Reply { from, refusal } = receive_first(&mut link).await?;
        recognise(node, &from, Caller::We)
            .and(refusal.map_or(Ok(()), Err))
            .map_err(io::Error::other)?;
        Ok((link, from.member))
    })
    .await
}

pub async fn accept(node: &Node, stream: TcpStream) -> io::Result<Call> {
    within(HELLO_WITHIN, async {
        let stream = tuned(stream)?;
        let mut link = match node.secrets.tls() {
            Some(tls) => Link::new(Box::new(tls.peers.accept(stream).await?)),
            None => Link::new(Box::new(stream)),
        };
        let hello: Hello = receive_first(&mut link).await?;
        let mut verdict = recognise(node, &hello.from, Caller::They);
        if verdict.is_ok() && hello.expects.is_some_and(|expected| expected != node.me.id) {
            verdict = Err(format!("that address now belongs to another node, {:?}", node.me.name));
        }
        link.writer.send(&Reply { from: greeting(node), refusal: verdict.clone().err() }).await?;
        verdict.map_err(io::Error::other)?;
        Ok(Call { link, caller: hello.from.member, purpose: hello.purpose })
    })
    .await
}

/// Checks that the other node is of this cluster, and takes note of its address and its epoch.
fn recognise(node: &Node, other: &Greeting, caller: Caller) -> Result<(), String> {
    let (cluster, epoch) = greeting(node).admit(other, node.cluster.id(), caller)?;
    node.contacts.send_if_modified(|contacts| contacts.learn(&other.member));
    node.cluster.heard_of(cluster, epoch);
    Ok(())
}

fn greeting(node: &Node) -> Greeting {
    Greeting { member: node.me.clone(), of: node.cluster.belonging() }
}

async fn receive_first<T: serde::de::DeserializeOwned>(link: &mut Link) -> io::Result<T> {
    link.reader.limit_messages(HELLO_BYTES);
    let message = link.reader.receive().await.map_err(|error| {
        io::Error::new(
            error.kind(),
            format!("no greeting (is it a peer port, and does it agree about TLS?): {error}"),
        )
    });
    link.reader.limit_messages(limits::MESSAGE_BYTES);
    message
}

/// Keep-alives end the idle links of a host that vanished.
fn tuned(stream: TcpStream) -> io::Result<TcpStream> {
    stream.set_nodelay(true)?;
    sockopt::set_socket_keepalive(&stream, true)?;
    sockopt::set_tcp_keepidle(&stream, Duration::from_secs(60))?;
    Ok(stream)
}
