//! The asks that stand at a node. Each is sent to one leader after another until it is answered.

use std::collections::HashMap;
use std::time::Instant;

use crate::uplink::{Answer, Ask, Up};
use crate::{Error, RequestId, Result};

/// Enough for the largest rendezvous to come through one node.
pub const MOST_WAITERS: usize = 70_000;
/// Asks with a prompt answer have room of their own, which waiters cannot take.
pub const MOST_ASKS: usize = MOST_WAITERS + 10_000;

/// `W` is whatever wakes an ask's callers. The methods return what to send to the leader.
pub struct Asks<W> {
    standing: HashMap<RequestId, Standing<W>>,
    is_linked: bool,
}

struct Standing<W> {
    ask: Ask,
    waiter: W,
    /// When the ask was first sent or last answered.
    in_touch: Option<Instant>,
    /// When it was made or, for a lease, granted.
    since: Instant,
}

impl<W> Default for Asks<W> {
    fn default() -> Self {
        Asks { standing: HashMap::new(), is_linked: false }
    }
}

impl<W> Asks<W> {
    pub fn waiter(&self, id: RequestId) -> Option<&W> {
        self.standing.get(&id).map(|standing| &standing.waiter)
    }

    /// The waiter of an earlier try of this change. The two share its answer.
    pub fn repeated_by(&self, id: RequestId, ask: &Ask) -> Option<&W> {
        let earlier = self.standing.get(&id)?;
        matches!((ask, &earlier.ask), (Ask::Change(_), Ask::Change(_))).then_some(&earlier.waiter)
    }

    /// Makes an ask stand, in place of any other under this id.
    pub fn ask(&mut self, id: RequestId, ask: Ask, waiter: W, now: Instant) -> Result<Up> {
        let waits = matches!(ask, Ask::Claim(_) | Ask::Arrive(_));
        let most = if waits { MOST_WAITERS } else { MOST_ASKS };
        if self.standing.len() >= most {
            let why = format!("the node is at its limit of {most} waiting calls");
            return Err(Error::ResourceExhausted(why));
        }
        let in_touch = self.is_linked.then_some(now);
        self.standing.insert(id, Standing { ask: ask.clone(), waiter, in_touch, since: now });
        Ok(Up::Ask(id, ask))
    }

    pub fn amend(
        &mut self,
        id: RequestId,
        change: impl FnOnce(&mut Ask),
        now: Instant,
    ) -> Option<Up> {
        let standing = self.standing.get_mut(&id)?;
        change(&mut standing.ask);
        Some(Up::Ask(id, standing.for_sending(now)))
    }

    pub fn remove(&mut self, id: RequestId) {
        self.standing.remove(&id);
    }

    /// Passes an answer to its waiter, and ends the ask if the answer is final.
    pub fn answered(
        &mut self,
        id: RequestId,
        answer: Answer,
        now: Instant,
        wake: impl FnOnce(&W, Answer),
    ) -> Option<Up> {
        let is_final = answer.is_final();
        let Some(standing) = self.standing.get_mut(&id) else {
            // An amendment that crossed the ask's final answer has made it stand again at the leader.
            return (!is_final).then_some(Up::Withdraw(id));
        };
        if matches!(&standing.ask, Ask::Claim(claim) if !claim.granted) {
            standing.since = now;
        }
        standing.ask.note(&answer);
        standing.in_touch = Some(now);
        wake(&standing.waiter, answer);
        if is_final {
            self.remove(id);
        }
        None
    }

    /// What a new uplink opens with. The holdings come first, since answers depend on them.
    pub fn replay(&mut self, holdings: Option<Up>, now: Instant) -> Vec<Up> {
        self.is_linked = true;
        let asks = self.standing.iter_mut().map(|(&id, it)| Up::Ask(id, it.for_sending(now)));
        holdings.into_iter().chain(asks).chain([Up::Replayed]).collect()
    }

    pub fn unlinked(&mut self) {
        self.is_linked = false;
    }
}

impl<W> Standing<W> {
    fn for_sending(&mut self, now: Instant) -> Ask {
        let ask = match self.in_touch {
            Some(in_touch) => self.ask.replayed(now - in_touch, now - self.since),
            None => self.ask.clone(),
        };
        self.in_touch.get_or_insert(now);
        ask
    }
}
