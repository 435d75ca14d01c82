//! The tpucache daemon: it does the I/O that `tpucache-core` decides on.
//!
//! [`Daemon::start`] runs a node inside the calling process, on its Tokio runtime.
//!
//! The modules are listed by floors, from the ground up. None imports from a floor above its own.

// The machine.
mod encoding;
pub mod seams;
mod secrets;
mod tasks;
mod teams_file;

// The node's state.
mod data_dir;
mod evictor;
mod health;
mod inventory;
mod misses;
mod profile;
mod replica;
mod store;
mod uplink;
mod usage;

// Adapters to other nodes and to the bucket.
mod bucket;
mod peers;
mod raft;
mod transfers;

// Its roles in the cluster.
mod cluster;
mod follower;
mod leader;

// What is asked of it, and how that comes in.
pub mod calls;
mod config;
mod listeners;

// What starts and wires the rest.
mod runtime;
mod settings;

#[cfg(test)]
mod released;

pub use bucket::BucketUrl;
pub use calls::InProcess;
pub use config::{Config, Ports, host_name};
pub use listeners::PeerServer;
pub use raft::INSPECTING_THREAD;
pub use runtime::{Daemon, Machine, Node};
pub use seams::local_disk::InUse;
pub use settings::Settings;
pub use tasks::Ending;
pub use tpucache_core::eviction::KeepFree;
