//! Conversions between messages and the core's types, for misses, workers and compiles under way.

use std::time::Duration;

use tpucache_core::uplink::Compile;
use tpucache_core::why::{Class, Evidence, InactiveWorker, Miss, Reason};
use tpucache_core::{Error, Key, Result, Team, Time, limits};

use crate::{required, v1};

pub(crate) fn span(name: &str, seconds: f64) -> Result<Duration> {
    match seconds {
        0.0..1e9 => Ok(Duration::from_secs_f64(seconds)),
        _ => Err(Error::invalid(format!("{name} must be from 0 to 1e9, not {seconds}"))),
    }
}

impl v1::MissReport {
    pub fn into_evidence(self, team: Team, now: Time) -> Result<Evidence> {
        Ok(Evidence {
            key: Key::try_from(required(self.key, "key")?)?.in_team(team),
            at: Time(now.0.saturating_sub(self.age_ms)),
            compiles: true,
            parts: limits::check_notes(&self.parts).map(|()| self.parts.into())?,
            cause: self.cause,
            compiled_in: self.compile_seconds.map(|it| span("compile_seconds", it)).transpose()?,
            threshold: span("threshold_seconds", self.threshold_seconds)?,
            packed: self.packed,
            not_stored: self.not_stored,
        })
    }
}

impl From<Miss> for v1::Miss {
    fn from(miss: Miss) -> v1::Miss {
        v1::Miss {
            key: miss.key.to_string(),
            function: miss.key.function().unwrap_or_default().into(),
            explanation: miss.explanation(),
            team: miss.key.team().to_string(),
            packed: miss.packed,
            job: miss.job,
            node: miss.node,
            at_unix_ms: miss.at.0,
            reasons: miss.reasons.into_iter().map(Into::into).collect(),
            nearest_key: miss.nearest.map(|key| key.to_string()).unwrap_or_default(),
            nearest_job: miss.nearest_job,
            compile_seconds: miss.compiled_in.map(|span| span.as_secs_f64()),
            trivial: miss.class == Class::Trivial,
        }
    }
}

impl From<Reason> for v1::Reason {
    fn from(Reason { kind, text, subject, was, now }: Reason) -> v1::Reason {
        v1::Reason { kind: kind.name().into(), text, subject, was, now }
    }
}

impl From<InactiveWorker> for v1::InactiveWorker {
    fn from(
        InactiveWorker { worker, job, node, problem, limited, at, .. }: InactiveWorker,
    ) -> Self {
        v1::InactiveWorker { worker, job, node, problem, limited, at_unix_ms: at.0 }
    }
}

impl From<Compile> for v1::Compile {
    fn from(Compile { key, holder, job, since, waiters }: Compile) -> v1::Compile {
        let function = key.function().unwrap_or_default().into();
        v1::Compile { key: key.to_string(), function, holder, job, since_unix_ms: since.0, waiters }
    }
}
