//! Whether a caller is of the node's own user. Without tokens, no other is served.

use std::io;

use tokio::net::{TcpStream, UnixStream};
use tpucache_core::Error;
use tpucache_proto::owner::{self, Stranger};

/// Why a connection's calls are refused, if they are.
pub(super) type Refusal = Option<Error>;

pub(super) fn on_socket(is_private: bool, stream: &UnixStream) -> Refusal {
    is_private.then(|| refusal(owner::on_socket(stream)))?
}

pub(super) fn on_port(is_private: bool, stream: &TcpStream) -> Refusal {
    let caller = || owner::of_caller(stream.local_addr()?, stream.peer_addr()?);
    is_private.then(|| refusal(caller()))?
}

fn refusal(caller: io::Result<Option<Stranger>>) -> Refusal {
    let who = match caller {
        Ok(stranger) => format!("this is user {}", stranger?.0),
        Err(error) => format!("it cannot tell whose connection this is ({error})"),
    };
    Some(Error::PermissionDenied(format!(
        "the node has no tokens, so it serves only its own user and root, and {who}: \
         to share it, give it a --token-file"
    )))
}
