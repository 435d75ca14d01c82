//! The connections that a forked child inherits, and should close.
//!
//! A lease or an arrival ends when its connection does. While a child such as a data loader has
//! a copy of the socket, its parent's death is noticed only when the pings run out.

use std::os::fd::{AsRawFd, RawFd};
use std::path::PathBuf;
use std::sync::Mutex;

/// Each descriptor with the name of its socket, which tells whether it has been reused since.
/// Only `try_lock` is used, because a child may inherit the lock while it is held.
static SOCKETS: Mutex<Vec<(RawFd, PathBuf)>> = Mutex::new(Vec::new());

pub(crate) fn track(socket: &impl AsRawFd) {
    if let Ok(mut sockets) = SOCKETS.try_lock() {
        let descriptor = socket.as_raw_fd();
        // Closed sockets are pruned only when the list is full, to keep many connects linear.
        if sockets.len() == sockets.capacity() {
            sockets.retain(is_open);
            let open = sockets.len();
            sockets.reserve(open);
        }
        sockets.extend(name(descriptor).map(|name| (descriptor, name)));
    }
}

/// For a child that has just been forked, and that will neither use nor drop its parent's clients.
pub fn take_inherited_sockets() -> Vec<RawFd> {
    let sockets = SOCKETS.try_lock().map(|mut sockets| std::mem::take(&mut *sockets));
    sockets.into_iter().flatten().filter(is_open).map(|(descriptor, _)| descriptor).collect()
}

fn is_open((descriptor, socket): &(RawFd, PathBuf)) -> bool {
    name(*descriptor).as_ref() == Some(socket)
}

fn name(descriptor: RawFd) -> Option<PathBuf> {
    std::fs::read_link(format!("/proc/self/fd/{descriptor}")).ok()
}
