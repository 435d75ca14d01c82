//! Who compiles a key, and who waits for it. A lease saves work and guards nothing.

use std::collections::HashMap;

use lru::LruCache;

use super::step::Step;
use crate::uplink::{Answer, Claim, Compile};
use crate::{AskId, Key, Scope, Time, Uid, limits};

/// How an ask came to be withdrawn.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Withdrawal {
    /// Its worker said so.
    Released,
    /// Its worker is still compiling, but too slowly to be waited for.
    Stalled,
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
    /// The waiters in order of arrival. An `LruCache` is a queue that any of them can leave
    /// cheaply.
    waiters: LruCache<AskId, Worker>,
    /// Whether a holder has died already. A compile that kills two is not passed on again.
    inherited: bool,
}

struct Worker {
    ask_id: AskId,
    name: String,
    job: String,
    /// Whether the worker, once it holds the lease, has yet to be told that others wait.
    watches: bool,
}

impl Lease {
    fn queue(&self) -> impl Iterator<Item = AskId> {
        self.waiters.iter().rev().map(|(&ask_id, _)| ask_id)
    }

    /// A holder that knows of a waiter stores even a value that it would not keep for itself.
    fn tell_holder_of_waiters(&mut self, step: &mut Step) {
        if !self.waiters.is_empty() && std::mem::take(&mut self.holder.watches) {
            step.answer(self.holder.ask_id, Answer::Awaited);
        }
    }
}

impl Leases {
    pub fn is_holder(&self, name: &Key, ask_id: AskId) -> bool {
        self.0.get(name).is_some_and(|lease| lease.holder.ask_id == ask_id)
    }

    pub fn longest_held(&self, scope: Scope) -> Vec<Compile> {
        let mut leases = Vec::from_iter(self.0.iter().filter(|(key, _)| scope.covers(key.team())));
        leases.sort_by_key(|&(key, lease)| (lease.since, key));
        let describe = |(key, lease): (&Key, &Lease)| Compile {
            key: key.clone(),
            holder: lease.holder.name.clone(),
            job: lease.holder.job.clone(),
            since: lease.since,
            waiters: lease.waiters.len() as u32,
        };
        leases.into_iter().take(limits::LISTED).map(describe).collect()
    }

    pub fn claim(&mut self, name: Key, ask_id: AskId, claim: Claim, step: &mut Step) {
        let worker = Worker { ask_id, name: claim.worker, job: claim.job, watches: claim.watched };
        match self.0.get_mut(&name) {
            None => {
                self.0.insert(
                    name,
                    Lease {
                        holder: worker,
                        since: step.now.before(claim.held_for),
                        waiters: LruCache::unbounded(),
                        inherited: false,
                    },
                );
                if !claim.granted {
                    step.answer(ask_id, Answer::Granted);
                }
            }
            // An earlier leader granted this worker the lease too. It is compiling already, so it
            // goes to the front of the queue.
            Some(lease) if claim.granted => {
                lease.waiters.put(ask_id, worker);
                lease.waiters.demote(&ask_id);
            }
            Some(lease) => {
                step.answer(
                    ask_id,
                    Answer::HeldBy { worker: lease.holder.name.clone(), waiting: claim.wait },
                );
                if claim.wait {
                    lease.waiters.put(ask_id, worker);
                    lease.tell_holder_of_waiters(step);
                }
            }
        }
    }

    /// The key has an entry now, which ends its leases and answers all who wait.
    pub fn filled(&mut self, key: &Key, uid: Uid, step: &mut Step) {
        for lease in key.names().filter_map(|name| self.0.remove(&name)) {
            for ask_id in lease.queue().chain([lease.holder.ask_id]) {
                step.answer(ask_id, Answer::Found(uid));
            }
        }
    }

    pub fn withdraw(&mut self, name: &Key, ask_id: AskId, withdrawal: Withdrawal, step: &mut Step) {
        let Some(lease) = self.0.get_mut(name) else { return };
        if lease.holder.ask_id != ask_id {
            return drop(lease.waiters.pop(&ask_id));
        }
        let died = matches!(withdrawal, Withdrawal::Died | Withdrawal::NodeLost);
        if (withdrawal == Withdrawal::Stalled || (died && !lease.inherited))
            && let Some((_, heir)) = lease.waiters.pop_lru()
        {
            step.answer(heir.ask_id, Answer::Granted);
            for waiter in lease.queue() {
                step.answer(waiter, Answer::HeldBy { worker: heir.name.clone(), waiting: true });
            }
            (lease.holder, lease.since) = (heir, step.now);
            lease.inherited |= died;
            lease.tell_holder_of_waiters(step);
        } else {
            lease.queue().for_each(|waiter| step.answer(waiter, Answer::LetGo));
            self.0.remove(name);
        }
    }
}
