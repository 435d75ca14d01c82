//! What a user can do about the time that a job's latest start took.

use std::cmp::Reverse;
use std::time::Duration;

use super::job::Job;
use super::phases::Phase;
use super::traces::{Fate, Traces};

/// A phase is worth a word if it took this part of the time.
const NOTABLE_PART: u32 = 5;

/// A sentence or two for each cost that matters, the largest first.
pub fn advice(job: &Job) -> Vec<String> {
    let (run, is_first) = (job.latest(), job.runs().nth(1).is_none());
    let time = run.slowest.time;
    let compiling = match (run.compiles(), is_first) {
        (_, true) => "This was the job's first run. The next one loads what this one has stored.",
        (0, _) => {
            "JAX compiled programs that the cache leaves to it. `tpucache why --job` says why."
        }
        _ => "`tpucache why --job` says what has changed in each program that was compiled.",
    };
    let tracing = match run.traces.iter().next() {
        None => {
            "JAX does that in every run, to learn each program's key. With \
             `TPUCACHE_CODE_VERSION`, unchanged code can skip it."
        }
        Some(_) => "`tpucache why --job` says what keeps each function from skipping that.",
    };
    let mut costs = [
        ("Tracing and lowering", time.of(Phase::Tracing) + time.of(Phase::Lowering), tracing),
        (
            "Fetching",
            time.of(Phase::Fetching),
            "That includes hashing each program for its key. If the hosts were new, `tpucache \
             prefetch --job` with `--everywhere` brings them the programs before the start.",
        ),
        (
            "Loading",
            time.of(Phase::Loading),
            "That is XLA's own work, and grows with the programs.",
        ),
        (
            "Waiting",
            time.of(Phase::Waiting),
            "Another process was compiling. With `tpucache.jax.compile_all`, processes share out \
             a list of programs instead.",
        ),
        ("Compiling", time.of(Phase::Compiling), compiling),
    ];
    costs.sort_by_key(|&(_, spent, _)| Reverse(spent));
    let is_notable = |spent: Duration| !spent.is_zero() && spent * NOTABLE_PART >= time.total();
    let sentence = |(what, spent, remedy): (&str, Duration, &str)| {
        let percent = 100.0 * spent.div_duration_f64(time.total());
        format!("{what} took {percent:.0}% of the time. {remedy}")
    };
    let all_hit = (run.compiles() == 0).then(|| "Every program came from the cache.".into());
    of_traces(&run.traces)
        .chain(all_hit)
        .chain(costs.into_iter().filter(|it| is_notable(it.1)).map(sentence))
        .collect()
}

fn of_traces(traces: &Traces) -> impl Iterator<Item = String> {
    let said = |fate, sentence: fn(f64) -> String| {
        let times = traces.of(fate).map(|trace| trace.time.as_secs_f64());
        times.reduce(|sum, time| sum + time).map(sentence)
    };
    let sentences = [
        said(Fate::Stale, |_| {
            "An audit found a stale program, and revoked the code version. Earlier runs that \
             skipped tracing may have run the wrong program."
                .into()
        }),
        said(Fate::Audited, |time| {
            format!("Skipping the traces that passed their audit would have saved {time:.2} s.")
        }),
        said(Fate::Skipped, |time| format!("Skipping traces saved {time:.2} s.")),
    ];
    sentences.into_iter().flatten()
}
