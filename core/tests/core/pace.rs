//! A download goes on only while it is likely to beat the compile.

use std::time::Duration;

use tpucache_core::pace::Wait;

/// The second in which a download of 100 chunks is given up, if it is.
fn given_up(compile_seconds: u64, chunks_per_second: f64) -> Option<u64> {
    let wait =
        Wait { compile_time: Duration::from_secs(compile_seconds), slack: Duration::from_secs(5) };
    let done = |second: u64| (second as f64 * chunks_per_second) as usize;
    (1..)
        .take_while(|&second| done(second) < 100)
        .find(|&second| !wait.goes_on(Duration::from_secs(second), done(second), done(second), 100))
}

#[test]
fn a_slow_download_is_worth_a_long_compile_and_not_a_short_one() {
    assert_eq!(given_up(600, 0.5), None);
    assert_eq!(given_up(0, 0.5), Some(2));
    assert_eq!(given_up(0, 50.0), None);
}

#[test]
fn one_that_brings_nothing_gets_the_slack_and_a_tenth_of_the_compile() {
    assert_eq!([given_up(0, 0.0), given_up(20, 0.0)], [Some(5), Some(7)]);
}
