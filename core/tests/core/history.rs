//! The lookups over time that the status page draws.

use std::time::Duration;

use tpucache_core::Time;
use tpucache_core::history::{History, Span};
use tpucache_core::uplink::Lookups;

const HIT: Lookups = Lookups { hits: 1, misses: 0, saved_ms: 500 };

fn minute(number: u64) -> Time {
    Time(0) + Duration::from_hours(24 * 365) + Duration::from_mins(number)
}

fn hits(history: &History, span: Span, now: Time) -> Vec<u64> {
    history.over(span, now).iter().map(|period| period.hits).collect()
}

#[test]
fn lookups_are_summed_by_period_and_a_quiet_period_is_zero() {
    let mut history = History::default();
    for at in [minute(0), minute(0) + Duration::from_secs(59), minute(2)] {
        history.add(at, HIT);
    }

    assert!(hits(&history, Span::Hour, minute(3)).ends_with(&[0, 2, 0, 1, 0]));
    let today = history.over(Span::Day, minute(3));
    assert_eq!(today.last(), Some(&Lookups { hits: 3, misses: 0, saved_ms: 1500 }));
}

#[test]
fn after_a_busy_fortnight_each_span_has_its_own_length_and_no_more() {
    let (mut history, last) = (History::default(), 14 * 24 * 60 - 1);
    (0..=last).for_each(|number| history.add(minute(number), HIT));

    let total = |span| hits(&history, span, minute(last)).iter().sum::<u64>();
    assert_eq!(Span::ALL.map(total), [60, 24 * 60, 7 * 24 * 60]);
}

#[test]
fn what_has_left_the_hour_is_still_in_the_day() {
    let mut history = History::default();
    history.add(minute(0), HIT);

    assert_eq!(hits(&history, Span::Hour, minute(59))[0], 1);
    assert_eq!(hits(&history, Span::Hour, minute(60)), [0; 60]);
    assert!(hits(&history, Span::Day, minute(60)).ends_with(&[1, 0, 0, 0]));
}

#[test]
fn a_clock_that_is_set_back_loses_nothing() {
    let mut history = History::default();
    history.add(minute(10), HIT);
    history.add(minute(5), HIT);

    assert!(hits(&history, Span::Hour, minute(5)).ends_with(&[0, 2]));
}
