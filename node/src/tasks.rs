//! The tasks of a running node, and how any of them ends it.

use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tpucache_core::ClusterId;

/// Why a node cannot go on as it is.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Ending {
    #[error("{0}")]
    Failed(String),
    /// Its data directory is ready for a new start, which must be made in a new process.
    #[error("the node has to be started again")]
    Restart,
    /// It should be stopped first, and then started again. It was of this cluster.
    #[error("the data directory has been deleted")]
    Cleared(Option<ClusterId>),
}

#[derive(Clone, Default)]
pub struct Tasks {
    pub stopped: CancellationToken,
    tracker: TaskTracker,
    ending: watch::Sender<Option<Ending>>,
}

impl Tasks {
    /// Runs a task until it ends or the node stops.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) -> JoinHandle<Option<()>> {
        self.tracker.spawn(self.stopped.clone().run_until_cancelled_owned(task))
    }

    /// Runs a task that a stopping node gives a moment to finish.
    pub fn spawn_to_the_end<T: Send + 'static>(
        &self,
        task: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<T> {
        self.tracker.spawn(task)
    }

    pub async fn all_ended(&self) {
        self.tracker.close();
        self.tracker.wait().await;
    }

    pub fn fail(&self, why: String) {
        self.end(Ending::Failed(why));
    }

    pub fn end(&self, ending: Ending) {
        self.ending.send_replace(Some(ending));
    }

    pub async fn ending(&self) -> Ending {
        until(&self.ending, Option::clone).await
    }
}

/// Waits until a watched value yields something.
pub async fn until<T, U>(watched: &watch::Sender<T>, mut pick: impl FnMut(&T) -> Option<U>) -> U {
    let mut picked = None;
    let mut receiver = watched.subscribe();
    let found = receiver.wait_for(|value| {
        picked = pick(value);
        picked.is_some()
    });
    drop(found.await);
    picked.expect("the sender is borrowed, so only a pick ends the wait")
}
