//! Runs the copies of an import, an export or a bundle, a few at a time, and keeps count of how they end.

use std::io;

use anyhow::Result;
use futures::{StreamExt, stream};
use serde_json::{Value, json};
use tpucache_client::Error;

use crate::output::{count, line, note, size};
use crate::progress;

/// Few copies run at once, since each keeps its program in temporary files.
const AT_ONCE: usize = 4;

/// One program to copy.
pub struct Task<F> {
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

impl Outcome {
    /// A put that the cache refuses concerns only its own program.
    pub fn unless_refused(outcome: Result<Outcome>) -> Result<Outcome> {
        outcome.or_else(|error| match error.downcast_ref() {
            Some(
                Error::InvalidArgument(why)
                | Error::ResourceExhausted(why)
                | Error::FailedPrecondition(why),
            ) => Ok(Outcome::Skipped(why.clone())),
            _ => Err(error),
        })
    }
}

#[derive(Default)]
pub struct Batch {
    /// With their sizes.
    pub copied: Vec<(String, u64)>,
    already_there: u64,
    skipped: Vec<(String, String)>,
}

impl Batch {
    /// The tasks start in their order.
    pub async fn run<F>(&mut self, doing: &'static str, tasks: Vec<Task<F>>) -> Result<()>
    where
        F: Future<Output = Result<Outcome>> + Send + 'static,
    {
        let bar = progress::bar(doing, tasks.iter().map(|task| task.weight).sum());
        let start = async |task: Task<F>| (task.name, task.weight, tokio::spawn(task.work).await);
        let mut ended = stream::iter(tasks).map(start).buffered(AT_ONCE);
        while let Some((name, weight, outcome)) = ended.next().await {
            match outcome?.map_err(|error| error.context(format!("stopped {doing} at {name}")))? {
                Outcome::Copied(bytes) => self.copied.push((name, bytes)),
                Outcome::AlreadyThere => self.already_there += 1,
                Outcome::Skipped(why) => bar.suspend(|| self.skip(name, why)),
            }
            bar.inc(weight);
        }
        Ok(())
    }

    /// Counts only the copies that the cache has kept.
    pub async fn verify(&mut self, is_kept: impl AsyncFn(&str) -> Result<bool>) -> Result<()> {
        for (name, bytes) in std::mem::take(&mut self.copied) {
            match is_kept(&name).await? {
                true => self.copied.push((name, bytes)),
                false => self.skip(name, "evicted: what the cache holds is worth more".into()),
            }
        }
        Ok(())
    }

    pub fn skip(&mut self, name: String, why: String) {
        note(format!("skipped {name}: {why}"));
        self.skipped.push((name, why));
    }

    pub fn bytes(&self) -> u64 {
        self.copied.iter().map(|&(_, bytes)| bytes).sum()
    }

    /// `done` is a word such as "imported".
    pub fn as_json(&self, done: &str) -> Value {
        let skipped = self.skipped.iter().map(|(name, why)| json!({ "name": name, "reason": why }));
        json!({
            done: self.copied.len(),
            "bytes": self.bytes(),
            "already_there": self.already_there,
            "skipped": skipped.collect::<Value>(),
        })
    }

    pub fn print(&self, done: &str) -> io::Result<()> {
        let copied = count(self.copied.len() as u64, "program", "programs");
        let bytes = size(self.bytes());
        let (already_there, skipped) = (self.already_there, self.skipped.len());
        line(format!("{done} {copied} ({bytes}); {already_there} already there, {skipped} skipped"))
    }
}
