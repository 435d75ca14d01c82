//! A caller's hold on its ask: its answers, its amendments and its end.

use tokio::sync::watch;
use tokio::time::Instant;
use tpucache_core::uplink::{Answer, Ask, Up};
use tpucache_core::{Error, RequestId, Result};

use super::{Patience, Reply, Standing, Table, Uplink};

/// An ask that stands. Dropping it withdraws the ask.
pub struct Pending<'a> {
    pub(super) uplink: &'a Uplink,
    pub(super) id: RequestId,
    pub(super) reply: watch::Receiver<Option<Reply>>,
    pub(super) patience: Patience,
    pub(super) asked: Instant,
}

impl Pending<'_> {
    /// The next answer, with a refusal as an error. Safe to cancel.
    pub async fn next(&mut self) -> Result<Reply> {
        tokio::select! {
            biased;
            changed = self.reply.changed() => match changed.ok().and_then(|()| self.reply.borrow_and_update().clone()) {
                Some(Reply { answer: Answer::Refused(error), .. }) => Err(error),
                Some(reply) => Ok(reply),
                None => Err(Error::unavailable("a retry of this request has taken its place")),
            },
            error = self.uplink.patience_runs_out(self.patience, self.asked) => Err(error),
        }
    }

    /// Changes the ask and sends it again, unless it has ended.
    pub fn amend(&self, change: impl FnOnce(&mut Ask)) {
        let mut table = self.uplink.table.lock();
        if let Some(standing) = self.standing(&mut table) {
            change(&mut standing.ask);
            let ask = standing.for_sending();
            table.send(Up::Ask(self.id, ask));
        }
    }

    /// Gives a lease back.
    pub fn release(self) {
        self.end(Up::Release(self.id));
    }

    fn end(&self, farewell: Up) {
        let mut table = self.uplink.table.lock();
        if self.standing(&mut table).is_some_and(|standing| standing.reply.receiver_count() == 1) {
            table.asks.remove(&self.id);
            table.send(farewell);
        }
    }

    fn standing<'t>(&self, table: &'t mut Table) -> Option<&'t mut Standing> {
        table
            .asks
            .get_mut(&self.id)
            .filter(|standing| standing.reply.subscribe().same_channel(&self.reply))
    }
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        self.end(Up::Withdraw(self.id));
    }
}
