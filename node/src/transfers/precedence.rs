//! Keeps guesses off the link while anything else is being fetched.

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::tasks::until;

/// Counts the downloads that are no guesses.
#[derive(Default)]
pub(super) struct Precedence(watch::Sender<usize>);

/// A download that others give way to, until this is dropped.
pub(super) struct Demand<'a>(&'a Precedence);

/// A guess stays one until somebody asks for its blob.
pub(super) type Asked = CancellationToken;

impl Precedence {
    pub fn demand(&self) -> Demand<'_> {
        self.0.send_modify(|count| *count += 1);
        Demand(self)
    }

    /// Returns when a guess must give way.
    pub async fn taken(&self, asked: &Asked) {
        until(&self.0, |&count| (count > 0).then_some(())).await;
        if asked.is_cancelled() {
            std::future::pending().await
        }
    }

    /// Returns when a guess may go on.
    pub async fn free(&self, asked: &Asked) {
        asked.run_until_cancelled(until(&self.0, |&count| (count == 0).then_some(()))).await;
    }
}

impl Drop for Demand<'_> {
    fn drop(&mut self) {
        self.0.0.send_modify(|count| *count -= 1);
    }
}
