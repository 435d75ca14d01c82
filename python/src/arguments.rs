//! Checks the plain arguments, so that a bad one is an `InvalidArgument` that names it.

use std::time::Duration;

use bytes::Bytes;
use pyo3::exceptions::PyOverflowError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyBytes, PyMemoryView, PyString};
use tpucache_client::{Error, Meeting, Notes, limits};

use crate::errors::{Result, wrong_type};

pub fn text(what: &str, given: &Bound<'_, PyAny>) -> Result<String> {
    let text = given.cast::<PyString>().map_err(|_| wrong_type(what, "a str", given))?;
    Ok(text.to_str().map_err(|_| Error::invalid(format!("{what} is not valid UTF-8")))?.into())
}

/// `bytes` are shared. Any other buffer is copied, since it could change while it is sent.
pub fn buffer(what: &str, given: &Bound<'_, PyAny>) -> Result<Bytes> {
    let frozen = match given.cast::<PyBytes>() {
        Ok(bytes) => bytes.clone(),
        Err(_) => {
            let view = PyMemoryView::from(given)
                .map_err(|_| wrong_type(what, "bytes or another buffer", given))?;
            limits::PROGRAM.check(view.getattr("nbytes")?.extract()?)?;
            view.call_method0("tobytes")?.cast_into().map_err(PyErr::from)?
        }
    };
    Ok(Bytes::from_owner(PyBackedBytes::from(frozen)))
}

pub fn unsigned<T: TryFrom<u64>>(what: &str, given: &Bound<'_, PyAny>) -> Result<T> {
    let bits = 8 * size_of::<T>();
    let out_of_range = || {
        Error::invalid(format!(
            "{what} {given} is out of range: it is an unsigned {bits}-bit integer"
        ))
        .into()
    };
    match given.extract::<u64>() {
        Ok(number) => number.try_into().map_err(|_| out_of_range()),
        Err(error) if error.is_instance_of::<PyOverflowError>(given.py()) => Err(out_of_range()),
        Err(_) => Err(wrong_type(what, "an int", given)),
    }
}

/// `None` and infinity both mean for ever.
pub fn seconds(what: &str, given: Option<f64>) -> Result<Duration> {
    match given.unwrap_or(f64::INFINITY) {
        seconds if seconds >= 0.0 => {
            Ok(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
        }
        seconds => {
            Err(Error::invalid(format!("{what} must be zero or more seconds, not {seconds}"))
                .into())
        }
    }
}

pub fn callable(what: &str, given: &Bound<'_, PyAny>) -> Result<Py<PyAny>> {
    if given.is_callable() {
        Ok(given.clone().unbind())
    } else {
        Err(wrong_type(what, "callable", given))
    }
}

pub fn meeting(
    name: &Bound<'_, PyAny>,
    rank: Option<&Bound<'_, PyAny>>,
    size: &Bound<'_, PyAny>,
    timeout: Option<f64>,
    warn_after: Option<f64>,
) -> Result<Meeting> {
    let rank = rank.map(|rank| unsigned("rank", rank)).transpose()?;
    let mut meeting = Meeting::new(text("a rendezvous name", name)?, rank, unsigned("size", size)?);
    meeting.timeout = Some(seconds("timeout", timeout)?);
    meeting.warn_after = Some(seconds("warn_after", warn_after)?);
    Ok(meeting)
}

pub fn items<'py>(
    what: &str,
    mapping: &Bound<'py, PyAny>,
) -> Result<Vec<(Bound<'py, PyAny>, Bound<'py, PyAny>)>> {
    let items = mapping.call_method0("items").map_err(|_| wrong_type(what, "a dict", mapping))?;
    Ok(items.try_iter()?.map(|item| item?.extract()).collect::<PyResult<_>>()?)
}

pub fn notes(mapping: &Bound<'_, PyAny>) -> Result<Notes> {
    items("notes", mapping)?
        .iter()
        .map(|(name, note)| Ok((text("a note's name", name)?, text("a note", note)?)))
        .collect()
}
