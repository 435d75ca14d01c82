//! The Rust client behind a `tpucache.Client`: how it is set up, and made anew after a `fork`.

use std::path::PathBuf;
use std::sync::Arc;

use pyo3::prelude::*;
use tpucache_client::{Client, Error, Options};

use crate::blocking::{block_on, call_back};
use crate::errors::{Failure, Result};
use crate::pickling::State;
use crate::process::PerProcess;

#[derive(Clone)]
pub struct Connection {
    shared: Arc<(Options, PerProcess<Client>)>,
    /// Whether the address was an argument, and not a variable.
    is_given: bool,
    impatient: bool,
    /// Whether this is the JAX plugin's client, which is `uncounted`, `watched` and `compiling`.
    for_plugin: bool,
    /// In place of `TPUCACHE_JOB`.
    job: Option<Arc<str>>,
}

impl Connection {
    pub fn new(addr: Option<PathBuf>, token: Option<String>, memory_limit: i64) -> Result<Self> {
        let (mut options, is_given) = (Options::from_env(), addr.is_some());
        options.addr = addr.map(|addr| addr.to_string_lossy().into()).or(options.addr);
        options.token = token.or(options.token);
        options.memory_limit = memory_limit
            .try_into()
            .map_err(|_| Error::invalid("memory_limit cannot be negative"))?;
        Connection::with(options, is_given)
    }

    pub fn without_a_node() -> Result<Self> {
        let mut options = Options::from_env();
        options.without_a_node = true;
        Connection::with(options, false)
    }

    pub fn restore(py: Python<'_>, state: State) -> Result<Self> {
        let (options, is_given) = state.into_options(py)?;
        Connection::with(options, is_given)
    }

    /// The state, and whether the client is impatient.
    pub fn save(&self, py: Python<'_>) -> PyResult<(State, bool)> {
        Ok((State::of(py, self.shared.0.clone(), self.is_given)?, self.impatient))
    }

    pub fn has_a_node(&self) -> bool {
        !self.shared.0.without_a_node
    }

    fn with(mut options: Options, is_given: bool) -> Result<Self> {
        options.may_block = true;
        options.on_warning = Arc::new(warn);
        let client = PerProcess::new(Client::new(options.clone())?);
        Ok(Connection {
            shared: Arc::new((options, client)),
            is_given,
            impatient: false,
            for_plugin: false,
            job: None,
        })
    }

    pub fn impatient(&self) -> Connection {
        Connection { impatient: true, ..self.clone() }
    }

    pub fn for_plugin(&self) -> Connection {
        Connection { for_plugin: true, ..self.clone() }
    }

    pub fn for_job(&self, job: &str) -> Connection {
        Connection { job: Some(job.into()), ..self.clone() }
    }

    pub fn client(&self, py: Python<'_>) -> Result<Client> {
        let (options, client) = &*self.shared;
        let client = client.get_or_make(py, || Client::new(options.clone()))?;
        let client = if self.impatient { client.impatient() } else { client };
        let client = self.job.as_ref().map(|job| client.for_job(job)).unwrap_or(client);
        Ok(if self.for_plugin { client.uncounted().watched().compiling() } else { client })
    }

    pub fn run<T: Send, E: Into<Failure> + Send>(
        &self,
        py: Python<'_>,
        call: impl AsyncFnOnce(&Client) -> std::result::Result<T, E> + Send,
    ) -> Result<T> {
        let client = self.client(py)?;
        block_on(py, || call(&client))?.map_err(Into::into)
    }
}

fn warn(message: &str) {
    call_back(|py| {
        let logger = py.import("logging")?.call_method1("getLogger", ("tpucache",))?;
        logger.call_method1("warning", ("tpucache: %s", message)).map(drop)
    });
}
