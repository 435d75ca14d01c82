//! The recent misses and the workers that cannot use the cache, as a node or the leader keeps them.
//!
//! Filing a report twice changes nothing, so a node can tell each new leader what it has.

use std::cmp::Reverse;
use std::num::NonZeroUsize;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::latest::Latest;
use super::reason::Reason;
use crate::jobs::Run;
use crate::{Key, Scope, Team, Time, limits};

/// Nothing says when a worker has ended, so one counts as inactive for this long.
const INACTIVE_FOR: Duration = Duration::from_secs(3600);

/// Each class has room of its own, so that a flood of one leaves the others alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Class {
    Compile,
    /// A compile that is too quick for an entry of its own. A job has hundreds.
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
    /// The job that stored that entry, if this one has none of the function.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub nearest_job: String,
    pub compiled_in: Option<Duration>,
    /// Whether the worker has kept the program in a pack of small ones.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub packed: bool,
}

impl Miss {
    pub fn explanation(&self) -> String {
        let reasons = Vec::from_iter(self.reasons.iter().map(|it| it.text.as_str())).join("; ");
        match self.nearest_job.as_str() {
            "" => reasons,
            job => format!("{reasons}; compared with job {job:?}"),
        }
    }

    /// Whether it happened in this run of its job. Hosts' clocks differ, so the run's own list of
    /// programs has the first say.
    pub fn is_of(&self, run: &Run) -> bool {
        let listed = run.programs.iter().find(|program| program.key == self.key);
        match (listed, self.class) {
            (Some(program), Class::Compile) => program.compiled,
            _ => self.at >= run.started,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InactiveWorker {
    #[serde(default, skip_serializing_if = "Team::is_default")]
    pub team: Team,
    pub worker: String,
    pub job: String,
    pub node: String,
    pub problem: String,
    /// Its user has turned the cache off, which concerns only those who ask about its job.
    #[serde(default)]
    pub deliberate: bool,
    /// It does get and put programs, but without all that the plugin can do.
    #[serde(default)]
    pub limited: bool,
    pub at: Time,
}

/// Each list has the newest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MissReports {
    pub misses: Vec<Miss>,
    pub inactive: Vec<InactiveWorker>,
}

impl MissReports {
    pub fn are_only_lookups(&self) -> bool {
        self.inactive.is_empty() && self.misses.iter().all(|miss| miss.class == Class::Lookup)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum About {
    /// A key, or the name of a function with or without JAX's `jit_`.
    Key(Key),
    Job(String),
    /// The latest few, and the workers that count as inactive.
    Lately,
    Everything,
}

pub struct RecentMisses {
    /// By class, and then by job and key.
    misses: [Latest<Key, Miss>; 3],
    /// By node and worker.
    inactive: Latest<String, InactiveWorker>,
}

impl RecentMisses {
    /// Keeps the latest `room` misses of each class, and as many workers.
    pub fn new(room: NonZeroUsize) -> RecentMisses {
        RecentMisses {
            misses: std::array::from_fn(|_| Latest::new(room)),
            inactive: Latest::new(room),
        }
    }

    /// Joins two answers to the same question, without repeats.
    pub fn merge(answers: [MissReports; 2], about: &About, now: Time) -> MissReports {
        let mut merged = RecentMisses::new(NonZeroUsize::MAX);
        answers.into_iter().for_each(|reports| merged.file(reports));
        merged.reports(Scope::All, about, now)
    }

    pub fn file(&mut self, reports: MissReports) {
        reports.misses.into_iter().rev().for_each(|miss| self.file_miss(miss));
        for worker in reports.inactive.into_iter().rev() {
            self.inactive.put((worker.team, worker.node.clone(), worker.worker.clone()), worker);
        }
    }

    fn file_miss(&mut self, miss: Miss) {
        let name = (miss.key.team(), miss.job.clone(), miss.key.clone());
        // Only the end of a compile tells whether it was trivial.
        let lists = match miss.class {
            Class::Compile | Class::Trivial => &mut self.misses[..Class::Lookup as usize],
            Class::Lookup => &mut self.misses[Class::Lookup as usize..],
        };
        if lists.iter().filter_map(|it| it.get(&name)).all(|it| it.reported <= miss.reported) {
            lists.iter_mut().for_each(|list| list.remove(&name));
            self.misses[miss.class as usize].put(name, miss);
        }
    }

    pub fn reports(&self, scope: Scope, about: &About, now: Time) -> MissReports {
        let latest = |classes: &[Class], most| {
            let lists = classes.iter().flat_map(|&class| self.misses[class as usize].within(scope));
            let mut misses = Vec::from_iter(lists.filter(|miss| about.covers(miss)));
            misses.sort_by_key(|miss| Reverse(miss.at));
            misses.into_iter().take(most).cloned()
        };
        let [most, most_trivial] = about.most_listed();
        let most_inactive = if *about == About::Everything { usize::MAX } else { limits::LISTED };
        let mut misses: Vec<Miss> = latest(&[Class::Compile, Class::Lookup], most)
            .chain(latest(&[Class::Trivial], most_trivial))
            .collect();
        misses.sort_by_key(|miss| Reverse(miss.at));
        let workers = self.inactive.within(scope);
        let mut inactive = Vec::from_iter(workers.filter(|it| about.includes(it, now)));
        inactive.sort_by_key(|worker| Reverse(worker.at));
        MissReports {
            misses,
            inactive: inactive.into_iter().take(most_inactive).cloned().collect(),
        }
    }

    pub fn count_inactive(&self, scope: Scope, now: Time) -> usize {
        let workers = self.inactive.within(scope);
        workers.filter(|worker| !worker.limited && About::Lately.includes(worker, now)).count()
    }
}

impl About {
    /// The most misses that an answer has, and the most trivial ones.
    pub fn most_listed(&self) -> [usize; 2] {
        match self {
            About::Key(_) | About::Job(_) => [500, 500],
            About::Lately => [50, 10],
            About::Everything => [usize::MAX; 2],
        }
    }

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
