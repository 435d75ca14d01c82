//! Who compiles a key, and who waits for it. A lease saves work and guards nothing.

use std::collections::HashMap;

use lru::LruCache;

use super::Step;
use super::asks::Standing;
use crate::uplink::{Answer, Claim, Compile};
use crate::{Key, Ticket, Time, Uid};

const LISTED: usize = 100;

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
    since: Time,
    /// A queue that any of them can leave at once.
    waiters: LruCache<Ticket, Worker>,
    /// Whether a holder has died already. A compile that kills two is not passed on again.
    inherited: bool,
}

struct Worker {
    ticket: Ticket,
    name: String,
    job: String,
}

impl Lease {
    fn queue(&self) -> impl Iterator<Item = Ticket> {
        self.waiters.iter().rev().map(|(&ticket, _)| ticket)
    }
}

impl Leases {
    pub fn is_holder(&self, ticket: Ticket, standing: Option<&Standing>) -> bool {
        matches!(standing, Some(Standing::Claim(name))
            if self.0.get(name).is_some_and(|lease| lease.holder.ticket == ticket))
    }

    pub fn longest_held(&self) -> Vec<Compile> {
        let mut leases = Vec::from_iter(&self.0);
        leases.sort_by_key(|&(key, lease)| (lease.since, key));
        let describe = |(key, lease): (&Key, &Lease)| Compile {
            key: key.clone(),
            holder: lease.holder.name.clone(),
            job: lease.holder.job.clone(),
            since: lease.since,
            waiters: lease.waiters.len() as u32,
        };
        leases.into_iter().take(LISTED).map(describe).collect()
    }

    pub fn claim(&mut self, name: Key, ticket: Ticket, claim: Claim, step: &mut Step) {
        let worker = Worker { ticket, name: claim.worker, job: claim.job };
        match self.0.get_mut(&name) {
            None => {
                self.0.insert(
                    name,
                    Lease {
                        holder: worker,
                        since: step.now,
                        waiters: LruCache::unbounded(),
                        inherited: false,
                    },
                );
                if !claim.granted {
                    step.answer(ticket, Answer::Granted);
                }
            }
            // It is compiling too, so it is the best one to inherit.
            Some(lease) if claim.granted => {
                lease.waiters.put(ticket, worker);
                lease.waiters.demote(&ticket);
            }
            Some(lease) => {
                step.answer(
                    ticket,
                    Answer::HeldBy { worker: lease.holder.name.clone(), waiting: claim.wait },
                );
                if claim.wait {
                    lease.waiters.put(ticket, worker);
                }
            }
        }
    }

    /// The key has a value now.
    pub fn filled(&mut self, key: &Key, uid: Uid, step: &mut Step) {
        for lease in key.names().filter_map(|name| self.0.remove(&name)) {
            for ticket in lease.queue().chain([lease.holder.ticket]) {
                step.answer(ticket, Answer::Found(uid));
            }
        }
    }

    pub fn withdraw(&mut self, name: &Key, ticket: Ticket, ending: Ending, step: &mut Step) {
        let Some(lease) = self.0.get_mut(name) else { return };
        if lease.holder.ticket != ticket {
            return drop(lease.waiters.pop(&ticket));
        }
        if ending != Ending::Released
            && !lease.inherited
            && let Some((_, heir)) = lease.waiters.pop_lru()
        {
            step.answer(heir.ticket, Answer::Granted);
            for waiter in lease.queue() {
                step.answer(waiter, Answer::HeldBy { worker: heir.name.clone(), waiting: true });
            }
            (lease.holder, lease.since, lease.inherited) = (heir, step.now, true);
        } else {
            lease.queue().for_each(|waiter| step.answer(waiter, Answer::LetGo));
            self.0.remove(name);
        }
    }
}
