//! The Tokio runtime on which a command runs.

use anyhow::Result;

/// A TPU host has hundreds of cores, and they belong to the job.
const THREADS: usize = 4;
/// A disk that hangs keeps one for each write that meets it, and hits must still find one.
const BLOCKING_THREADS: usize = 300;

pub fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(std::thread::available_parallelism().map_or(1, usize::from).min(THREADS))
        .max_blocking_threads(BLOCKING_THREADS)
        .enable_all()
        .build()?;
    let outcome = runtime.block_on(work);
    runtime.shutdown_background();
    outcome
}
