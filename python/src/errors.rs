//! The client's errors as the exceptions of `_errors.py`.

use pyo3::prelude::*;
use pyo3::types::PyBytes;
use tpucache_client::Error;

pub type Result<T> = std::result::Result<T, Failure>;

pub enum Failure {
    Cache(Error),
    Python(PyErr),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        Failure::Cache(error)
    }
}

impl From<PyErr> for Failure {
    fn from(error: PyErr) -> Failure {
        Failure::Python(error)
    }
}

impl From<Failure> for PyErr {
    fn from(failure: Failure) -> PyErr {
        match failure {
            Failure::Python(error) => error,
            Failure::Cache(error) => Python::attach(|py| {
                exception(py, error).map_or_else(|failed| failed, PyErr::from_value)
            }),
        }
    }
}

fn exception(py: Python<'_>, error: Error) -> PyResult<Bound<'_, PyAny>> {
    let (errors, message) = (py.import("tpucache._errors")?, error.to_string());
    let class = match error {
        Error::RendezvousTimeout(group) => {
            return errors.call_method1("RendezvousTimeout", (message, group.missing));
        }
        Error::Disagreement(sides) => {
            let sides: Vec<_> = sides
                .0
                .into_iter()
                .map(|(value, ranks)| (PyBytes::new(py, &value), ranks))
                .collect();
            return errors.call_method1("Disagreement", (message, sides));
        }
        Error::NotFound(_) => "NotFound",
        Error::InvalidArgument(_) => "InvalidArgument",
        Error::Unavailable(_) => "Unavailable",
        Error::PermissionDenied(_) => "PermissionDenied",
        Error::ResourceExhausted(_) => "ResourceExhausted",
        Error::RendezvousFailed(_) => "RendezvousFailed",
        _ => "Error",
    };
    errors.call_method1(class, (message,))
}

/// Both an `InvalidArgument` and a `TypeError`.
pub fn wrong_type(what: &str, expected: &str, given: &Bound<'_, PyAny>) -> Failure {
    let make = || {
        let message = format!("{what} must be {expected}, not {}", given.get_type().name()?);
        given.py().import("tpucache._errors")?.call_method1("_WrongType", (message,))
    };
    Failure::Python(make().map_or_else(|failed| failed, PyErr::from_value))
}
