//! The answers to recent requests, so that a retry never acts twice.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use super::Outcome;
use crate::{RequestId, Time};

/// Far longer than any client goes on retrying.
const KEEP_FOR: Duration = Duration::from_secs(300);
const KEEP_AT_MOST: usize = 50_000;

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Answers {
    outcomes: HashMap<RequestId, Outcome>,
    order: VecDeque<(RequestId, Time)>,
}

impl Answers {
    pub fn get(&self, id: RequestId) -> Option<Outcome> {
        self.outcomes.get(&id).copied()
    }

    pub fn remember(&mut self, id: RequestId, outcome: Outcome, now: Time) {
        while let Some(&(oldest, at)) = self.order.front()
            && (self.order.len() >= KEEP_AT_MOST || now.since(at) > KEEP_FOR)
        {
            self.outcomes.remove(&oldest);
            self.order.pop_front();
        }
        self.outcomes.insert(id, outcome);
        self.order.push_back((id, now));
    }

    /// Oldest first.
    pub fn iter(&self) -> impl Iterator<Item = (RequestId, Outcome, Time)> {
        self.order.iter().map(|&(id, at)| (id, self.outcomes[&id], at))
    }
}
