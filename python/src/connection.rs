//! The Rust client behind a `tpucache.Client`: how it is set up, and made anew after a `fork`.

use std::path::PathBuf;
use std::sync::Arc;

use pyo3::prelude::*;
use tpucache_client::{Client, Error, Options};

use crate::blocking::{block_on, call_back};
use crate::errors::{Failure, Result};
use crate::process::PerProcess;

#[derive(Clone)]
pub struct Connection {
    shared: Arc<(Options, PerProcess<Client>)>,
    impatient: bool,
    uncounted: bool,
}

impl Connection {
    pub fn new(addr: Option<PathBuf>, token: Option<String>, memory_limit: i64) -> Result<Self> {
        let mut options = Options::from_env();
        options.addr = addr.map(|addr| addr.to_string_lossy().into()).or(options.addr);
        options.token = token.or(options.token);
        options.memory_limit = memory_limit
            .try_into()
            .map_err(|_| Error::invalid("memory_limit cannot be negative"))?;
        options.may_block = true;
        options.on_warning = Arc::new(warn);
        let client = PerProcess::new(Client::new(options.clone())?);
        Ok(Connection { shared: Arc::new((options, client)), impatient: false, uncounted: false })
    }

    pub fn impatient(&self) -> Connection {
        Connection { impatient: true, ..self.clone() }
    }

    pub fn uncounted(&self) -> Connection {
        Connection { uncounted: true, ..self.clone() }
    }

    pub fn client(&self, py: Python<'_>) -> Result<Client> {
        let (options, client) = &*self.shared;
        let client = client.get_or_make(py, || Client::new(options.clone()))?;
        let client = if self.impatient { client.impatient() } else { client };
        Ok(if self.uncounted { client.uncounted() } else { client })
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
