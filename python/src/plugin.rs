//! The calls that only the JAX plugin makes.

use std::time::Duration;

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyBytes;
use tpucache_client::{Notes, Reporter, v1};
use tpucache_core::jobs::{self, Phases};
use tpucache_core::why::Sketch;
use tpucache_core::{Digest, Key};
use tpucache_proto::sketch;

use crate::arguments::seconds;
use crate::blocking::block_on;
use crate::claims::{Found, Lease};
use crate::client::Client;
use crate::connection::Connection;
use crate::errors::Result;
use crate::process::{PerProcess, runtime};

/// The longest that a job waits for a report to be sent or explained.
const PATIENCE: Duration = Duration::from_secs(1);

/// A `_miss.Report`.
#[derive(FromPyObject)]
pub struct Report {
    key: String,
    parts: Notes,
    age: f64,
    cause: String,
    compile_seconds: Option<f64>,
    threshold_seconds: f64,
    packed: bool,
    not_stored: String,
    sketch: PyBackedBytes,
}

/// A `_run.Figures`.
#[derive(FromPyObject)]
struct Figures {
    run: u64,
    rank: u32,
    ranks: u32,
    age: f64,
    seconds: [f64; 6],
    saved: f64,
}

impl Report {
    pub fn into_message(self) -> Result<v1::MissReport> {
        Ok(v1::MissReport {
            key: Some(v1::Key { prefix: self.key, ..v1::Key::default() }),
            parts: self.parts,
            age_ms: seconds("age", Some(self.age))?.as_millis() as u64,
            cause: self.cause,
            compile_seconds: self.compile_seconds,
            threshold_seconds: self.threshold_seconds,
            packed: self.packed,
            not_stored: self.not_stored,
            sketch: self.sketch.to_vec().into(),
        })
    }
}

/// The JAX plugin's own calls. Its reports of misses never raise if the cache is in trouble.
#[pyclass(frozen, module = "tpucache._native")]
pub struct PluginLine {
    connection: Connection,
    reporter: PerProcess<Reporter>,
}

#[pymethods]
impl PluginLine {
    #[new]
    fn new(client: &Client, job: &str) -> PluginLine {
        PluginLine { connection: client.0.impatient().for_job(job), reporter: PerProcess::empty() }
    }

    #[staticmethod]
    fn client_without_a_node() -> Result<Client> {
        Connection::without_a_node().map(Client)
    }

    #[getter]
    fn has_a_node(&self) -> bool {
        self.connection.has_a_node()
    }

    #[staticmethod]
    fn digest(py: Python<'_>, executable: &[u8]) -> [u8; 32] {
        py.detach(|| Digest::of(executable).0)
    }

    fn why_blocked(&self, py: Python<'_>, digest: [u8; 32]) -> Result<Option<String>> {
        let blocks =
            self.connection.run(py, async |it| it.blocks().list(Some(Digest(digest))).await)?;
        Ok(blocks.into_iter().next().map(|block| block.reason))
    }

    /// The client itself, but impatient and with the job's name.
    #[getter]
    fn counting_client(&self) -> Client {
        Client(self.connection.clone())
    }

    #[staticmethod]
    fn sketch<'py>(
        py: Python<'py>,
        parts: Notes,
        types: Vec<String>,
        module: &str,
    ) -> Bound<'py, PyBytes> {
        PyBytes::new(py, &py.detach(|| sketch::pack(Sketch::new(parts, &types, module))))
    }

    fn expect(&self, py: Python<'_>, job: String) -> Result<()> {
        let cache = self.connection.client(py)?;
        runtime(py).map_err(PyErr::from)?.spawn(async move { cache.jobs().expect(&job).await });
        Ok(())
    }

    fn expected(&self, py: Python<'_>, job: &str) -> Result<Vec<String>> {
        self.connection.run(py, async |cache| cache.jobs().expect(job).await)
    }

    fn peek(&self, py: Python<'_>, key: &str) -> Result<Option<Found>> {
        Ok(self.connection.run(py, async |cache| cache.peek(&key.into()).await)?.map(Found))
    }

    fn report_program(
        &self,
        py: Python<'_>,
        figures: Figures,
        function: &str,
        compiled: bool,
    ) -> Result<()> {
        let time = Phases::from_seconds(figures.seconds);
        self.report_run(py, figures, |report| {
            report.process.finished(function, compiled, report.age, time);
        })
    }

    fn report_trace(
        &self,
        py: Python<'_>,
        figures: Figures,
        function: String,
        fate: String,
        reason: String,
        seconds: f64,
    ) -> Result<()> {
        let trace = v1::Trace { function, fate, reason, calls: 1, seconds }.into_trace()?;
        self.report_run(py, figures, |report| report.traces.add(trace))
    }

    fn remove_prefix(&self, py: Python<'_>, prefix: &str) -> Result<u64> {
        self.connection.run(py, async |cache| cache.remove_prefix(prefix).await)
    }

    fn report_use(&self, py: Python<'_>, key: String, compiled: bool) -> Result<()> {
        let key = Key::plain(key)?;
        self.in_background(py, |reporter| reporter.run(|report| report.used(key, compiled)))
    }

    /// A client whose leases are watched, and whose misses count only through `report_miss`.
    #[getter]
    fn client(&self) -> Client {
        Client(self.connection.for_plugin())
    }

    fn glance(
        &self,
        py: Python<'_>,
        keys: Vec<String>,
        note: String,
    ) -> Result<(bool, Vec<String>, bool)> {
        let request = v1::GlanceRequest { keys, note };
        let seen = self.connection.run(py, async |cache| cache.glance(request).await)?;
        Ok((seen.listed, seen.values, seen.has_blocks))
    }

    /// Whether another worker has waited for a lease that `client` got.
    fn is_awaited(&self, py: Python<'_>, lease: &Lease) -> bool {
        lease.0.with(py, |lease| lease.as_mut().is_some_and(|lease| lease.is_awaited()))
    }

    fn report_miss(&self, py: Python<'_>, report: Report) -> Result<()> {
        let report = report.into_message()?;
        self.in_background(py, |reporter| reporter.miss(report))
    }

    fn report_turned_off(&self, py: Python<'_>, by: String) -> Result<()> {
        self.in_background(py, |reporter| reporter.turned_off(by))
    }

    fn report_limited(&self, py: Python<'_>, problem: &str) -> Result<()> {
        self.connection.run(py, async |cache| cache.report_limited(problem).await)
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

    fn report_run(
        &self,
        py: Python<'_>,
        figures: Figures,
        add: impl FnOnce(&mut jobs::Report),
    ) -> Result<()> {
        let (age, saved) =
            (seconds("age", Some(figures.age))?, seconds("saved", Some(figures.saved))?);
        self.in_background(py, |reporter| {
            reporter.run(|report| {
                (report.run, report.ranks, report.age) = (figures.run, figures.ranks, age);
                (report.process.rank, report.process.saved) = (figures.rank, saved);
                add(report);
            })
        })
    }

    fn in_background(&self, py: Python<'_>, queue: impl FnOnce(Reporter)) -> Result<()> {
        let runtime = runtime(py).map_err(PyErr::from)?;
        let _context = runtime.enter();
        self.reporter(py).map(queue)
    }
}
