//! `tpucache why`: prints the explanations that the nodes keep of their misses.

use std::collections::BTreeMap;
use std::io;

use anyhow::Result;
use clap::{ArgGroup, Args};
use serde_json::{Value, json};
use tpucache_client::v1::{InactiveWorker, Miss, Reason, WhyResponse};
use tpucache_client::{Client, Error, Key};
use tpucache_core::text::unescaped;
use tpucache_core::why::About;

use crate::jobs::{outcomes, print_traces, run_as_json};
use crate::output::{self, Form, age, line, note};

#[derive(Args)]
#[command(group = ArgGroup::new("about").args(["key", "job", "recent"]).required(true))]
#[command(after_help = "Examples:
  tpucache why train_step --diff
  tpucache why --job nightly
  tpucache why --recent --json")]
pub struct Why {
    /// A key, or the name of a JAX function for all of its keys
    key: Option<String>,
    /// The misses of this job's latest run
    #[arg(long, value_name = "NAME")]
    job: Option<String>,
    /// The latest misses of all jobs
    #[arg(long)]
    recent: bool,
    /// Also print the lines in which the key's program differs from the nearest
    #[arg(long, conflicts_with_all = ["job", "recent"])]
    diff: bool,
    #[command(flatten)]
    form: Form,
}

impl Why {
    pub async fn run(self, client: &Client) -> Result<()> {
        let (answer, subject) = match (&self.key, &self.job) {
            (Some(key), _) => (self.of_key(key, client).await?, format!("key {key:?}")),
            (_, Some(job)) => (client.why_job(job).await?, format!("job {job:?}")),
            _ => (recent(client).await?, "any job".into()),
        };
        if answer.partial {
            note("no leader is in reach, so this is only what the node itself has seen");
        }
        let about = if self.recent { About::Lately } else { About::Job(String::new()) };
        let [trivial, real] =
            [true, false].map(|it| answer.misses.iter().filter(|miss| miss.trivial == it).count());
        if let [most, most_trivial] = about.most_listed()
            && (real >= most || trivial >= most_trivial)
        {
            note(format!(
                "only the latest {most} misses are listed, and {most_trivial} of small programs"
            ));
        }
        self.form.print(|| as_json(&answer), || print(&answer, &subject))?;
        match answer.known {
            true => Ok(()),
            false => Err(Error::NotFound(format!("the cache knows nothing of {subject}")).into()),
        }
    }

    /// The text may be a key itself, or a key as `ls` and the status page show it.
    async fn of_key(&self, text: &str, client: &Client) -> Result<WhyResponse> {
        let ask = async |key: Key| match self.diff {
            true => client.why_with_diff(&key).await,
            false => client.why_key(&key).await,
        };
        let literal = ask(text.into()).await;
        if literal.as_ref().is_ok_and(|answer| answer.known) {
            return Ok(literal?);
        }
        for shown in [text.trim().into(), unescaped(text)] {
            if let Ok(key) = tpucache_core::Key::from_printed(&shown)
                && (key.prefix(), key.is_plain()) != (text, true)
                && let answer @ WhyResponse { known: true, .. } = ask(Key::of(&key)).await?
            {
                return Ok(answer);
            }
        }
        Ok(literal?)
    }
}

async fn recent(client: &Client) -> Result<WhyResponse> {
    let activity = client.activity().await?;
    Ok(WhyResponse {
        misses: activity.misses,
        inactive_workers: activity.inactive_workers,
        known: true,
        partial: activity.partial,
        ..WhyResponse::default()
    })
}

fn print(answer: &WhyResponse, subject: &str) -> io::Result<()> {
    if !answer.known {
        return Ok(());
    }
    let (trivial, real): (Vec<_>, Vec<_>) = answer.misses.iter().partition(|miss| miss.trivial);
    if let Some(run) = &answer.latest_run {
        let opening =
            format!("The latest run of {subject} started {} ago", age(run.started_unix_ms));
        line(match run.compiles {
            0 => format!("{opening}, and every program hit: {}.", outcomes(run)),
            _ => format!("{opening}: {}.", outcomes(run)),
        })?;
        line("")?;
        print_traces(run)?;
    }
    if answer.misses.is_empty() && answer.latest_run.as_ref().is_none_or(|run| run.compiles > 0) {
        line(format!("No miss of {subject} is remembered."))?;
    }
    real.into_iter().try_for_each(print_miss)?;
    if !trivial.is_empty() {
        print_trivial(trivial)?;
    }
    answer.inactive_workers.iter().try_for_each(|worker| line(describe_inactive(worker)))?;
    answer.state.iter().try_for_each(|reason| line(format!("Now: {}", reason.text)))?;
    if !answer.diff.is_empty() {
        line("")?;
    }
    answer.diff.iter().try_for_each(line)
}

fn print_miss(miss: &Miss) -> io::Result<()> {
    let Miss { key, job, node, nearest_key, nearest_job, .. } = miss;
    let job = if job.is_empty() { String::new() } else { format!(", in job {job}") };
    let cost = miss.compile_seconds.map(|seconds| format!(", and took {seconds:.1} s to compile"));
    line(key)?;
    line(format!(
        "  missed {} ago on {node}{job}{}",
        age(miss.at_unix_ms),
        cost.unwrap_or_default()
    ))?;
    miss.reasons.iter().try_for_each(|reason| line(format!("  - {}", reason.text)))?;
    if !nearest_key.is_empty() {
        let of = Some(nearest_job)
            .filter(|it| !it.is_empty())
            .map(|job| format!(", of another job: {job}"));
        line(format!("  compared with {nearest_key}{}", of.unwrap_or_default()))?;
    }
    line("")
}

/// A job has hundreds of these, so each function gets one row, with its latest reason.
fn print_trivial(newest_first: Vec<&Miss>) -> io::Result<()> {
    let mut by_function = BTreeMap::<_, Vec<_>>::new();
    for miss in newest_first {
        let name = if miss.function.is_empty() { &miss.key } else { &miss.function };
        by_function.entry(name).or_default().push(miss);
    }
    let rows = by_function.into_iter().map(|(name, misses)| {
        let latest = misses[0];
        [name.clone(), misses.len().to_string(), age(latest.at_unix_ms), latest.explanation.clone()]
    });
    output::table(["SMALL PROGRAM", "MISSES", "AGE", "WHY"], rows)?;
    line("")
}

pub fn describe_inactive(inactive: &InactiveWorker) -> String {
    let InactiveWorker { worker, node, problem, limited, at_unix_ms, .. } = inactive;
    let state = if *limited { "had limited use of" } else { "could not use" };
    format!("{worker} on {node} {state} the cache {} ago: {problem}", age(*at_unix_ms))
}

fn as_json(answer: &WhyResponse) -> Value {
    let given = |text: &str| (!text.is_empty()).then(|| text.to_owned());
    let reasons = |reasons: &[Reason]| -> Value {
        let object = |Reason { kind, text, subject, was, now }: &Reason| {
            let subject = given(subject);
            json!({ "kind": kind, "text": text, "subject": subject, "was": was, "now": now })
        };
        reasons.iter().map(object).collect()
    };
    let misses = answer.misses.iter().map(|miss| {
        json!({
            "key": miss.key,
            "function": given(&miss.function),
            "job": given(&miss.job),
            "node": miss.node,
            "at_unix_ms": miss.at_unix_ms,
            "explanation": miss.explanation,
            "reasons": reasons(&miss.reasons),
            "nearest_key": given(&miss.nearest_key),
            "nearest_job": given(&miss.nearest_job),
            "compile_seconds": miss.compile_seconds,
            "trivial": miss.trivial,
        })
    });
    let inactive = answer.inactive_workers.iter().map(|inactive| {
        json!({
            "worker": inactive.worker,
            "job": given(&inactive.job),
            "node": inactive.node,
            "problem": inactive.problem,
            "limited": inactive.limited,
            "at_unix_ms": inactive.at_unix_ms,
        })
    });
    json!({
        "misses": misses.collect::<Value>(),
        "state": reasons(&answer.state),
        "inactive_workers": inactive.collect::<Value>(),
        "latest_run": answer.latest_run.as_ref().map(run_as_json),
        "diff": answer.diff,
        "partial": answer.partial,
    })
}
