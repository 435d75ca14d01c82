//! As much of the peer protocol as a mirror must speak. The node's own types for it are private.

use anyhow::{Context, Result};
use bytes::Bytes;
use futures::{SinkExt, StreamExt};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::net::TcpStream;
use tokio_util::codec::{Framed, LengthDelimitedCodec};
use tpucache_core::{ClusterId, Epoch, Member, NodeId};

#[derive(Clone, Serialize, Deserialize)]
pub struct Greeting {
    pub member: Member,
    pub of: Option<(ClusterId, Epoch)>,
}

#[derive(Serialize, Deserialize)]
pub struct Hello {
    pub from: Greeting,
    pub expects: Option<NodeId>,
    pub purpose: Purpose,
}

#[derive(Serialize, Deserialize)]
pub enum Purpose {
    Greet,
    Raft(Epoch),
    Uplink(Epoch),
}

#[derive(Serialize, Deserialize)]
pub struct Reply {
    pub from: Greeting,
    pub refusal: Option<String>,
}

#[derive(Debug, Deserialize)]
pub enum Door {
    Open,
}

#[derive(Deserialize)]
pub enum RaftCall {
    Append(IgnoredAny),
    /// The leader's vote. The snapshot follows in pieces, and an empty one ends it.
    Install(Value, IgnoredAny),
    Applied,
}

pub struct Link(Framed<TcpStream, LengthDelimitedCodec>);

impl Link {
    pub fn new(stream: TcpStream) -> Result<Link> {
        stream.set_nodelay(true)?;
        Ok(Link(Framed::new(stream, LengthDelimitedCodec::new())))
    }

    /// Also returns how the other end greets, whether or not it refuses.
    pub async fn dial(address: &str, from: Greeting, purpose: Purpose) -> Result<(Link, Reply)> {
        let mut link = Link::new(TcpStream::connect(address).await?)?;
        link.send(&Hello { from, expects: None, purpose }).await?;
        let reply = link.receive().await?;
        Ok((link, reply))
    }

    pub async fn send(&mut self, message: &impl Serialize) -> Result<()> {
        Ok(self.0.send(Bytes::from(rmp_serde::to_vec_named(message)?)).await?)
    }

    /// Safe to cancel.
    pub async fn receive<T: DeserializeOwned>(&mut self) -> Result<T> {
        Ok(rmp_serde::from_slice(&self.0.next().await.context("the leader hung up")??)?)
    }
}
