//! What every node does for its uplink, the leader included: finds the leader, and stays linked.

mod search;
mod session;

pub use self::session::Follower;
