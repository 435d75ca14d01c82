//! What belongs to one process, and must be made anew after a `fork`.

use std::sync::{Arc, Mutex, PoisonError};

use pyo3::prelude::*;
use pyo3::types::IntoPyDict;
use tokio::runtime::{Builder, Handle, Runtime};

/// A forked child has the memory of such a value but none of its threads, and shares its
/// sockets with the parent. So the child neither uses it nor drops it.
///
/// The lock is only taken with the GIL, which a `fork` holds too, so it is never inherited locked.
pub struct PerProcess<T>(Mutex<Option<(u32, T)>>);

impl<T> PerProcess<T> {
    pub const fn empty() -> Self {
        PerProcess(Mutex::new(None))
    }

    pub fn new(value: T) -> Self {
        PerProcess(Mutex::new(Some((std::process::id(), value))))
    }

    /// `None` in place of a value that an ancestor made.
    pub fn with<U>(&self, _: Python<'_>, work: impl FnOnce(&mut Option<T>) -> U) -> U {
        let (mut slot, pid) =
            (self.0.lock().unwrap_or_else(PoisonError::into_inner), std::process::id());
        let mut value = own(slot.take(), pid);
        let result = work(&mut value);
        *slot = value.map(|value| (pid, value));
        result
    }

    pub fn get_or_make<E>(
        &self,
        py: Python<'_>,
        make: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, E>
    where
        T: Clone,
    {
        self.with(py, |slot| match slot {
            Some(value) => Ok(value.clone()),
            None => Ok(slot.insert(make()?).clone()),
        })
    }
}

impl<T> Drop for PerProcess<T> {
    fn drop(&mut self) {
        own(self.0.get_mut().unwrap_or_else(PoisonError::into_inner).take(), std::process::id());
    }
}

fn own<T>(slot: Option<(u32, T)>, pid: u32) -> Option<T> {
    let (maker, value) = slot?;
    if maker != pid {
        std::mem::forget(value);
        return None;
    }
    Some(value)
}

/// Has each forked child close its copies of the parent's connections.
pub fn close_connections_after_fork(module: &Bound<'_, PyModule>) -> PyResult<()> {
    #[pyfunction]
    fn close_inherited(py: Python<'_>) -> PyResult<()> {
        let close = |socket| py.import("os")?.call_method1("close", (socket,)).map(drop);
        tpucache_client::take_inherited_sockets().into_iter().try_for_each(close)
    }
    let py = module.py();
    let hooks =
        [("after_in_child", wrap_pyfunction!(close_inherited, module)?)].into_py_dict(py)?;
    py.import("os")?.call_method("register_at_fork", (), Some(&hooks)).map(drop)
}

/// One native thread carries the connections. It never takes the GIL, so leases outlive any compile.
pub fn runtime(py: Python<'_>) -> std::io::Result<Handle> {
    static RUNTIME: PerProcess<Arc<Runtime>> = PerProcess::empty();
    let start = || {
        Builder::new_multi_thread()
            .worker_threads(1)
            .thread_name("tpucache")
            .enable_all()
            .build()
            .map(Arc::new)
    };
    Ok(RUNTIME.get_or_make(py, start)?.handle().clone())
}
