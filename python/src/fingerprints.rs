//! `Client.fingerprints`.

use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::arguments::{buffer, unsigned};
use crate::connection::Connection;
use crate::errors::Result;

/// A one-to-one map from unsigned 64-bit keys to values, filled in two steps.
#[pyclass(frozen, module = "tpucache")]
pub struct Fingerprints(pub Connection);

#[pymethods]
impl Fingerprints {
    /// Links a key to an intermediate. If the intermediate has a key already, that one stays.
    fn register_key(
        &self,
        py: Python<'_>,
        key: &Bound<'_, PyAny>,
        intermediate: &Bound<'_, PyAny>,
    ) -> Result<()> {
        let (key, intermediate) = (unsigned("key", key)?, unsigned("intermediate", intermediate)?);
        self.0
            .run(py, async move |cache| cache.fingerprints().register_key(key, intermediate).await)
    }

    /// True if the intermediate is known, and neither its key nor the value was in a pair yet.
    fn register_value(
        &self,
        py: Python<'_>,
        intermediate: &Bound<'_, PyAny>,
        value: &Bound<'_, PyAny>,
    ) -> Result<bool> {
        let (intermediate, value) =
            (unsigned("intermediate", intermediate)?, buffer("a fingerprint value", value)?);
        self.0.run(py, async move |cache| {
            cache.fingerprints().register_value(intermediate, value).await
        })
    }

    /// The key's value, or None.
    fn lookup<'py>(
        &self,
        py: Python<'py>,
        key: &Bound<'_, PyAny>,
    ) -> Result<Option<Bound<'py, PyBytes>>> {
        let key = unsigned("key", key)?;
        let value = self.0.run(py, async move |cache| cache.fingerprints().lookup(key).await)?;
        Ok(value.map(|value| PyBytes::new(py, &value)))
    }

    fn __len__(&self, py: Python<'_>) -> Result<usize> {
        Ok(self.0.run(py, async |cache| cache.fingerprints().count().await)? as usize)
    }
}
