//! The list of jobs, and one job with its runs drawn as timelines.

use std::time::Duration;

use maud::{Markup, html};
use tpucache_core::jobs::{Phase, Phases};
use tpucache_core::text::printable;
use tpucache_proto::v1::{EntryInfo, Job, JobSummary, Miss, Run, Stretch, Trace};

use super::parts::{List, Page, card, figure, name, prose, text};
use super::words::{ago, count, duration, number};

/// A job that has not run since is no longer warned of.
const WARN_FOR: Duration = Duration::from_secs(7 * 24 * 3600);
const MOST_WARNINGS: usize = 5;

impl Page {
    pub(super) fn revocations(&self, jobs: &[JobSummary]) -> Markup {
        let revoked = jobs.iter().filter_map(|job| {
            let run = job.latest.as_ref().filter(|it| self.since(it.started_unix_ms) < WARN_FOR)?;
            Some((job, run.revocation()?))
        });
        let revoked = Vec::from_iter(revoked);
        html! {
            @for (job, trace) in revoked.iter().take(MOST_WARNINGS) {
                p.alarm role="alert" {
                    strong { "An audit found a stale program, and revoked a code version of " (self.job_link(&job.team, &job.name)) "." }
                    " " (text(&trace.function)) ": " (prose(&trace.reason))
                }
            }
            @if revoked.len() > MOST_WARNINGS {
                p.alarm role="alert" { "And of " (count((revoked.len() - MOST_WARNINGS) as u64, "more job", "more jobs")) "." }
            }
        }
    }

    pub(super) fn jobs(&self, jobs: &[JobSummary]) -> Markup {
        // A job that has restarted comes first, since a sweep may give each trial a name.
        let mut jobs = Vec::from_iter(jobs);
        jobs.sort_by_key(|job| job.runs < 2);
        let cells = |job: &&JobSummary| {
            let latest = job.latest.clone().unwrap_or_default();
            html! {
                td { (self.job_link(&job.team, &job.name)) small { (outcomes(&latest)) ", " (ago(self.since(latest.started_unix_ms))) } }
                td.wide { (breakdown(latest.time())) }
                td.number { (duration(latest.time().total())) }
                td.number.wide { (number(job.runs)) }
                td.number { (seconds(job.saved_seconds)) }
            }
        };
        let list = List {
            id: "jobs",
            title: "Jobs",
            aside: legend(None),
            headings: &[
                ("", "Job"),
                ("third wide", "Its last start"),
                ("number", "Took"),
                ("number wide", "Runs"),
                ("number", "Saved"),
            ],
            if_none: "No JAX job has run yet.",
            cut: None,
        };
        self.list(list, &jobs, cells)
    }

    pub(super) fn job(&self, job: &Job, entries: &[EntryInfo], misses: &[Miss]) -> Markup {
        let summary = job.summary.clone().unwrap_or_default();
        let latest = job.runs.first().cloned().unwrap_or_default();
        let advice = html! { div.prose { (name(&summary.name)) @for it in &job.advice { p { (prose(it)) } } } };
        let used = List {
            id: "used",
            title: "Entries of its latest runs",
            if_none: "The cache has none of them.",
            ..List::default()
        };
        let if_none =
            if latest.compiles == 0 { "Every program hit." } else { "None is remembered." };
        let missed =
            List { id: "misses", title: "Misses of its latest run", if_none, ..List::default() };
        html! {
            (self.revocations(job.summary.as_slice()))
            (card("job", "Job", html! {}, advice))
            dl.figures {
                (figure("took", "Its last start took", duration(latest.time().total()), &outcomes(&latest)))
                (figure("saved", "Time saved", seconds(summary.saved_seconds), &format!("over {}", count(summary.runs, "run", "runs"))))
            }
            (self.runs(job, latest.time(), summary.runs))
            @if !latest.traces.is_empty() { (self.traces(&latest.traces)) }
            (self.misses(missed, misses))
            (self.entries(used, entries, |entry| entry.size))
        }
    }

    fn traces(&self, traces: &[Trace]) -> Markup {
        let cells = |trace: &Trace| {
            html! {
                td { (name(&trace.function)) small { (prose(&trace.reason)) } }
                td { (trace.fate) }
                td.number.wide { (number(trace.calls.into())) }
                td.number { (seconds(trace.seconds)) }
            }
        };
        let list = List {
            id: "traces",
            title: "Traces of its latest run",
            headings: &[
                ("", "Function"),
                ("", "Was"),
                ("number wide", "Calls"),
                ("number", "Tracing"),
            ],
            ..List::default()
        };
        self.list(list, traces, cells)
    }

    /// All are drawn to one scale, from the import of JAX to the last program of the longest.
    fn runs(&self, job: &Job, latest: Phases, all: u64) -> Markup {
        let ends = job.runs.iter().filter_map(|run| Some(run.timeline().last()?.ended_ms));
        let longest = ends.max().unwrap_or_default().max(1);
        let cells = |run: &Run| {
            let slowest = run.slowest.clone().unwrap_or_default();
            html! {
                td {
                    (ago(self.since(run.started_unix_ms))) ": " (outcomes(run))
                    small { "rank " (slowest.rank) " of " (run.ranks) ", on " (text(&slowest.node)) }
                }
                td {
                    svg.timeline viewBox={ "0 0 " (longest) " 1" } preserveAspectRatio="none" role="img" aria-label=(in_words(run.time())) {
                        @for stretch in run.timeline() { (draw(stretch)) }
                    }
                }
                td.number { (duration(run.time().total())) }
            }
        };
        let scale = format!("The slowest rank, over {}", duration(Duration::from_millis(longest)));
        let list = List {
            id: "runs",
            title: "Runs",
            aside: legend(Some(latest)),
            headings: &[("third", "Started"), ("", &scale), ("number", "Took")],
            if_none: "",
            cut: (all > job.runs.len() as u64)
                .then(|| format!("Only the last {} are kept.", job.runs.len())),
        };
        self.list(list, &job.runs, cells)
    }
}

fn draw(stretch: &Stretch) -> Markup {
    let time = stretch.time();
    let start = stretch.ended_ms as f64 - 1000.0 * time.total().as_secs_f64();
    html! { g { title { (printable(&stretch.title())) ": " (in_words(time)) } (bars(time, start.max(0.0))) } }
}

fn breakdown(time: Phases) -> Markup {
    let width = (1000.0 * time.total().as_secs_f64()).max(1.0);
    html! {
        svg.timeline viewBox={ "0 0 " (format!("{width:.1}")) " 1" } preserveAspectRatio="none" role="img" {
            title { (in_words(time)) } (bars(time, 0.0))
        }
    }
}

/// One bar after another, in milliseconds from `start`.
fn bars(time: Phases, start: f64) -> Markup {
    let spent = Phase::ALL.into_iter().filter(|&phase| !time.of(phase).is_zero());
    let placed = spent.scan(start, |end, phase| {
        let width = 1000.0 * time.of(phase).as_secs_f64();
        Some((phase, std::mem::replace(end, *end + width), width))
    });
    html! {
        @for (phase, x, width) in placed {
            rect class=(phase.name()) x=(format!("{x:.1}")) width=(format!("{width:.1}")) height="1" {}
        }
    }
}

fn legend(time: Option<Phases>) -> Markup {
    html! {
        @for phase in Phase::ALL {
            span.key.(phase.name()) { (phase.name()) @if let Some(time) = time { " " (duration(time.of(phase))) } } " "
        }
    }
}

fn in_words(time: Phases) -> String {
    let spent = Phase::ALL.into_iter().filter(|&phase| !time.of(phase).is_zero());
    Vec::from_iter(spent.map(|it| format!("{} {}", it.name(), duration(time.of(it))))).join(", ")
}

fn outcomes(run: &Run) -> String {
    format!("{}, {}", count(run.hits, "hit", "hits"), count(run.compiles, "compile", "compiles"))
}

fn seconds(seconds: f64) -> String {
    duration(Duration::from_secs_f64(seconds))
}
