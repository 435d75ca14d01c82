//! The native half of the `tpucache` Python package, a thin layer over the Rust client.

mod arguments;
mod blocking;
mod bundle;
mod callbacks;
mod claims;
mod client;
mod connection;
mod errors;
mod fingerprints;
mod key;
mod pickling;
mod plugin;
mod process;
mod values;

/// The module needs the GIL, which keeps a `fork` from inheriting `PerProcess`'s lock while held.
#[pyo3::pymodule(gil_used = true)]
mod _native {
    #[pymodule_export]
    use crate::bundle::Bundle;
    #[pymodule_export]
    use crate::claims::{Declined, Found, Lease};
    #[pymodule_export]
    use crate::client::Client;
    #[pymodule_export]
    use crate::fingerprints::Fingerprints;
    #[pymodule_export]
    use crate::key::Key;
    #[pymodule_export]
    use crate::plugin::PluginLine;

    #[pymodule_export]
    #[expect(non_upper_case_globals)]
    const __version__: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_init]
    fn init(module: &pyo3::Bound<'_, pyo3::types::PyModule>) -> pyo3::PyResult<()> {
        crate::process::close_connections_after_fork(module)
    }
}
