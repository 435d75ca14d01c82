//! The three answers to `Client.claim`.

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyTuple};
use tpucache_client::{self as cache, Notes};

use crate::blocking::block_on;
use crate::errors::Result;
use crate::process::PerProcess;
use crate::values;

pub fn answer(py: Python<'_>, claim: cache::Claim) -> PyResult<Py<PyAny>> {
    let (reason, holder) = match claim {
        cache::Claim::Found(found) => return Found(found).into_py_any(py),
        cache::Claim::Lease(lease) => return Lease(PerProcess::new(lease)).into_py_any(py),
        cache::Claim::Declined(cache::Declined::Busy { holder }) => ("busy", Some(holder)),
        cache::Claim::Declined(cache::Declined::Timeout { holder }) => ("timeout", Some(holder)),
        cache::Claim::Declined(cache::Declined::ReadOnly) => ("read only", None),
        cache::Claim::Declined(_) => ("let go", None),
    };
    Declined { reason, holder }.into_py_any(py)
}

/// An entry's first main executable, held by this process.
#[pyclass(frozen, module = "tpucache")]
pub struct Found(pub cache::Found);

#[pymethods]
impl Found {
    #[getter]
    fn uid(&self) -> u64 {
        self.0.uid.0
    }

    #[getter]
    fn size(&self) -> usize {
        self.0.executable.size()
    }

    #[getter]
    fn notes(&self) -> Notes {
        self.0.notes.clone()
    }

    /// A private copy. It is hashed whatever `verify` says, and a damaged one is fetched from a
    /// peer. With no good copy, this raises `Unavailable`.
    #[pyo3(signature = (*, verify=true))]
    fn read<'py>(&self, py: Python<'py>, verify: bool) -> Result<Bound<'py, PyBytes>> {
        _ = verify;
        values::copy(py, &self.0.executable)
    }
}

/// The right to compile a key. `put` the value, then release; or just release.
#[pyclass(frozen, module = "tpucache")]
pub struct Lease(pub PerProcess<cache::Lease>);

#[pymethods]
impl Lease {
    fn release(&self, py: Python<'_>) -> PyResult<()> {
        self.0.with(py, Option::take).map_or(Ok(()), |lease| block_on(py, || lease.release()))
    }

    fn __enter__(this: Py<Self>) -> Py<Self> {
        this
    }

    #[pyo3(signature = (*_exception))]
    fn __exit__(&self, py: Python<'_>, _exception: &Bound<'_, PyTuple>) -> PyResult<()> {
        self.release(py)
    }
}

/// There is neither a value nor a lease: compile without one.
#[pyclass(frozen, get_all, module = "tpucache")]
pub struct Declined {
    reason: &'static str,
    holder: Option<String>,
}
