//! The node's listeners, and the protocols that it speaks on them.

mod accept;
mod grpc;
mod hot;
mod http;
mod local;
mod peers;
mod rations;
mod served;
mod strangers;
mod tensorflow;
mod turns;

pub use self::accept::{Listeners, SocketFile};
pub use self::peers::PeerServer;
pub use self::served::Served;
