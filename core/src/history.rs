//! Lookups over time: an hour, a day and a week of them, each in a fixed number of periods.

use std::collections::VecDeque;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Time;
use crate::lookups::Lookups;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Span {
    #[default]
    Hour,
    Day,
    Week,
}

impl Span {
    pub const ALL: [Span; 3] = [Span::Hour, Span::Day, Span::Week];

    pub fn period(self) -> Duration {
        match self {
            Span::Hour => Duration::from_mins(1),
            Span::Day => Duration::from_mins(20),
            Span::Week => Duration::from_hours(2),
        }
    }

    pub fn periods(self) -> usize {
        match self {
            Span::Hour => 60,
            Span::Day => 72,
            Span::Week => 84,
        }
    }

    /// Periods are numbered from the Unix epoch.
    fn period_at(self, time: Time) -> u64 {
        time.0 / self.period().as_millis() as u64
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct History {
    total: Lookups,
    /// For each span, the latest periods that had any lookups, by number.
    spans: [VecDeque<(u64, Lookups)>; Span::ALL.len()],
}

impl History {
    /// Since the cluster was founded.
    pub fn total(&self) -> Lookups {
        self.total
    }

    pub fn add(&mut self, now: Time, lookups: Lookups) {
        self.total += lookups;
        for (span, periods) in Span::ALL.into_iter().zip(&mut self.spans) {
            let (current, mut sum) = (span.period_at(now), lookups);
            while let Some((_, ahead)) = periods.pop_back_if(|(number, _)| *number >= current) {
                sum += ahead;
            }
            periods.push_back((current, sum));
            if periods.len() > span.periods() {
                periods.pop_front();
            }
        }
    }

    /// Takes back what was added lately, when a run turns out to have saved less.
    pub fn subtract(&mut self, lookups: Lookups) {
        self.total = self.total.since(lookups);
        for periods in &mut self.spans {
            let mut left = lookups;
            for (_, sum) in periods.iter_mut().rev() {
                (*sum, left) = (sum.since(left), left.since(*sum));
            }
        }
    }

    /// Every period of the span, the oldest first. The last one is not over yet.
    pub fn over(&self, span: Span, now: Time) -> Vec<Lookups> {
        let mut newest_first = vec![Lookups::default(); span.periods()];
        for &(number, lookups) in &self.spans[span as usize] {
            // What lies ahead of a clock that was set back counts as the present.
            let age = span.period_at(now).saturating_sub(number);
            if let Some(sum) = newest_first.get_mut(age as usize) {
                *sum += lookups;
            }
        }
        newest_first.into_iter().rev().collect()
    }
}
