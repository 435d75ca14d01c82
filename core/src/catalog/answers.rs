//! The answers to recent requests, so that a retry never acts twice.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use super::change::Outcome;
use crate::protocol::Rules;
use crate::{RequestId, Time};

// Replicas must agree on these limits: change them only with a new protocol version, through
// `protocol::Rules`.

/// How long an answer is kept: far longer than any client goes on retrying.
const KEEP_FOR: Duration = Duration::from_secs(300);
const KEEP_AT_MOST: usize = 50_000;
/// How long a call and its retry through another node may stand.
const RETRIES_END_AFTER: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Answers {
    outcomes: HashMap<RequestId, Outcome>,
    order: VecDeque<(RequestId, Time)>,
}

impl Answers {
    pub fn get(&self, id: RequestId) -> Option<Outcome> {
        self.outcomes.get(&id).copied()
    }

    /// Forgets what no retry can ask for any more, to make room for one answer.
    pub fn make_room(&mut self, now: Time, rules: Rules) {
        while let Some(&(oldest, at)) = self.order.front() {
            let may_be_retried = now.since(at) <= RETRIES_END_AFTER;
            let most = if may_be_retried { rules.answers_in_a_rush } else { KEEP_AT_MOST };
            if self.order.len() < most && now.since(at) <= KEEP_FOR {
                break;
            }
            self.outcomes.remove(&oldest);
            self.order.pop_front();
        }
    }

    pub fn remember(&mut self, id: RequestId, outcome: Outcome, now: Time) {
        self.outcomes.insert(id, outcome);
        self.order.push_back((id, now));
    }

    /// Moves the times onto a new leader's clock, so that the change of clocks ages no answer.
    pub fn shift(&mut self, milliseconds: i64) {
        self.order.iter_mut().for_each(|(_, at)| *at = at.shifted(milliseconds));
    }

    /// Oldest first.
    pub fn iter(&self) -> impl Iterator<Item = (RequestId, Outcome, Time)> {
        self.order.iter().map(|&(id, at)| (id, self.outcomes[&id], at))
    }
}
