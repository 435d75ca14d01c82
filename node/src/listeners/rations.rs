//! Places that a node with teams gives out so that no team can take them all.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tpucache_core::sharing::Bound;
use tpucache_core::{Error, Result, Team};

pub(super) type Ration = OwnedSemaphorePermit;

pub(super) struct Rations {
    what: &'static str,
    bound: Bound,
    own: Mutex<HashMap<Team, Arc<Semaphore>>>,
    common: Arc<Semaphore>,
}

impl Rations {
    pub fn new(what: &'static str, most: usize) -> Rations {
        let bound = Bound(most as u64);
        Rations { what, bound, own: Mutex::default(), common: places(bound.in_common()) }
    }

    pub fn try_take(&self, team: Team) -> Result<Ration> {
        let own = self.own(team).try_acquire_owned();
        own.or_else(|_| self.common.clone().try_acquire_owned()).map_err(|_| self.refusal(team))
    }

    pub async fn take(&self, team: Team) -> Ration {
        tokio::select! {
            biased;
            Ok(ration) = self.own(team).acquire_owned() => ration,
            Ok(ration) = self.common.clone().acquire_owned() => ration,
        }
    }

    pub fn refusal(&self, team: Team) -> Error {
        Error::ResourceExhausted(format!(
            "team {team} is at its limit of {} on this node",
            self.what
        ))
    }

    fn own(&self, team: Team) -> Arc<Semaphore> {
        self.own.lock().entry(team).or_insert_with(|| places(self.bound.for_each())).clone()
    }
}

fn places(count: u64) -> Arc<Semaphore> {
    Arc::new(Semaphore::new(count as usize))
}
