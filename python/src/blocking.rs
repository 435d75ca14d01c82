//! Runs a future on the calling thread, without the GIL, and stops for Ctrl-C.
//!
//! Tokio's own `block_on` cannot be nested, and a `compile` may well call the cache again.

use std::cell::RefCell;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use pyo3::prelude::*;

use crate::process::runtime;

const CHECK_SIGNALS_EVERY: Duration = Duration::from_millis(50);

thread_local! {
    /// What a callback raised that had no way to return it.
    static RAISED: RefCell<Option<PyErr>> = const { RefCell::new(None) };
}

pub fn block_on<F: Future<Output: Send>>(
    py: Python<'_>,
    start: impl FnOnce() -> F + Send,
) -> PyResult<F::Output> {
    let runtime = runtime(py)?;
    py.detach(|| {
        let _context = runtime.enter();
        let mut future = std::pin::pin!(start());
        let waker = Waker::from(Arc::new(Unpark(thread::current())));
        let (mut checked, mut gets_signals) = (Instant::now(), true);
        loop {
            let polled = future.as_mut().poll(&mut Context::from_waker(&waker));
            match (RAISED.take(), polled) {
                (Some(error), _) => return Err(error),
                (None, Poll::Ready(output)) => return Ok(output),
                // The timeout also covers a wake-up that a nested call used up.
                (None, Poll::Pending) => thread::park_timeout(CHECK_SIGNALS_EVERY),
            }
            if gets_signals && checked.elapsed() >= CHECK_SIGNALS_EVERY {
                gets_signals =
                    Python::attach(|py| py.check_signals().and_then(|()| is_main_thread(py)))?;
                checked = Instant::now();
            }
        }
    })
}

/// Calls Python from within `block_on`, which ends with the exception if there is one.
pub fn call_back<T>(callback: impl FnOnce(Python<'_>) -> PyResult<T>) -> Option<T> {
    Python::attach(callback).map_err(|error| RAISED.set(Some(error))).ok()
}

fn is_main_thread(py: Python<'_>) -> PyResult<bool> {
    let threading = py.import("threading")?;
    threading
        .call_method0("main_thread")?
        .getattr("ident")?
        .eq(threading.call_method0("get_ident")?)
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}
