//! One reason for a miss, as a fact and as a sentence.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::limits;

const VALUE_CHARACTERS: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Kind {
    Threshold,
    /// Something that only the worker knows.
    Worker,
    Arguments,
    Program,
    Versions,
    Flags,
    Options,
    Topology,
    Evicted,
    Expired,
    Removed,
    Blocked,
    NeverStored,
    /// No reason for a miss, but how a key stands.
    Stored,
    #[serde(other)]
    Other,
}

impl Kind {
    /// The kinds that a miss can have.
    pub const OF_MISSES: [Kind; 14] = [
        Kind::Threshold,
        Kind::Worker,
        Kind::Arguments,
        Kind::Program,
        Kind::Versions,
        Kind::Flags,
        Kind::Options,
        Kind::Topology,
        Kind::Evicted,
        Kind::Expired,
        Kind::Removed,
        Kind::Blocked,
        Kind::NeverStored,
        Kind::Other,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Kind::Threshold => "threshold",
            Kind::Worker => "worker",
            Kind::Arguments => "arguments",
            Kind::Program => "program",
            Kind::Versions => "versions",
            Kind::Flags => "flags",
            Kind::Options => "options",
            Kind::Topology => "topology",
            Kind::Evicted => "evicted",
            Kind::Expired => "expired",
            Kind::Removed => "removed",
            Kind::Blocked => "blocked",
            Kind::NeverStored => "never_stored",
            Kind::Stored => "stored",
            Kind::Other => "other",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reason {
    pub kind: Kind,
    pub text: String,
    /// For a difference: what differs, and its values in the nearest entry and in the miss.
    pub subject: String,
    pub was: Option<String>,
    pub now: Option<String>,
}

impl Reason {
    pub(super) fn new(kind: Kind, text: impl AsRef<str>) -> Reason {
        let text = limits::abridge_to(1000, text.as_ref());
        Reason { kind, text, subject: String::new(), was: None, now: None }
    }

    /// `OPENING was …, is now …`
    pub(super) fn change(
        kind: Kind,
        opening: &str,
        subject: &str,
        was: Option<&str>,
        now: Option<&str>,
    ) -> Reason {
        let short = |text| limits::abridge_to(VALUE_CHARACTERS, text);
        let (was, now) = (was.map(short), now.map(short));
        let [old, new] = [&was, &now].map(|value| match value.as_deref() {
            None => "not set",
            Some("") => "empty",
            Some(value) => value,
        });
        let text = format!("{opening} was {old}, is now {new}");
        Reason { subject: short(subject), was, now, ..Reason::new(kind, text) }
    }

    /// Adds the file and the line, if they are known.
    pub(super) fn at(mut self, place: &str) -> Reason {
        if !place.is_empty() {
            self.text += &format!(", at {}", limits::abridge_to(2 * VALUE_CHARACTERS, place));
        }
        self
    }
}

pub(super) fn ago(span: Duration) -> String {
    let units =
        [(86_400, "a day", "days"), (3600, "an hour", "hours"), (60, "a minute", "minutes")];
    let seconds = span.as_secs();
    let unit = units.into_iter().find(|&(length, ..)| seconds >= length);
    let (length, one, many) = unit.unwrap_or((1, "a second", "seconds"));
    match seconds / length {
        0 | 1 => format!("{one} ago"),
        count => format!("{count} {many} ago"),
    }
}

/// Two figures, rounded down, so that a time under a threshold never prints as the threshold.
pub(super) fn seconds(span: Duration) -> String {
    let grain = match span.as_millis() {
        0..100 => 1,
        100..1000 => 10,
        _ => 100,
    };
    format!("{} s", (span.as_millis() / grain * grain) as f64 / 1000.0)
}
