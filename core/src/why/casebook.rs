//! The recent misses and the workers that cannot use the cache, as a node or the leader keeps them.
//!
//! Being told a case twice changes nothing, so a node can tell each new leader what it has.

use std::cmp::Reverse;
use std::num::NonZeroUsize;
use std::time::Duration;

use lru::LruCache;
use serde::{Deserialize, Serialize};

use super::Reason;
use crate::{Key, Time};

/// Nothing says when a worker has ended, so one counts as inactive for this long.
const INACTIVE_FOR: Duration = Duration::from_secs(3600);

/// Each class has room of its own, so that a flood of one leaves the others alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Class {
    Compile,
    /// A compile that is too quick to be stored. A job has hundreds.
    Trivial,
    Lookup,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Miss {
    pub class: Class,
    pub key: Key,
    pub job: String,
    pub node: String,
    pub at: Time,
    /// A miss is reported again when its compile ends, and the later report stands.
    pub reported: Time,
    pub reasons: Vec<Reason>,
    /// The entry that it was compared with.
    pub nearest: Option<Key>,
    pub compiled_in: Option<Duration>,
}

impl Miss {
    pub fn explanation(&self) -> String {
        Vec::from_iter(self.reasons.iter().map(|reason| reason.text.as_str())).join("; ")
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InactiveWorker {
    pub worker: String,
    pub job: String,
    pub node: String,
    pub problem: String,
    /// Its user has turned the cache off, which concerns only those who ask about its job.
    #[serde(default)]
    pub deliberate: bool,
    pub at: Time,
}

/// Each list has the newest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cases {
    pub misses: Vec<Miss>,
    pub inactive: Vec<InactiveWorker>,
}

impl Cases {
    pub fn are_only_lookups(&self) -> bool {
        self.inactive.is_empty() && self.misses.iter().all(|miss| miss.class == Class::Lookup)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum About {
    /// Or the name of a function, with or without JAX's `jit_`.
    Key(Key),
    Job(String),
    /// The latest few, and the workers that count as inactive.
    Lately,
    Everything,
}

pub struct Casebook {
    /// By class, and then by job and key.
    misses: [LruCache<(String, Key), Miss>; 3],
    /// By node and worker.
    inactive: LruCache<(String, String), InactiveWorker>,
}

impl Casebook {
    /// Keeps the latest `room` misses of each class, and as many workers.
    pub fn new(room: NonZeroUsize) -> Casebook {
        Casebook {
            misses: std::array::from_fn(|_| LruCache::sparse(room)),
            inactive: LruCache::sparse(room),
        }
    }

    /// Two answers to one question, as one.
    pub fn merge(answers: [Cases; 2], about: &About, now: Time) -> Cases {
        let mut book = Casebook::new(NonZeroUsize::MAX);
        answers.into_iter().for_each(|cases| book.file(cases));
        book.cases(about, now)
    }

    pub fn file(&mut self, cases: Cases) {
        cases.misses.into_iter().rev().for_each(|miss| self.file_miss(miss));
        for worker in cases.inactive.into_iter().rev() {
            self.inactive.put((worker.node.clone(), worker.worker.clone()), worker);
        }
    }

    fn file_miss(&mut self, miss: Miss) {
        let name = (miss.job.clone(), miss.key.clone());
        // Only the end of a compile tells whether it was trivial.
        let shelves = match miss.class {
            Class::Compile | Class::Trivial => &mut self.misses[..Class::Lookup as usize],
            Class::Lookup => &mut self.misses[Class::Lookup as usize..],
        };
        if shelves.iter().filter_map(|it| it.peek(&name)).all(|it| it.reported <= miss.reported) {
            shelves.iter_mut().for_each(|shelf| drop(shelf.pop(&name)));
            self.misses[miss.class as usize].put(name, miss);
        }
    }

    pub fn cases(&self, about: &About, now: Time) -> Cases {
        let latest = |classes: &[Class], most| {
            let shelves = classes.iter().flat_map(|&class| &self.misses[class as usize]);
            let mut misses: Vec<&Miss> =
                shelves.map(|(_, miss)| miss).filter(|miss| about.covers(miss)).collect();
            misses.sort_by_key(|miss| Reverse(miss.at));
            misses.into_iter().take(most).cloned()
        };
        let (most, most_trivial, most_inactive) = match about {
            About::Key(_) | About::Job(_) => (500, 500, 100),
            About::Lately => (50, 10, 100),
            About::Everything => (usize::MAX, usize::MAX, usize::MAX),
        };
        let mut misses: Vec<Miss> = latest(&[Class::Compile, Class::Lookup], most)
            .chain(latest(&[Class::Trivial], most_trivial))
            .collect();
        misses.sort_by_key(|miss| Reverse(miss.at));
        let workers = self.inactive.iter().map(|(_, worker)| worker);
        let mut inactive = Vec::from_iter(workers.filter(|it| about.includes(it, now)));
        inactive.sort_by_key(|worker| Reverse(worker.at));
        Cases { misses, inactive: inactive.into_iter().take(most_inactive).cloned().collect() }
    }

    pub fn count_inactive(&self, now: Time) -> usize {
        self.inactive.iter().filter(|(_, worker)| About::Lately.includes(worker, now)).count()
    }
}

impl About {
    fn covers(&self, miss: &Miss) -> bool {
        match self {
            About::Key(key) => {
                let names = |function: &str| {
                    [Some(function), function.strip_prefix("jit_")].contains(&Some(key.prefix()))
                };
                miss.key == *key || miss.key.function().is_some_and(names)
            }
            About::Job(job) => miss.job == *job,
            About::Lately | About::Everything => true,
        }
    }

    fn includes(&self, worker: &InactiveWorker, now: Time) -> bool {
        match self {
            About::Key(_) => false,
            About::Job(job) => worker.job == *job,
            About::Lately => !worker.deliberate && now.since(worker.at) < INACTIVE_FOR,
            About::Everything => true,
        }
    }
}
