//! Lengths of time and moments, as flags take them.

use std::fmt;
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};

/// Seconds, or a span such as `90s` or `10m`.
#[derive(Clone, Copy)]
pub struct Span(pub Duration);

impl FromStr for Span {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Span> {
        Ok(Span(match text.parse() {
            Ok(seconds) => Duration::try_from_secs_f64(seconds)?,
            Err(_) => humantime::parse_duration(text)
                .context("expected seconds, or a time such as 90s, 10m or 30d")?,
        }))
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_duration(self.0).fmt(f)
    }
}

/// A span before now, or a date in UTC, with or without a time of day.
#[derive(Clone, Copy)]
pub struct Moment(pub SystemTime);

impl FromStr for Moment {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Moment> {
        let ago =
            |Span(span)| SystemTime::now().checked_sub(span).unwrap_or(SystemTime::UNIX_EPOCH);
        let date = |text: &str| humantime::parse_rfc3339_weak(text).ok();
        let moment = date(text).or_else(|| date(&format!("{text} 00:00:00")));
        let moment = moment.or_else(|| text.parse().ok().map(ago));
        moment
            .map(Moment)
            .context("expected a time such as 12h or 30d, or a date such as 2026-06-01")
    }
}
