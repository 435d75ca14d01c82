//! What requests of all kinds have in common.

use std::fmt;
use std::net::IpAddr;
use std::time::Duration;

use tokio::sync::mpsc;
use tpucache_core::access::Grant;
use tpucache_core::{Digest, Error, Key, RequestId, Result, Team};
use tpucache_proto::{request_id, required, v1};

use crate::seams::random;

/// Who makes a call. The default is a member of the default team.
#[derive(Clone, Default)]
pub struct Caller {
    pub grant: Grant,
    /// The hash of its token.
    pub token: Option<Digest>,
    pub origin: Origin,
    /// Unlike all of the above, this is only its own word.
    pub job: String,
    /// Its misses are not to be counted: it looks again, or reports them itself.
    pub uncounted: bool,
    /// It can compile instead, and is ready to lose so much time beyond that.
    pub slack: Option<Duration>,
}

/// The other end of a connection, as the kernel tells it.
#[derive(Clone, Copy, Default)]
pub enum Origin {
    #[default]
    Unknown,
    Socket {
        user: u32,
        process: i32,
    },
    Port(IpAddr),
}

impl Caller {
    pub fn team(&self) -> Team {
        self.grant.team
    }

    /// A request that brings no id is not going to be retried, so any will do.
    pub fn id(&self, given: &[u8]) -> Result<RequestId> {
        Ok(request_id(given)?.map_or_else(random::request_id, |id| self.grant.request_id(id)))
    }

    pub fn key(&self, key: Option<v1::Key>) -> Result<Key> {
        Ok(Key::try_from(required(key, "key")?)?.in_team(self.team()))
    }

    /// The host that it is on, if it calls a node of this name.
    pub(super) fn host(&self, node: &str) -> String {
        match self.origin {
            Origin::Port(address) if !address.is_loopback() => format!("{address}, through {node}"),
            _ => node.into(),
        }
    }
}

/// For the log. A token is named by the start of its hash.
impl fmt::Display for Caller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let role = if self.grant.is_admin { "an admin for " } else { "" };
        write!(f, "{role}team {}", self.team())?;
        self.token.iter().try_for_each(|hash| write!(f, ", token {:.8}", hash.to_string()))?;
        match self.origin {
            Origin::Unknown => {}
            Origin::Socket { user, process } => write!(f, ", user {user}, pid {process}")?,
            Origin::Port(address) => write!(f, ", from {address}")?,
        }
        if self.job.is_empty() { Ok(()) } else { write!(f, ", job {:?}", self.job) }
    }
}

/// Sends the messages of a streamed response.
pub struct Responder<T>(pub mpsc::Sender<Result<T>>);

impl<T> Responder<T> {
    pub async fn send(&self, message: T) {
        drop(self.0.send(Ok(message)).await);
    }
}

/// For an outcome that the catalog remembered, and that is of another kind of call.
pub(super) fn reused_id() -> Error {
    Error::invalid("the request id was used before, for another call")
}
