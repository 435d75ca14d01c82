//! Conversions between messages and the core's types, for jobs and their runs.

use std::time::Duration;

use tpucache_core::jobs::{self, Fate, Job, Phases, Process, Report, Run, Stretch, Trace, Traces};
use tpucache_core::{InTeam, Key, Result, Time};

use crate::why::span;
use crate::{required, v1};

impl From<Phases> for v1::Seconds {
    fn from(time: Phases) -> v1::Seconds {
        let [tracing, lowering, fetching, loading, waiting, compiling] = time.seconds();
        v1::Seconds { tracing, lowering, fetching, loading, waiting, compiling }
    }
}

impl From<v1::Seconds> for Phases {
    fn from(
        v1::Seconds { tracing, lowering, fetching, loading, waiting, compiling }: v1::Seconds,
    ) -> Phases {
        Phases::from_seconds([tracing, lowering, fetching, loading, waiting, compiling])
    }
}

impl From<&Process> for v1::Process {
    fn from(process: &Process) -> v1::Process {
        let stretch = |stretch: &Stretch| v1::Stretch {
            function: stretch.function.clone(),
            programs: stretch.programs,
            ended_ms: stretch.ended.as_millis() as u64,
            seconds: Some(stretch.time.into()),
        };
        v1::Process {
            rank: process.rank,
            node: process.node.clone(),
            seconds: Some(process.time.into()),
            hits: process.hits,
            compiles: process.compiles,
            saved_seconds: process.saved.as_secs_f64(),
            timeline: process.timeline.iter().map(stretch).collect(),
        }
    }
}

impl From<&Trace> for v1::Trace {
    fn from(trace: &Trace) -> v1::Trace {
        v1::Trace {
            function: trace.function.clone(),
            fate: trace.fate.name().into(),
            reason: trace.reason.clone(),
            calls: trace.calls,
            seconds: trace.time.as_secs_f64(),
        }
    }
}

impl v1::Trace {
    pub fn into_trace(self) -> Result<Trace> {
        let v1::Trace { function, fate, reason, calls, seconds } = self;
        let (fate, time) = (Fate::named(&fate)?, span("a trace's seconds", seconds)?);
        Ok(Trace { function, fate, reason, calls, time })
    }
}

impl From<&Report> for v1::RunReport {
    fn from(report: &Report) -> v1::RunReport {
        let used = |(key, compiled): &(Key, bool)| v1::Use {
            key: key.prefix().into(),
            compiled: *compiled,
        };
        v1::RunReport {
            run: report.run,
            ranks: report.ranks,
            age_ms: report.age.as_millis() as u64,
            process: Some((&report.process).into()),
            programs: report.programs.iter().map(used).collect(),
            traces: report.traces.iter().map(Into::into).collect(),
        }
    }
}

impl v1::RunReport {
    pub fn into_report(
        self,
        InTeam { team, name: job }: InTeam<String>,
        node: String,
    ) -> Result<Report> {
        let process = required(self.process, "process")?;
        let stretch = |stretch: v1::Stretch| {
            Ok(Stretch {
                function: stretch.function,
                programs: stretch.programs,
                ended: span("ended_ms", stretch.ended_ms as f64 / 1000.0)?,
                time: checked(stretch.seconds)?,
            })
        };
        let used = |it: v1::Use| Ok((Key::plain(it.key)?.in_team(team), it.compiled));
        let mut report = Report {
            team,
            job,
            run: self.run,
            ranks: self.ranks,
            age: Duration::from_millis(self.age_ms),
            programs: self.programs.into_iter().map(used).collect::<Result<_>>()?,
            traces: Traces::default(),
            process: Process {
                rank: process.rank,
                node,
                time: checked(process.seconds)?,
                hits: process.hits,
                compiles: process.compiles,
                saved: span("saved_seconds", process.saved_seconds)?,
                timeline: process.timeline.into_iter().map(stretch).collect::<Result<_>>()?,
            },
        };
        for trace in self.traces {
            report.traces.add(trace.into_trace()?);
        }
        report.abridge();
        Ok(report)
    }
}

fn checked(seconds: Option<v1::Seconds>) -> Result<Phases> {
    let time = Phases::from(seconds.unwrap_or_default());
    span("the sum of seconds", time.total().as_secs_f64()).map(|_| time)
}

impl v1::Run {
    /// Without the programs and the timeline.
    pub fn brief(run: &Run) -> v1::Run {
        v1::Run {
            started_unix_ms: run.started.0,
            ranks: run.ranks,
            hits: run.hits(),
            compiles: run.compiles(),
            slowest: Some(v1::Process { timeline: Vec::new(), ..(&run.slowest).into() }),
            programs: Vec::new(),
            traces: run.traces.iter().map(Into::into).collect(),
        }
    }

    /// A trace that failed its audit, or whose code version an earlier audit has revoked.
    pub fn revocation(&self) -> Option<&v1::Trace> {
        let first = self.traces.first();
        first.filter(|trace| Fate::named(&trace.fate).is_ok_and(|fate| fate <= Fate::Revoked))
    }

    /// The slowest rank's.
    pub fn time(&self) -> Phases {
        self.slowest.as_ref().and_then(|process| process.seconds).unwrap_or_default().into()
    }

    pub fn saved_seconds(&self) -> f64 {
        self.slowest.as_ref().map_or(0.0, |process| process.saved_seconds)
    }

    pub fn timeline(&self) -> &[v1::Stretch] {
        self.slowest.as_ref().map_or(&[], |process| &process.timeline)
    }
}

impl v1::Stretch {
    pub fn time(&self) -> Phases {
        self.seconds.unwrap_or_default().into()
    }

    /// `jit_step`, or `jit_step and 3 more`.
    pub fn title(&self) -> String {
        match self.programs {
            0 | 1 => self.function.clone(),
            count => format!("{} and {} more", self.function, count - 1),
        }
    }
}

impl v1::JobSummary {
    pub fn new(name: InTeam<&str>, job: &Job, since: Time) -> v1::JobSummary {
        let jobs::Totals { runs, hits, compiles, saved } = job.totals(since);
        let mut latest = v1::Run::brief(job.latest());
        latest.traces.truncate(1);
        let (saved_seconds, latest) = (saved.as_secs_f64(), Some(latest));
        let (team, name) = (name.team.to_string(), name.name.into());
        v1::JobSummary { name, team, runs, hits, compiles, saved_seconds, latest }
    }
}

impl v1::Job {
    pub fn new(name: InTeam<&str>, job: &Job) -> v1::Job {
        let used = |it: &jobs::Use| v1::Use { key: it.key.prefix().into(), compiled: it.compiled };
        let in_full = |run: &Run| v1::Run {
            slowest: Some((&run.slowest).into()),
            programs: run.programs.iter().map(used).collect(),
            ..v1::Run::brief(run)
        };
        v1::Job {
            summary: Some(v1::JobSummary::new(name, job, Time(0))),
            runs: job.runs().map(|run| in_full(run)).collect(),
            advice: jobs::advice(job),
            keys: job.keys().map(|key| key.prefix().into()).collect(),
        }
    }
}
