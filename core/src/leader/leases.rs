//! Who compiles a key, and who waits for it. A lease saves work and guards nothing.

use std::collections::{HashMap, VecDeque};

use super::Step;
use super::asks::Standing;
use crate::uplink::{Answer, Claim};
use crate::{Key, Ticket, Uid};

/// How an ask came to be withdrawn.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ending {
    /// Its worker said so.
    Released,
    /// Its worker went away.
    Died,
    /// Its node went away. The worker may be back through another.
    NodeLost,
}

#[derive(Default)]
pub(super) struct Leases(HashMap<Key, Lease>);

struct Lease {
    holder: Worker,
    waiters: VecDeque<Worker>,
    /// Whether a holder has died already. A compile that kills two is not passed on again.
    inherited: bool,
}

struct Worker {
    ticket: Ticket,
    name: String,
}

impl Leases {
    pub fn is_holder(&self, ticket: Ticket, standing: Option<&Standing>) -> bool {
        matches!(standing, Some(Standing::Claim(name))
            if self.0.get(name).is_some_and(|lease| lease.holder.ticket == ticket))
    }

    pub fn claim(&mut self, name: Key, ticket: Ticket, claim: Claim, step: &mut Step) {
        let worker = Worker { ticket, name: claim.worker };
        match self.0.get_mut(&name) {
            None => {
                self.0.insert(
                    name,
                    Lease { holder: worker, waiters: VecDeque::new(), inherited: false },
                );
                if !claim.granted {
                    step.answer(ticket, Answer::Granted);
                }
            }
            // It is compiling too, so it is the best one to inherit.
            Some(lease) if claim.granted => lease.waiters.push_front(worker),
            Some(lease) => {
                step.answer(
                    ticket,
                    Answer::HeldBy { worker: lease.holder.name.clone(), waiting: claim.wait },
                );
                if claim.wait {
                    lease.waiters.push_back(worker);
                }
            }
        }
    }

    /// The key has a value now.
    pub fn filled(&mut self, key: &Key, uid: Uid, step: &mut Step) {
        for lease in key.names().filter_map(|name| self.0.remove(&name)) {
            for worker in lease.waiters.iter().chain([&lease.holder]) {
                step.answer(worker.ticket, Answer::Found(uid));
            }
        }
    }

    pub fn withdraw(&mut self, name: &Key, ticket: Ticket, ending: Ending, step: &mut Step) {
        let Some(lease) = self.0.get_mut(name) else { return };
        if lease.holder.ticket != ticket {
            return lease.waiters.retain(|waiter| waiter.ticket != ticket);
        }
        if ending != Ending::Released
            && !lease.inherited
            && let Some(heir) = lease.waiters.pop_front()
        {
            step.answer(heir.ticket, Answer::Granted);
            for waiter in &lease.waiters {
                step.answer(
                    waiter.ticket,
                    Answer::HeldBy { worker: heir.name.clone(), waiting: true },
                );
            }
            (lease.holder, lease.inherited) = (heir, true);
        } else {
            lease.waiters.iter().for_each(|waiter| step.answer(waiter.ticket, Answer::LetGo));
            self.0.remove(name);
        }
    }
}
