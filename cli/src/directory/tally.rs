//! Runs the copies of an import or an export, a few at a time, and keeps count of how they end.

use std::io;

use anyhow::Result;
use futures::{StreamExt, stream};
use serde_json::{Value, json};

use crate::output::{count, line, note, size};
use crate::progress;

/// Each has one program in temporary files.
const AT_ONCE: usize = 4;

/// One program to copy.
pub struct Job<F> {
    pub name: String,
    /// Its share of the progress bar.
    pub weight: u64,
    /// An error ends the whole run.
    pub work: F,
}

pub enum Outcome {
    /// With the size of the executable.
    Copied(u64),
    AlreadyThere,
    Skipped(String),
}

#[derive(Default)]
pub struct Tally {
    copied: u64,
    pub bytes: u64,
    already_there: u64,
    skipped: Vec<(String, String)>,
}

impl Tally {
    /// The jobs start in their order.
    pub async fn run<F>(&mut self, doing: &'static str, jobs: Vec<Job<F>>) -> Result<()>
    where
        F: Future<Output = Result<Outcome>> + Send + 'static,
    {
        let bar = progress::bar(doing, jobs.iter().map(|job| job.weight).sum());
        let start = async |job: Job<F>| (job.name, job.weight, tokio::spawn(job.work).await);
        let mut ended = stream::iter(jobs).map(start).buffered(AT_ONCE);
        while let Some((name, weight, outcome)) = ended.next().await {
            match outcome?.map_err(|error| error.context(format!("stopped {doing} at {name}")))? {
                Outcome::Copied(bytes) => {
                    self.copied += 1;
                    self.bytes += bytes;
                }
                Outcome::AlreadyThere => self.already_there += 1,
                Outcome::Skipped(why) => bar.suspend(|| self.skip(name, why)),
            }
            bar.inc(weight);
        }
        Ok(())
    }

    pub fn skip(&mut self, name: String, why: String) {
        note(format!("skipped {name}: {why}"));
        self.skipped.push((name, why));
    }

    /// `done` is the word for what was copied.
    pub fn as_json(&self, done: &str) -> Value {
        let skipped = self.skipped.iter().map(|(name, why)| json!({ "name": name, "reason": why }));
        json!({
            done: self.copied,
            "bytes": self.bytes,
            "already_there": self.already_there,
            "skipped": skipped.collect::<Value>(),
        })
    }

    pub fn print(&self, done: &str) -> io::Result<()> {
        let (copied, bytes) = (count(self.copied, "program", "programs"), size(self.bytes));
        let (already_there, skipped) = (self.already_there, self.skipped.len());
        line(format!("{done} {copied} ({bytes}); {already_there} already there, {skipped} skipped"))
    }
}
