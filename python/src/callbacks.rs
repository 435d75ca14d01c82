//! The calls of `tpucache.Client` that run a function of the caller's.

use std::time::Duration;

use bytes::Bytes;
use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};
use tpucache_client::{Meeting, Value};

use crate::arguments::{buffer, callable, items};
use crate::connection::Connection;
use crate::errors::Result;
use crate::{key, values};

pub fn get_or_compile<'py>(
    connection: &Connection,
    key: &Bound<'py, PyAny>,
    compile: &Bound<'py, PyAny>,
    timeout: Duration,
) -> Result<Bound<'py, PyBytes>> {
    let (py, key, compile) = (key.py(), key::key(key)?, callable("compile", compile)?);
    let copy = connection.run(py, async |cache| {
        cache
            .read_or_compile(
                &key,
                values::copy_attached,
                async || compiled(&compile),
                Some(timeout),
            )
            .await
    })?;
    Ok(copy?.into_bound(py))
}

pub fn get_or_compile_all<'py>(
    connection: &Connection,
    compiles: &Bound<'py, PyAny>,
    timeout: Duration,
) -> Result<Bound<'py, PyDict>> {
    let (py, items) = (compiles.py(), items("compiles", compiles)?);
    let keys = items.iter().map(|(key, _)| key::key(key)).collect::<Result<Vec<_>>>()?;
    let compiles = items
        .iter()
        .map(|(_, compile)| callable("compile", compile))
        .collect::<Result<Vec<_>>>()?;
    let compile = |index: usize| {
        let compile = &compiles[index];
        async move { compiled(compile) }
    };
    let programs = connection
        .run(py, async |cache| cache.get_or_compile_all(&keys, compile, Some(timeout)).await)?;
    let result = PyDict::new(py);
    for ((key, _), program) in items.iter().zip(programs) {
        result.set_item(key, PyBytes::new(py, &program))?;
    }
    Ok(result)
}

fn compiled(compile: &Py<PyAny>) -> Result<Value> {
    Python::attach(|py| values::value(&compile.bind(py).call0()?))
}

pub fn rendezvous<'py>(
    connection: &Connection,
    meeting: Meeting,
    function: &Bound<'py, PyAny>,
    value: Bytes,
) -> PyResult<Bound<'py, PyBytes>> {
    let (py, function) = (function.py(), callable("fn", function)?);
    let mut raised = None;
    let function = async |values: Vec<Bytes>| {
        let result = Python::attach(|py| {
            let values: Vec<_> = values.iter().map(|value| PyBytes::new(py, value)).collect();
            PyResult::Ok(buffer("what fn returns", &function.bind(py).call1((values,))?)?)
        });
        result.map_err(|error| raised.insert(error).to_string())
    };
    let result = connection
        .run(py, async |cache| cache.rendezvous(meeting, value, function).await)
        .map_err(PyErr::from);
    match (result, raised) {
        // The others have been told, and Ctrl-C is still Ctrl-C.
        (_, Some(raised)) if !raised.is_instance_of::<PyException>(py) => Err(raised),
        (Err(error), Some(raised)) => {
            Err(error).inspect_err(|error| error.set_cause(py, Some(raised)))
        }
        (result, _) => Ok(PyBytes::new(py, &result?)),
    }
}
