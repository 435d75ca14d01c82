//! One store for all hosts, which is never preempted and keeps one copy of each program.

use std::collections::VecDeque;

use super::Policy;
use super::trace::{Event, Trace};

pub struct Central<'a> {
    trace: &'a Trace,
    capacity: u64,
    /// The least recently used first.
    stored: Vec<usize>,
    /// When each program is still to be used, for a store that knows.
    future: Option<Vec<VecDeque<f64>>>,
    now: f64,
    moved_bytes: u64,
}

impl Central<'_> {
    pub fn lru(trace: &Trace, capacity: u64) -> Central<'_> {
        Central { trace, capacity, stored: Vec::new(), future: None, now: 0.0, moved_bytes: 0 }
    }

    /// It evicts what saves the least for each byte and second until its next use. That is close to
    /// the best that can be done, which is too hard to compute.
    pub fn clairvoyant(trace: &Trace, capacity: u64) -> Central<'_> {
        let mut future = vec![VecDeque::new(); trace.programs.len()];
        for (at, event) in &trace.events {
            if let Event::Start { hosts, programs, .. } = event {
                programs.iter().for_each(|&it| future[it].extend(hosts.iter().map(|_| *at)));
            }
        }
        Central { future: Some(future), ..Central::lru(trace, capacity) }
    }

    fn worth(&self, program: usize) -> f64 {
        let next_use = self.future.as_ref().and_then(|future| future[program].front());
        let program = &self.trace.programs[program];
        next_use.map_or(0.0, |at| program.compile_seconds / program.size as f64 / (at - self.now))
    }
}

impl Policy for Central<'_> {
    fn advance(&mut self, at: f64) {
        self.now = at;
    }

    fn get(&mut self, _: usize, program: usize) -> bool {
        self.future.iter_mut().for_each(|future| _ = future[program].pop_front());
        let found = self.stored.extract_if(.., |&mut it| it == program).next();
        self.stored.extend(found);
        self.moved_bytes += found.map_or(0, |it| self.trace.programs[it].size);
        found.is_some()
    }

    fn put(&mut self, _: usize, program: usize, _: usize) {
        let size = |&program: &usize| self.trace.programs[program].size;
        self.stored.push(program);
        self.moved_bytes += size(&program);
        while self.stored.iter().map(size).sum::<u64>() > self.capacity {
            let by_worth = |&a: &usize, &b: &usize| {
                self.worth(self.stored[a]).total_cmp(&self.worth(self.stored[b]))
            };
            let first_of_the_cheapest = (0..self.stored.len()).min_by(by_worth);
            self.stored.remove(first_of_the_cheapest.expect("something takes the room"));
        }
    }

    fn moved_bytes(&self) -> u64 {
        self.moved_bytes
    }
}
