//! Lookups over time: an hour, a day and a week of them, each in a fixed number of periods.

use std::collections::VecDeque;
use std::time::Duration;

use crate::Time;
use crate::uplink::Lookups;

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

/// For each span, the latest periods that had any lookups, by number.
#[derive(Default)]
pub struct History([VecDeque<(u64, Lookups)>; Span::ALL.len()]);

impl History {
    pub fn add(&mut self, now: Time, lookups: Lookups) {
        for (span, periods) in Span::ALL.into_iter().zip(&mut self.0) {
            let current = span.period_at(now);
            match periods.back_mut() {
                Some((latest, sum)) if *latest == current => *sum += lookups,
                _ => periods.push_back((current, lookups)),
            }
            if periods.len() > span.periods() {
                periods.pop_front();
            }
        }
    }

    /// Every period of the span, the oldest first. The last one is not over yet.
    pub fn over(&self, span: Span, now: Time) -> Vec<Lookups> {
        let mut newest_first = vec![Lookups::default(); span.periods()];
        for &(number, lookups) in &self.0[span as usize] {
            // What lies ahead of a clock that was set back counts as the present.
            let age = span.period_at(now).saturating_sub(number);
            if let Some(sum) = newest_first.get_mut(age as usize) {
                *sum += lookups;
            }
        }
        newest_first.into_iter().rev().collect()
    }
}
