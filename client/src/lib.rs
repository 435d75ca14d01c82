//! The tpucache library for workers.
//!
//! ```no_run
//! use tpucache_client::{Client, Error, Options, Value};
//!
//! # async fn example() -> Result<(), Error> {
//! let cache = Client::new(Options::from_env())?;
//! let compile = async || Ok::<Value, Error>(b"an executable".to_vec().into());
//! let program = cache.get_or_compile(&"train_step".into(), compile, None).await?.into_bytes()?;
//! # Ok(())
//! # }
//! ```
//!
//! A client needs a Tokio runtime that keeps running: leases and arrivals last only while it
//! answers the node's pings, so do a long compile in `spawn_blocking`.

mod address;
mod blocks;
pub mod bundle;
mod caller;
mod claim;
mod client;
mod compile;
mod endpoint;
mod executable;
mod failure;
mod fingerprints;
mod fork;
mod jobs;
mod key;
mod lookup;
mod meet;
mod options;
mod page_cache;
mod read;
mod reporter;
mod request_id;
mod slack;
mod streams;
mod token;
mod trust;
mod value;
mod write;

pub use bytes::Bytes;
pub use tpucache_core::meeting::{Attendance, Disagreement};
pub use tpucache_core::{
    Error, Locator, Notes, Program, ProgramRef, Programs, Result, Target, Uid, limits,
};
pub use tpucache_proto::{Lookup, v1};

pub use self::address::{TcpAddress, address_in, default_address, default_data_dir};
pub use self::blocks::Blocks;
pub use self::claim::{Claim, Declined, Lease, Wait};
pub use self::client::Client;
pub use self::executable::{Executable, map_file};
pub use self::fingerprints::Fingerprints;
pub use self::fork::take_inherited_sockets;
pub use self::jobs::{Destination, Jobs};
pub use self::key::Key;
pub use self::meet::Meeting;
pub use self::options::Options;
pub use self::read::Incoming;
pub use self::reporter::Reporter;
pub use self::value::{Found, Value};
pub use self::write::{EntryInfo, PutOptions};
