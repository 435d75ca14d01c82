//! The bundle of `TPUCACHE_BUNDLE`, as the JAX plugin reads it.

use std::path::PathBuf;
use std::time::SystemTime;

use pyo3::prelude::*;
use tpucache_client::bundle;
use tpucache_core::{Digest, Key, Team};

use crate::claims::Found;
use crate::errors::Result;
use crate::plugin::Report;

/// What cannot be read raises `OSError`.
#[pyclass(frozen, module = "tpucache._native")]
pub struct Bundle(bundle::Bundle);

#[pymethods]
impl Bundle {
    #[new]
    fn new(py: Python<'_>, path: PathBuf) -> PyResult<Bundle> {
        Ok(Bundle(py.detach(|| bundle::Bundle::open(&path))?))
    }

    fn has(&self, key: &str) -> Result<bool> {
        Ok(self.0.has(&Key::plain(key)?))
    }

    fn find(&self, py: Python<'_>, key: &str) -> Result<Option<(Found, [u8; 32])>> {
        let key = Key::plain(key)?;
        let found = py.detach(|| self.0.find(&key)).map_err(PyErr::from)?;
        Ok(found.map(|(found, digest)| (Found(found), digest.0)))
    }

    fn notes_near(&self, key: &str, note: &str) -> Result<Vec<String>> {
        Ok(self.0.notes_near(&Key::plain(key)?, note))
    }

    fn expected(&self, job: &str) -> Vec<String> {
        self.0.expected(job).to_vec()
    }

    #[getter]
    fn has_blocks(&self) -> bool {
        self.0.has_blocks()
    }

    fn why_blocked(&self, digest: [u8; 32]) -> Option<&str> {
        self.0.why_blocked(Digest(digest))
    }

    fn explain(&self, py: Python<'_>, report: Report, job: &str) -> Result<(String, bool)> {
        let mut report = report.into_message()?;
        let sketch = std::mem::take(&mut report.sketch);
        let evidence = report.into_evidence(Team::DEFAULT, SystemTime::now().into())?;
        let miss = py.detach(|| self.0.explain(evidence, job, &sketch));
        Ok((miss.explanation(), miss.nearest.is_some()))
    }
}
