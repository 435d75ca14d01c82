//! `tpucache.Key`.

use pyo3::prelude::*;
use pyo3::types::{PyString, PyTuple};
use tpucache_client::{self as cache, Error};

use crate::arguments::{callable, text};
use crate::blocking::call_back;
use crate::errors::{Result, wrong_type};

/// A program's prefix and, if it has guaranteed constants, what identifies those.
///
/// `const_fingerprint` is a string, or a function that returns one and is called only if the
/// lookup by session misses. `session_id` and `debug_string` take no part in identity.
#[pyclass(frozen, module = "tpucache")]
pub struct Key {
    #[pyo3(get)]
    prefix: String,
    #[pyo3(get)]
    session_handle: Option<String>,
    #[pyo3(get)]
    const_fingerprint: Option<Py<PyAny>>,
    #[pyo3(get)]
    session_id: i64,
    #[pyo3(get)]
    debug_string: String,
    key: cache::Key,
}

#[pymethods]
impl Key {
    #[new]
    #[pyo3(signature = (prefix, session_handle=None, const_fingerprint=None, session_id=0, debug_string=""))]
    fn new(
        prefix: &Bound<'_, PyAny>,
        session_handle: Option<&Bound<'_, PyAny>>,
        const_fingerprint: Option<&Bound<'_, PyAny>>,
        session_id: i64,
        debug_string: &str,
    ) -> Result<Key> {
        let prefix = text("a key's prefix", prefix)?;
        let session_handle =
            session_handle.map(|handle| text("session_handle", handle)).transpose()?;
        let key = cache::Key::new(&prefix)
            .session_handle(session_handle.clone().unwrap_or_default())
            .session_id(session_id)
            .debug_string(debug_string);
        let key = match const_fingerprint {
            None => key,
            Some(given) if given.is_instance_of::<PyString>() => {
                key.const_fingerprint(text("const_fingerprint", given)?)
            }
            Some(given) => {
                let compute = callable("a const_fingerprint that is not a str", given)?;
                key.lazy_const_fingerprint(move || {
                    let computed = call_back(|py| {
                        Ok(text("what const_fingerprint returns", &compute.bind(py).call0()?)?)
                    });
                    computed.ok_or_else(|| Error::invalid("const_fingerprint raised"))
                })
            }
        };
        let const_fingerprint = const_fingerprint.map(|given| given.clone().unbind());
        Ok(Key {
            prefix,
            session_handle,
            const_fingerprint,
            session_id,
            debug_string: debug_string.into(),
            key,
        })
    }

    fn __eq__(&self, py: Python<'_>, other: &Key) -> PyResult<bool> {
        self.identity(py)?.eq(other.identity(py)?)
    }

    fn __hash__(&self, py: Python<'_>) -> PyResult<isize> {
        self.identity(py)?.hash()
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        Ok(format!("Key{}", self.identity(py)?.repr()?))
    }

    /// The printed form, as in a proto key. It needs the fingerprint, and computes a lazy one.
    fn __str__(&self, py: Python<'_>) -> Result<String> {
        Ok(crate::blocking::block_on(py, async || self.key.printed())??)
    }

    fn __getnewargs__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        (
            &self.prefix,
            &self.session_handle,
            &self.const_fingerprint,
            self.session_id,
            &self.debug_string,
        )
            .into_pyobject(py)
    }
}

impl Key {
    fn identity<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        (&self.prefix, &self.session_handle, &self.const_fingerprint).into_pyobject(py)
    }
}

pub fn key(given: &Bound<'_, PyAny>) -> Result<cache::Key> {
    if given.is_instance_of::<PyString>() {
        return Ok(text("a key", given)?.into());
    }
    Ok(given
        .cast::<Key>()
        .map_err(|_| wrong_type("a key", "a str or a Key", given))?
        .get()
        .key
        .clone())
}
