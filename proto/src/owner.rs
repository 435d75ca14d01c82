//! Which user of this host is at the other end of a connection.
//!
//! Without tokens or TLS, that is all that tells a worker or a node from a stranger.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::AsFd;

use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink};

// From linux/sock_diag.h and linux/inet_diag.h.
const SOCK_DIAG_BY_FAMILY: u16 = 20;
const NLM_F_REQUEST: u16 = 1;
const IPPROTO_TCP: u8 = 6;
const ESTABLISHED: u8 = 1;
const LISTEN: u8 = 10;
const HEADER_BYTES: usize = 16;
const REQUEST_BYTES: usize = HEADER_BYTES + 56;
const STATE_AT: usize = HEADER_BYTES + 1;
const UID_AT: usize = HEADER_BYTES + 64;
const INODE_AT: usize = HEADER_BYTES + 68;

/// A user that is neither this process's nor root.
#[derive(Clone, Copy, Debug)]
pub struct Stranger(pub u32);

pub fn on_socket(socket: impl AsFd) -> io::Result<Option<Stranger>> {
    Ok(stranger(net::sockopt::socket_peercred(socket)?.uid.as_raw()))
}

/// Checks the user of a client on this host, from the end that has accepted its connection.
pub fn of_caller(local: SocketAddr, peer: SocketAddr) -> io::Result<Option<Stranger>> {
    owner(peer, local, ESTABLISHED)?.map(stranger).ok_or_else(gone)
}

/// Checks the user of a server, from the end that has dialled. One on another host always passes.
pub fn of_server(local: SocketAddr, peer: SocketAddr) -> io::Result<Option<Stranger>> {
    if !peer.ip().to_canonical().is_loopback() && peer.ip() != local.ip() {
        return Ok(None);
    }
    // Until the connection has been accepted, only the listener has an owner.
    let listener = || owner(peer, SocketAddr::new(local.ip(), 0), LISTEN);
    let accepted = owner(peer, local, ESTABLISHED)?;
    // With neither, the port is forwarded, as into a container, and only root can arrange that.
    Ok(accepted.map_or_else(listener, |user| Ok(Some(user)))?.and_then(stranger))
}

fn stranger(user: u32) -> Option<Stranger> {
    (user != 0 && user != rustix::process::geteuid().as_raw()).then_some(Stranger(user))
}

fn gone() -> io::Error {
    io::Error::new(io::ErrorKind::NotFound, "the other end is not an open socket of this host")
}

/// Asks the kernel who owns the TCP socket with these two ends, if it is in that state.
fn owner(its: SocketAddr, other: SocketAddr, state: u8) -> io::Result<Option<u32>> {
    let (family, kind) = (AddressFamily::NETLINK, SocketType::DGRAM);
    let kernel = net::socket_with(family, kind, SocketFlags::CLOEXEC, Some(netlink::SOCK_DIAG))?;
    net::send(&kernel, &request(its, other), SendFlags::empty())?;
    let mut reply = [0; 512];
    net::recv(&kernel, &mut reply, RecvFlags::DONTWAIT)?;
    let word = |at: usize| u32::from_ne_bytes([0, 1, 2, 3].map(|byte| reply[at + byte]));
    if reply[4..6] != SOCK_DIAG_BY_FAMILY.to_ne_bytes() {
        let error = io::Error::from_raw_os_error((word(HEADER_BYTES) as i32).wrapping_neg());
        return if error.kind() == io::ErrorKind::NotFound { Ok(None) } else { Err(error) };
    }
    // A socket that no process holds any more is reported as root's.
    Ok((reply[STATE_AT] == state && word(INODE_AT) != 0).then(|| word(UID_AT)))
}

fn request(its: SocketAddr, other: SocketAddr) -> Vec<u8> {
    let address = |end: SocketAddr| match end.ip().to_canonical() {
        IpAddr::V4(ip) => [&ip.octets()[..], &[0; 12]].concat(),
        IpAddr::V6(ip) => ip.octets().to_vec(),
    };
    let is_v4 = its.ip().to_canonical().is_ipv4();
    let family = if is_v4 { AddressFamily::INET } else { AddressFamily::INET6 };
    let (no_sequence_or_port, any_state) = ([0; 8], [u8::MAX; 4]);
    let (any_interface, no_cookie) = ([0; 4], [u8::MAX; 8]);
    [
        &(REQUEST_BYTES as u32).to_ne_bytes()[..],
        &SOCK_DIAG_BY_FAMILY.to_ne_bytes(),
        &NLM_F_REQUEST.to_ne_bytes(),
        &no_sequence_or_port,
        &[family.as_raw() as u8, IPPROTO_TCP, 0, 0],
        &any_state,
        &its.port().to_be_bytes(),
        &other.port().to_be_bytes(),
        &address(its),
        &address(other),
        &any_interface,
        &no_cookie,
    ]
    .concat()
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn both_ends_are_found_and_one_that_has_hung_up_is_not_taken_for_root() {
        let me = Some(rustix::process::geteuid().as_raw());
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = listener.local_addr().unwrap();
        let dialled = TcpStream::connect(server).unwrap();
        let caller = dialled.local_addr().unwrap();

        assert_eq!(owner(server, SocketAddr::new(caller.ip(), 0), LISTEN).unwrap(), me);
        let _accepted = listener.accept().unwrap();
        assert_eq!(owner(server, caller, ESTABLISHED).unwrap(), me);
        assert_eq!(owner(caller, server, ESTABLISHED).unwrap(), me);

        drop(dialled);
        assert!(of_caller(server, caller).is_err());
    }
}
