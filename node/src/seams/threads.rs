//! Work that waits for the disk or keeps a core busy, kept away from the heartbeats.

use std::io;

use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;

use super::simulator::SIMULATOR;

/// The work starts at once, and goes on even if its result is dropped. It may wait for locks, but
/// not for a task, since a simulator runs it on the tasks' own thread.
pub fn blocking<T: Send + 'static, F: FnOnce() -> T + Send + 'static>(
    work: F,
) -> impl Future<Output = T> + use<T, F> {
    let (done, mut result) = oneshot::channel();
    let running = spawn(Box::new(move || drop(done.send(work()))));
    async move {
        match running.await.map_err(|error| error.try_into_panic()) {
            Ok(()) => result.try_recv().expect("the work has ended"),
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            // The runtime is shutting down, and is about to drop this task too.
            Err(Err(_)) => std::future::pending().await,
        }
    }
}

/// The same, for work whose result nobody needs.
pub fn in_background(work: impl FnOnce() + Send + 'static) {
    if tokio::runtime::Handle::try_current().is_ok() {
        spawn(Box::new(work));
    }
}

/// Gives a queue a thread of its own, which saves two wake-ups for each batch. `work` returns whether
/// to go on. The queue is closed only after `work` has been dropped.
pub fn work_off<T: Send + 'static>(
    name: &str,
    mut queue: mpsc::Receiver<T>,
    mut work: impl FnMut(Vec<T>) -> bool + Send + 'static,
) -> io::Result<()> {
    let (mut batch, most, mut goes_on) = (Vec::new(), queue.max_capacity(), true);
    if SIMULATOR.get().is_some() {
        tokio::spawn(async move {
            while goes_on && queue.recv_many(&mut batch, most).await > 0 {
                let batch = std::mem::take(&mut batch);
                (goes_on, work) = blocking(move || (work(batch), work)).await;
            }
            blocking(|| drop(work)).await;
        });
        return Ok(());
    }
    let run = move || {
        while goes_on && queue.blocking_recv_many(&mut batch, most) > 0 {
            goes_on = work(std::mem::take(&mut batch));
        }
        drop(work);
    };
    std::thread::Builder::new().name(name.into()).spawn(run).map(drop)
}

fn spawn(work: Box<dyn FnOnce() + Send>) -> JoinHandle<()> {
    match SIMULATOR.get() {
        Some(simulator) => simulator.spawn_blocking(work),
        None => tokio::task::spawn_blocking(work),
    }
}
