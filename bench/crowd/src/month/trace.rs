//! What happens in the month. The shape is made up: no real cluster's record went into it.

use std::ops::Range;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde::Serialize;

/// Hosts are numbered from the stable ones on.
pub const STABLE: usize = 3;
const SLICES: usize = 6;
const SLICE_HOSTS: usize = 2;
pub const HOSTS: usize = STABLE + SLICES * SLICE_HOSTS;

const HOUR: f64 = 3600.0;
const DAY: f64 = 24.0 * HOUR;

#[derive(Serialize)]
pub struct Trace {
    pub programs: Vec<Program>,
    /// Each with its second, in order.
    pub events: Vec<(f64, Event)>,
}

#[derive(Serialize)]
pub struct Program {
    pub size: u64,
    pub compile_seconds: f64,
}

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Event {
    /// Each host needs each program.
    Start {
        job: usize,
        hosts: Vec<usize>,
        programs: Vec<usize>,
    },
    Preempt {
        hosts: Vec<usize>,
        warned: bool,
    },
}

struct Author {
    trace: Trace,
    dice: StdRng,
    end: f64,
    jobs: usize,
}

pub fn failure_domain(host: usize) -> usize {
    if host < STABLE { host } else { STABLE + (host - STABLE) / SLICE_HOSTS }
}

impl Trace {
    pub fn new(seed: u64, days: f64, shrink: u64, speed_up: f64) -> Trace {
        let trace = Trace { programs: Vec::new(), events: Vec::new() };
        let mut author =
            Author { trace, dice: StdRng::seed_from_u64(seed), end: days * DAY, jobs: 0 };
        author.arrivals(0.0..author.end, DAY / 12.0).into_iter().for_each(|at| author.job(at));
        author.arrivals(0.0..author.end, DAY).into_iter().for_each(|at| author.sweep(at));
        for at in author.arrivals(0.0..author.end, 2.0 * DAY / SLICES as f64) {
            let preempt = Event::Preempt { hosts: author.slice(), warned: author.dice.random() };
            author.trace.events.push((at, preempt));
        }
        let mut trace = author.trace;
        trace.events.sort_by(|a, b| a.0.total_cmp(&b.0));
        trace.events.iter_mut().for_each(|(at, _)| *at /= speed_up);
        trace.programs.iter_mut().for_each(|program| program.size /= shrink);
        trace
    }

    /// The bytes of the programs that more than one start needs.
    pub fn working_set(&self) -> u64 {
        let mut starts = vec![0; self.programs.len()];
        for (_, event) in &self.events {
            if let Event::Start { programs, .. } = event {
                programs.iter().for_each(|&program| starts[program] += 1);
            }
        }
        self.programs.iter().zip(starts).filter(|(_, it)| *it > 1).map(|(it, _)| it.size).sum()
    }
}

impl Author {
    /// It restarts at its own pace, mostly on the same slice, and now and then with an edit.
    fn job(&mut self, start: f64) {
        let job = self.new_job();
        let life = self.any_scale(6.0 * HOUR..30.0 * DAY);
        let pause = self.any_scale(2.0 * HOUR..7.0 * DAY);
        let mut programs =
            Vec::from_iter((0..self.dice.random_range(2..=6)).map(|_| self.program()));
        let mut hosts = self.slice();
        for at in [start].into_iter().chain(self.arrivals(start..self.end.min(start + life), pause))
        {
            let event = Event::Start { job, hosts: hosts.clone(), programs: programs.clone() };
            self.trace.events.push((at, event));
            if self.dice.random_bool(0.3) {
                hosts = self.slice();
            }
            if self.dice.random_bool(0.1) {
                let edited = self.dice.random_range(0..programs.len());
                programs[edited] = self.program();
            }
        }
    }

    /// Each of its programs is used once. Its trials run one script, and so share a name.
    fn sweep(&mut self, start: f64) {
        let job = self.new_job();
        for trial in 0..self.dice.random_range(20..=80) {
            let event = Event::Start { job, hosts: self.slice(), programs: vec![self.program()] };
            self.trace.events.push((start + f64::from(trial) * 120.0, event));
        }
    }

    /// Larger programs tend to take longer, from 2 s to 20 minutes.
    fn program(&mut self) -> usize {
        let megabytes = self.any_scale(1.0..500.0);
        let compile_seconds = self.any_scale(2.0..54.0) * megabytes.sqrt();
        self.trace.programs.push(Program { size: (megabytes * 1e6) as u64, compile_seconds });
        self.trace.programs.len() - 1
    }

    fn new_job(&mut self) -> usize {
        self.jobs += 1;
        self.jobs
    }

    fn slice(&mut self) -> Vec<usize> {
        let first = STABLE + self.dice.random_range(0..SLICES) * SLICE_HOSTS;
        (first..first + SLICE_HOSTS).collect()
    }

    fn arrivals(&mut self, span: Range<f64>, mean_pause: f64) -> Vec<f64> {
        let next = |at: &f64| Some(at - mean_pause * self.dice.random::<f64>().ln());
        std::iter::successors(Some(span.start), next)
            .skip(1)
            .take_while(|&at| at < span.end)
            .collect()
    }

    /// Uniform in its logarithm.
    fn any_scale(&mut self, range: Range<f64>) -> f64 {
        self.dice.random_range(range.start.ln()..range.end.ln()).exp()
    }
}
