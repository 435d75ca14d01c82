//! A length of time, as a flag takes it.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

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
