//! The same hosts under a simpler rule: each evicts its spare copies first, and then its last ones,
//! the least recently used first. A put's second copy may evict, and a repair only takes free room.

use std::collections::BTreeSet;

use super::Policy;
use super::trace::{HOSTS, STABLE, Trace, failure_domain};

pub struct SparesFirst<'a> {
    trace: &'a Trace,
    capacity: u64,
    /// Each host's programs, the least recently used first.
    stores: Vec<Vec<usize>>,
    /// Each program's holders. The first keeps it, and the others' copies are spare.
    holders: Vec<Vec<usize>>,
    moved_bytes: u64,
}

impl SparesFirst<'_> {
    pub fn new(trace: &Trace, capacity: u64) -> SparesFirst<'_> {
        let (stores, holders) = (vec![Vec::new(); HOSTS], vec![Vec::new(); trace.programs.len()]);
        SparesFirst { trace, capacity, stores, holders, moved_bytes: 0 }
    }

    fn size(&self, program: usize) -> u64 {
        self.trace.programs[program].size
    }

    fn room(&self, host: usize) -> i64 {
        self.capacity as i64 - self.stores[host].iter().map(|&it| self.size(it) as i64).sum::<i64>()
    }

    fn store(&mut self, host: usize, program: usize) {
        if self.size(program) > self.capacity {
            return;
        }
        while self.room(host) < self.size(program) as i64 {
            let spare = self.stores[host].iter().position(|&it| self.holders[it][0] != host);
            let victim = self.stores[host].remove(spare.unwrap_or(0));
            self.holders[victim].retain(|&holder| holder != host);
        }
        self.stores[host].push(program);
        let holders = &mut self.holders[program];
        let keeps = host < STABLE && holders.first().is_some_and(|&first| first >= STABLE);
        holders.insert(if keeps { 0 } else { holders.len() }, host);
    }

    fn copy(&mut self, program: usize, may_evict: bool, leaving: &[usize]) {
        let holders = &self.holders[program];
        let lasting = holders.iter().filter(|holder| !leaving.contains(holder));
        let domains = BTreeSet::from_iter(lasting.map(|&holder| failure_domain(holder)));
        let others = (0..HOSTS).filter(|host| !holders.contains(host) && !leaving.contains(host));
        let copier = (others.filter(|_| !holders.is_empty() && domains.len() < 2))
            .filter(|&host| !domains.contains(&failure_domain(host)))
            .filter(|&host| may_evict || self.room(host) >= self.size(program) as i64)
            .min_by_key(|&host| (host >= STABLE, -self.room(host)));
        if let Some(copier) = copier {
            self.moved_bytes += self.size(program);
            self.store(copier, program);
        }
    }
}

impl Policy for SparesFirst<'_> {
    fn advance(&mut self, _: f64) {
        (0..self.holders.len()).for_each(|program| self.copy(program, false, &[]));
    }

    fn get(&mut self, host: usize, program: usize) -> bool {
        let Some(&first) = self.holders[program].first() else { return false };
        let source = if self.holders[program].contains(&host) { host } else { first };
        self.stores[source].retain(|&it| it != program);
        self.stores[source].push(program);
        if source != host {
            self.moved_bytes += self.size(program);
            self.store(host, program);
        }
        true
    }

    fn put(&mut self, host: usize, program: usize, _: usize) {
        self.store(host, program);
        self.copy(program, true, &[]);
    }

    fn preempt(&mut self, hosts: &[usize], warned: bool) {
        for &host in hosts.iter().filter(|_| warned) {
            self.stores[host].clone().into_iter().for_each(|it| self.copy(it, false, hosts));
        }
        hosts.iter().for_each(|&host| self.stores[host].clear());
        self.holders.iter_mut().for_each(|holders| holders.retain(|it| !hosts.contains(it)));
    }

    fn moved_bytes(&self) -> u64 {
        self.moved_bytes
    }
}
