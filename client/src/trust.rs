//! Which nodes a client will talk to. A false node could hand it code to run, or steal its token.

use std::io;
use std::net::SocketAddr;
use std::os::fd::AsFd;

use tokio::net::TcpStream;
use tpucache_core::Error;
use tpucache_proto::owner::{self, Stranger};

use crate::options::{Authority, Options};

#[derive(Clone)]
pub struct Trust {
    pub ca: Option<Authority>,
    /// Whether a node of any user is trusted. A token or a CA shows that it is meant to be shared.
    any_user: bool,
    /// Set if the token would be sent in clear, so that it never leaves this host.
    loopback_only: bool,
}

impl Trust {
    pub fn new(options: &Options) -> Trust {
        let has_token =
            options.token.as_ref().map_or(options.token_file.is_some(), |it| !it.trim().is_empty());
        let ca = options.authority();
        Trust {
            any_user: has_token || ca.is_some() || options.insecure,
            loopback_only: has_token && ca.is_none() && !options.insecure,
            ca,
        }
    }

    /// Those of a name's addresses that may be dialled.
    pub fn addresses(&self, mut all: Vec<SocketAddr>, name: &str) -> io::Result<Vec<SocketAddr>> {
        all.retain(|address| !self.loopback_only || address.ip().to_canonical().is_loopback());
        if all.is_empty() {
            return Err(refusal(format!(
                "the token would travel in clear to {name}: \
                 set TPUCACHE_CA_FILE to the cluster's ca.crt, which turns on TLS"
            )));
        }
        Ok(all)
    }

    pub fn check_socket(&self, socket: impl AsFd) -> io::Result<()> {
        self.check(|| owner::on_socket(socket))
    }

    pub fn check_port(&self, stream: &TcpStream) -> io::Result<()> {
        self.check(|| owner::of_server(stream.local_addr()?, stream.peer_addr()?))
    }

    fn check(&self, owner: impl FnOnce() -> io::Result<Option<Stranger>>) -> io::Result<()> {
        match if self.any_user { None } else { owner()? } {
            None => Ok(()),
            Some(Stranger(user)) => Err(refusal(format!(
                "that node is run by another user, {user}, who could plant programs in it: \
                 to trust it, set TPUCACHE_TOKEN_FILE or TPUCACHE_CA_FILE"
            ))),
        }
    }
}

fn refusal(why: String) -> io::Error {
    io::Error::new(io::ErrorKind::PermissionDenied, Error::PermissionDenied(why))
}

/// The refusal that is behind a failure to connect, if one is.
pub fn refusal_in<'a>(cause: &'a (dyn std::error::Error + 'static)) -> Option<&'a Error> {
    cause.downcast_ref::<io::Error>()?.get_ref()?.downcast_ref()
}
