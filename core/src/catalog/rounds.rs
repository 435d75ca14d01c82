//! Recent rounds of rendezvous, so that a new leader gives each arrival its own round's outcome.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::meeting::Verdict;
use crate::{RequestId, Time};

// Replicas must agree on these three sizes: change them only with a new protocol version, through
// `protocol::Rules`.

/// What a round weighs besides its arrivals, counted in arrivals.
const ROUND_OVERHEAD: usize = 30;
/// The oldest ended rounds are forgotten once all of them together weigh more than this.
const MOST_ARRIVALS: usize = 100_000;
/// Past this, the oldest verdicts become "unknown" while their rounds are still remembered.
const VERDICT_BYTES: usize = 8 << 20;

/// How far the clocks of two leaders are trusted to agree.
const CLOCK_SKEW: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Round {
    /// In rank order, and never empty. The first one names the round.
    pub arrivals: Arc<[RequestId]>,
    /// The member that runs the function, if there is one to run.
    pub runner: Option<RequestId>,
    pub verdict: Option<Verdict>,
}

impl Round {
    pub fn id(&self) -> RequestId {
        self.arrivals[0]
    }

    pub(super) fn verdict_weight(&self) -> usize {
        self.verdict.as_ref().map_or(0, Verdict::weight)
    }

    fn weight(&self) -> usize {
        self.arrivals.len() + ROUND_OVERHEAD
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rounds {
    rounds: HashMap<RequestId, Round>,
    by_arrival: HashMap<RequestId, (RequestId, u32)>,
    /// Oldest first.
    ended: VecDeque<(RequestId, Time)>,
    weight: usize,
    verdict_bytes: usize,
    /// When the newest round that has been forgotten ended.
    horizon: Option<Time>,
}

/// The stored form of [`Rounds`].
#[derive(Default, Serialize, Deserialize)]
pub(super) struct SavedRounds {
    running: Vec<Round>,
    ended: Vec<(Round, Time)>,
    horizon: Option<Time>,
}

impl Rounds {
    /// The round that an arrival was closed into, and its place there.
    pub fn of_arrival(&self, arrival: RequestId) -> Option<(&Round, usize)> {
        self.by_arrival.get(&arrival).map(|(round, place)| (&self.rounds[round], *place as usize))
    }

    /// The rounds that wait for their runner.
    pub fn running(&self) -> impl Iterator<Item = &Round> {
        self.rounds.values().filter(|round| round.verdict.is_none())
    }

    /// Whether an arrival that has been out of touch for so long could be in a forgotten round.
    pub fn may_have_forgotten(&self, out_of_touch: Duration, now: Time) -> bool {
        self.horizon.is_some_and(|horizon| horizon + out_of_touch + CLOCK_SKEW >= now)
    }

    pub(super) fn close(&mut self, mut round: Round, at: Time) {
        let (id, verdict) = (round.id(), round.verdict.take());
        if round.arrivals.iter().any(|arrival| self.by_arrival.contains_key(arrival)) {
            return;
        }
        self.by_arrival.extend(round.arrivals.iter().copied().zip((0..).map(|place| (id, place))));
        self.rounds.insert(id, round);
        if let Some(verdict) = verdict {
            self.end(id, verdict, at);
        }
    }

    /// The first verdict stands.
    pub(super) fn end(&mut self, id: RequestId, verdict: Verdict, at: Time) {
        let Some(round) = self.rounds.get_mut(&id).filter(|round| round.verdict.is_none()) else {
            return;
        };
        self.weight += round.weight();
        self.verdict_bytes += verdict.weight();
        round.verdict = Some(verdict);
        self.ended.push_back((id, at));
        self.trim();
    }

    pub(super) fn forget_all(&mut self, now: Time) {
        *self = Rounds { horizon: Some(now), ..Rounds::default() };
    }

    fn trim(&mut self) {
        while self.weight > MOST_ARRIVALS
            && let Some((id, at)) = self.ended.pop_front()
            && let Some(round) = self.rounds.remove(&id)
        {
            for arrival in round.arrivals.iter() {
                self.by_arrival.remove(arrival);
            }
            self.weight -= round.weight();
            self.verdict_bytes -= round.verdict_weight();
            self.horizon = self.horizon.max(Some(at));
        }
        let mut oldest_first = self.ended.iter();
        while self.verdict_bytes > VERDICT_BYTES
            && let Some(round) = oldest_first.next().and_then(|(id, _)| self.rounds.get_mut(id))
        {
            let unknown = Verdict::unknown();
            if let Some(saved @ 1..) = round.verdict_weight().checked_sub(unknown.weight()) {
                self.verdict_bytes -= saved;
                round.verdict = Some(unknown);
            }
        }
    }

    pub(super) fn save(&self) -> SavedRounds {
        SavedRounds {
            running: self.running().cloned().collect(),
            ended: self.ended.iter().map(|(id, at)| (self.rounds[id].clone(), *at)).collect(),
            horizon: self.horizon,
        }
    }

    pub(super) fn restore(saved: SavedRounds) -> Rounds {
        let mut rounds = Rounds { horizon: saved.horizon, ..Rounds::default() };
        let running = saved.running.into_iter().map(|round| (round, Time::default()));
        saved.ended.into_iter().chain(running).for_each(|(round, at)| rounds.close(round, at));
        rounds
    }
}
