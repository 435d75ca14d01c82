//! The tpucache daemon: it does the I/O that `tpucache-core` decides on.
//!
//! [`Daemon::start`] runs a node inside the calling process, on its Tokio runtime.

mod bucket;
mod calls;
mod cases;
mod cluster;
mod config;
mod daemon;
mod damage;
mod data_dir;
mod encoding;
mod identity;
mod keeper;
mod leader;
mod log_outage;
mod node;
mod observer;
mod peer;
mod raft;
mod recovery;
mod replica;
mod secrets;
mod serve;
mod store;
mod transfer;
mod uplink;
mod usage;

pub use bucket::BucketUrl;
pub use calls::InProcess;
pub use config::{Config, Ports};
pub use daemon::{Daemon, host_name};
pub use data_dir::InUse;
pub use raft::INSPECTING_THREAD;
