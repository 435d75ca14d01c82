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
mod admin;
mod claim;
mod compile;
mod describe;
mod endpoint;
mod failover;
mod fingerprints;
mod fork;
mod key;
mod lookup;
mod meet;
mod options;
mod read;
mod reporter;
mod token;
mod value;
mod why;
mod write;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

pub use bytes::Bytes;
pub use tpucache_core::meeting::{Attendance, Disagreement};
pub use tpucache_core::{
    Error, Locator, Notes, Program, ProgramRef, Programs, Result, Target, Uid, limits,
};
pub use tpucache_proto::{Lookup, v1};

pub use self::address::{default_address, default_data_dir};
pub use self::claim::{Claim, Declined, Lease, Wait};
pub use self::fingerprints::Fingerprints;
pub use self::fork::take_inherited_sockets;
pub use self::key::Key;
pub use self::meet::Meeting;
pub use self::options::Options;
pub use self::reporter::Reporter;
pub use self::value::{Executable, Found, Value, map_file};
pub use self::write::{EntryInfo, PutOptions};

/// Cheap to clone, and safe to share. It connects, and reconnects, when it is used.
#[derive(Clone)]
pub struct Client {
    shared: Arc<Shared>,
    impatient: bool,
    uncounted: bool,
}

struct Shared {
    options: Options,
    endpoints: Vec<Arc<endpoint::Endpoint>>,
    token: token::Token,
    sessions: key::Sessions,
    programs: lookup::Programs,
    large_uploads: tokio::sync::Semaphore,
    /// Whether the user has been told that compiles go uncached.
    warned: AtomicBool,
}

impl Client {
    /// Does no I/O.
    pub fn new(options: Options) -> Result<Client> {
        let addresses =
            address::parse_list(&options.addr.clone().map_or_else(default_address, Ok)?)?;
        let endpoint = |address| Arc::new(endpoint::Endpoint::new(address, options.authority()));
        let shared = Shared {
            endpoints: addresses.into_iter().map(endpoint).collect(),
            token: token::Token::new(&options),
            sessions: key::Sessions::default(),
            programs: lookup::Programs::new(options.memory_limit),
            large_uploads: tokio::sync::Semaphore::new(write::LARGE_AT_ONCE),
            warned: AtomicBool::new(false),
            options,
        };
        Ok(Client { shared: Arc::new(shared), impatient: false, uncounted: false })
    }

    /// The same client, but failing at once while its node is known to hang or to have no leader.
    /// An outage then costs a job a few seconds in all, and not for each program.
    pub fn impatient(&self) -> Client {
        Client { impatient: true, ..self.clone() }
    }

    /// The same client, but the node neither counts nor remembers its misses.
    pub fn uncounted(&self) -> Client {
        Client { uncounted: true, ..self.clone() }
    }

    fn warn(&self, message: &str) {
        (self.shared.options.on_warning)(message);
    }

    /// This process, as others should see it.
    fn worker(&self) -> String {
        match &self.shared.options.job {
            Some(job) => format!("pid {} of job {job:?}", std::process::id()),
            None => format!("pid {}", std::process::id()),
        }
    }
}

fn new_request_id() -> Bytes {
    Bytes::copy_from_slice(&random_id().0)
}

/// From the kernel, since a generator in this process would repeat itself in a forked one.
fn random_id() -> tpucache_core::RequestId {
    let mut id = [0; 16];
    getrandom::fill(&mut id).expect("the kernel has random bytes");
    tpucache_core::RequestId(id)
}
