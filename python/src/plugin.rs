//! The calls that only the JAX plugin makes.

use std::time::Duration;

use pyo3::prelude::*;
use tpucache_client::{Notes, Reporter, v1};

use crate::arguments::seconds;
use crate::blocking::block_on;
use crate::client::Client;
use crate::connection::Connection;
use crate::errors::Result;
use crate::process::{PerProcess, runtime};

/// The longest that a job waits for something that it can do without.
const PATIENCE: Duration = Duration::from_secs(1);

/// A `_miss.Report`.
#[derive(FromPyObject)]
struct Report {
    key: String,
    parts: Notes,
    age: f64,
    cause: String,
    compile_seconds: Option<f64>,
    threshold_seconds: f64,
    not_stored: String,
}

impl Report {
    fn into_message(self) -> Result<v1::MissReport> {
        Ok(v1::MissReport {
            key: Some(v1::Key { prefix: self.key, ..v1::Key::default() }),
            parts: self.parts,
            age_ms: seconds("age", Some(self.age))?.as_millis() as u64,
            cause: self.cause,
            compile_seconds: self.compile_seconds,
            threshold_seconds: self.threshold_seconds,
            not_stored: self.not_stored,
        })
    }
}

/// The plugin's line to the node. Its reports never raise for the cache's troubles.
#[pyclass(frozen, module = "tpucache._native")]
pub struct PluginLine {
    connection: Connection,
    reporter: PerProcess<Reporter>,
}

#[pymethods]
impl PluginLine {
    #[new]
    fn new(client: &Client) -> PluginLine {
        PluginLine { connection: client.0.impatient(), reporter: PerProcess::empty() }
    }

    /// A client whose misses the node leaves for this line to report.
    #[getter]
    fn client(&self) -> Client {
        Client(self.connection.uncounted())
    }

    fn glance(
        &self,
        py: Python<'_>,
        keys: Vec<String>,
        note: String,
    ) -> Result<(bool, Vec<String>)> {
        let request = v1::GlanceRequest { keys, note };
        let seen = self.connection.run(py, async |cache| cache.glance(request).await)?;
        Ok((seen.listed, seen.values))
    }

    fn report_miss(&self, py: Python<'_>, report: Report) -> Result<()> {
        let report = report.into_message()?;
        self.in_background(py, |reporter| reporter.miss(report))
    }

    fn report_turned_off(&self, py: Python<'_>, by: String) -> Result<()> {
        self.in_background(py, |reporter| reporter.turned_off(by))
    }

    fn explain_miss(&self, py: Python<'_>, report: Report) -> Result<Option<String>> {
        let (reporter, report) = (self.reporter(py)?, report.into_message()?);
        Ok(block_on(py, || reporter.explain(report, PATIENCE))?.map(|miss| miss.explanation))
    }

    fn flush(&self, py: Python<'_>) -> PyResult<()> {
        let reporter = self.reporter.with(py, |reporter| reporter.clone());
        reporter.map_or(Ok(()), |reporter| block_on(py, || reporter.flush(PATIENCE)))
    }
}

impl PluginLine {
    fn reporter(&self, py: Python<'_>) -> Result<Reporter> {
        let cache = self.connection.client(py)?;
        self.reporter.get_or_make(py, || Ok(Reporter::new(&cache)))
    }

    fn in_background(&self, py: Python<'_>, queue: impl FnOnce(Reporter)) -> Result<()> {
        let runtime = runtime(py).map_err(PyErr::from)?;
        let _context = runtime.enter();
        self.reporter(py).map(queue)
    }
}
