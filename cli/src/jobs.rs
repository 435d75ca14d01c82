//! `tpucache jobs` and `job`.

use std::cmp::Reverse;
use std::io;

use anyhow::Result;
use clap::Args;
use serde_json::{Value, json};
use tpucache_client::Client;
use tpucache_client::v1::{self, JobSummary, Run};
use tpucache_core::jobs::{Phase, Phases};

use crate::listed::names_teams;
use crate::output::{self, Form, age, count, line, seconds};
use crate::span::Span;

const SLOWEST_PROGRAMS: usize = 5;
const BAR_CELLS: f64 = 20.0;

#[derive(Args)]
#[command(after_help = "Examples:
  tpucache jobs
  tpucache jobs --since 7d --json")]
pub struct Jobs {
    /// Only the runs that started within this time, such as 7d
    #[arg(long, value_name = "TIME")]
    since: Option<Span>,
    #[command(flatten)]
    form: Form,
}

impl Jobs {
    pub async fn run(self, client: &Client) -> Result<()> {
        let jobs = client.jobs().list(self.since.map(|span| span.0)).await?;
        let row = |job: &JobSummary| {
            let latest = job.latest.clone().unwrap_or_default();
            [
                job.team.clone(),
                job.name.clone(),
                job.runs.to_string(),
                seconds(job.saved_seconds),
                format!("{} ago", age(latest.started_unix_ms)),
                seconds(latest.time().total().as_secs_f64()),
                outcomes(&latest),
            ]
        };
        self.form.print(
            || jobs.iter().map(summary_as_json).collect(),
            || {
                let with_teams = names_teams(jobs.iter().map(|job| &job.team));
                output::table_without(
                    if with_teams { &[] } else { &["TEAM"] },
                    ["TEAM", "JOB", "RUNS", "SAVED", "LAST RUN", "TOOK", "WITH"],
                    jobs.iter().map(row),
                )
            },
        )
    }
}

#[derive(Args)]
#[command(after_help = "Examples:
  tpucache job train.py
  tpucache job nightly --json")]
pub struct Job {
    /// As `tpucache jobs` shows it
    name: String,
    #[command(flatten)]
    form: Form,
}

impl Job {
    pub async fn run(self, client: &Client) -> Result<()> {
        let job = client.jobs().describe(&self.name).await?;
        let summary = job.summary.clone().unwrap_or_default();
        let json = || {
            let mut json = summary_as_json(&summary);
            json["runs"] = job.runs.iter().map(run_as_json).collect();
            (json["advice"], json["keys"]) = (json!(job.advice), json!(job.keys));
            json
        };
        self.form.print(json, || print(&job, &summary))
    }
}

fn print(job: &v1::Job, summary: &JobSummary) -> io::Result<()> {
    let Some(latest) = job.runs.first() else { return Ok(()) };
    let runs = count(summary.runs, "run", "runs");
    line(format!("{}: {runs}, {} saved", summary.name, seconds(summary.saved_seconds)))?;
    line("")?;
    let row = |name: &str, cell: &dyn Fn(&Run) -> String, bar: String| {
        [name.into(), cell(latest), job.runs.get(1).map_or("-".into(), cell), bar]
    };
    let total = latest.time().total();
    let phases = Phase::ALL.map(|phase| {
        let share = latest.time().of(phase).div_duration_f64(total);
        let bar = "#".repeat((share * BAR_CELLS).round() as usize);
        row(phase.name(), &|run| seconds(run.time().of(phase).as_secs_f64()), bar)
    });
    let plain = |name, cell: &dyn Fn(&Run) -> String| row(name, cell, String::new());
    let facts = [
        plain("started", &|run| format!("{} ago", age(run.started_unix_ms))),
        plain("programs", &outcomes),
        plain("slowest", &slowest),
    ];
    let sums = [
        plain("in all", &|run| seconds(run.time().total().as_secs_f64())),
        plain("saved", &|run| seconds(run.saved_seconds())),
    ];
    output::table(
        ["", "LATEST RUN", "THE ONE BEFORE", ""],
        facts.into_iter().chain(phases).chain(sums),
    )?;
    line("")?;
    let mut stretches = Vec::from_iter(latest.timeline());
    stretches.sort_by_key(|stretch| Reverse(stretch.time().total()));
    let rows = stretches.into_iter().take(SLOWEST_PROGRAMS).map(|stretch| {
        let time = stretch.time();
        let most = Phase::ALL.into_iter().max_by_key(|&phase| time.of(phase));
        [seconds(time.total().as_secs_f64()), most.map_or("", Phase::name).into(), stretch.title()]
    });
    output::table(["TOOK", "MOSTLY", "SLOWEST PROGRAMS"], rows)?;
    line("")?;
    print_traces(latest)?;
    job.advice.iter().try_for_each(|advice| line(format!("- {advice}")))
}

/// Prints nothing for a run that was not allowed to skip tracing.
pub fn print_traces(run: &Run) -> io::Result<()> {
    if run.traces.is_empty() {
        return Ok(());
    }
    let rows = run.traces.iter().map(|it| {
        let calls = it.calls.to_string();
        [it.function.clone(), calls, seconds(it.seconds), it.fate.clone(), it.reason.clone()]
    });
    output::table(["FUNCTION", "CALLS", "TRACING", "WAS", ""], rows)?;
    line("")
}

pub fn outcomes(run: &Run) -> String {
    format!("{}, {}", count(run.hits, "hit", "hits"), count(run.compiles, "compile", "compiles"))
}

fn slowest(run: &Run) -> String {
    let v1::Process { rank, node, .. } = run.slowest.clone().unwrap_or_default();
    format!("rank {rank} of {}, on {node}", run.ranks)
}

fn summary_as_json(job: &JobSummary) -> Value {
    json!({
        "name": job.name,
        "team": job.team,
        "run_count": job.runs,
        "hits": job.hits,
        "compiles": job.compiles,
        "saved_seconds": job.saved_seconds,
        "last_run_unix_ms": job.latest.as_ref().map(|run| run.started_unix_ms),
    })
}

pub fn run_as_json(run: &Run) -> Value {
    let phases = |time: Phases| -> Value {
        Phase::ALL.into_iter().map(|phase| (phase.name(), time.of(phase).as_secs_f64())).collect()
    };
    let programs = run.programs.iter().map(|it| json!({ "key": it.key, "compiled": it.compiled }));
    let timeline = run.timeline().iter().map(|stretch| {
        json!({
            "function": stretch.function,
            "programs": stretch.programs,
            "ended_ms": stretch.ended_ms,
            "seconds": phases(stretch.time()),
        })
    });
    let traces = run.traces.iter().map(|v1::Trace { function, fate, reason, calls, seconds }| {
        json!({
            "function": function,
            "fate": fate,
            "reason": reason,
            "calls": calls,
            "seconds": seconds,
        })
    });
    json!({
        "started_unix_ms": run.started_unix_ms,
        "ranks": run.ranks,
        "slowest_rank": run.slowest.as_ref().map(|process| process.rank),
        "slowest_node": run.slowest.as_ref().map(|process| &process.node),
        "hits": run.hits,
        "compiles": run.compiles,
        "saved_seconds": run.saved_seconds(),
        "seconds": phases(run.time()),
        "programs": programs.collect::<Value>(),
        "timeline": timeline.collect::<Value>(),
        "traces": traces.collect::<Value>(),
    })
}
