//! How a simulator takes over the wall clock and the blocking work of the nodes on its thread.

use std::cell::Cell;

use tokio::task::JoinHandle;
use tpucache_core::Time;

/// Each method acts for the host whose task calls it.
pub trait Simulator {
    fn wall_clock(&self) -> Time;

    /// Runs work that would otherwise get a thread.
    fn spawn_blocking(&self, work: Box<dyn FnOnce() + Send>) -> JoinHandle<()>;
}

thread_local! {
    pub static SIMULATOR: Cell<Option<&'static dyn Simulator>> = const { Cell::new(None) };
}
