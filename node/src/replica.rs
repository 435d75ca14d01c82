//! This node's copy of the catalog.

use parking_lot::{Mutex, RwLock, RwLockReadGuard};
use tokio::sync::watch;
use tpucache_core::catalog::Catalog;

use crate::tasks::until;

/// Locks are taken in the order replica, tenure, uplink, store, and never held across an `await`.
#[derive(Default)]
pub struct Replica {
    catalog: RwLock<Catalog>,
    /// The index of the last entry applied in this epoch. It changes under the write lock.
    applied: watch::Sender<Option<u64>>,
    /// The index of the last entry in the log, as Raft last left it.
    pub logged: Mutex<Option<u64>>,
}

impl Replica {
    pub fn read(&self) -> RwLockReadGuard<'_, Catalog> {
        self.catalog.read()
    }

    pub fn applied(&self) -> Option<u64> {
        *self.applied.borrow()
    }

    pub async fn reach(&self, index: u64) {
        until(&self.applied, |applied| applied.filter(|&applied| applied >= index)).await;
    }

    pub fn changes(&self) -> watch::Receiver<Option<u64>> {
        self.applied.subscribe()
    }

    pub async fn wait_for(&self, condition: impl Fn(&Catalog) -> bool) {
        let mut changes = self.changes();
        while !condition(&self.read()) {
            changes.changed().await.expect("the replica owns the sender");
        }
    }

    pub fn advance<T>(&self, index: Option<u64>, change: impl FnOnce(&mut Catalog) -> T) -> T {
        let mut catalog = self.catalog.write();
        let result = change(&mut catalog);
        self.applied.send_replace(index);
        result
    }
}
