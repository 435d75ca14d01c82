//! The Unix socket: gRPC, or else the hot calls, each connection of those on a thread of its own.
//!
//! A hit is a few system calls. A thread that blocks in `recvmsg` answers sooner than a task
//! that has to be scheduled, and may wait for the disk without holding anything else up.

use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use rustix::net::RecvFlags;
use tokio::io::Interest;
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, oneshot};
use tpucache_proto::local::PREFACE;

use super::served::SPEAK_WITHIN;
use super::turns::Turn;
use super::{grpc, hot, strangers};
use crate::calls::Origin;
use crate::listeners::served::Served;
use crate::seams::clock::within;

/// Past this, a connection is closed at once, and its worker uses gRPC.
const THREADS: usize = 512;
/// A thread is not kept for a worker that has gone quiet. It connects again if need be.
const IDLE_FOR: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub(super) struct Server {
    grpc: grpc::Server,
    threads: Arc<Semaphore>,
}

impl Server {
    pub fn new(grpc: grpc::Server) -> Server {
        Server { grpc, threads: Arc::new(Semaphore::new(THREADS)) }
    }

    pub async fn serve(
        self,
        node: Arc<Served>,
        stream: tokio::net::UnixStream,
        turn: Arc<Turn>,
    ) -> anyhow::Result<()> {
        let mut first = [0];
        let peek = stream.async_io(Interest::READABLE, || {
            Ok(rustix::net::recv(&stream, &mut first, RecvFlags::PEEK)?)
        });
        within(SPEAK_WITHIN, peek).await?;
        turn.line.refuse(strangers::on_socket(node.is_private, &stream));
        let peer = stream.peer_cred()?;
        let origin = Origin::Socket { user: peer.uid(), process: peer.pid().unwrap_or_default() };
        _ = turn.line.origin.set(origin);
        if first[0] != PREFACE[0] {
            return self.grpc.serve(stream, turn).await;
        }
        anyhow::ensure!(turn.line.refusal.get().is_none(), "a stranger is told why over gRPC");
        let _thread = self.threads.try_acquire()?;
        let stream = stream.into_std()?;
        stream.set_nonblocking(false)?;
        stream.set_write_timeout(Some(SPEAK_WITHIN))?;
        stream.set_read_timeout(Some(IDLE_FOR))?;
        let _hang_up = HangUp(stream.try_clone()?);
        let ((done, ended), runtime) = (oneshot::channel(), Handle::current());
        std::thread::Builder::new().name("local".into()).spawn(move || {
            let _context = runtime.enter();
            done.send(hot::answer_all(&node, origin, stream))
        })?;
        Ok(ended.await??)
    }
}

/// Ends the thread when its task is dropped, as the node stops.
struct HangUp(UnixStream);

impl Drop for HangUp {
    fn drop(&mut self) {
        drop(self.0.shutdown(Shutdown::Both));
    }
}
