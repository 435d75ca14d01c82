//! `tpucache prefetch`.

use anyhow::{Result, bail};
use clap::{ArgGroup, Args};
use serde_json::{Value, json};
use tpucache_client::v1::PrefetchProgress;
use tpucache_client::{Client, Destination, Key};

use crate::entries::missing;
use crate::output::{Form, count, line, note, size};
use crate::progress;

#[derive(Args)]
#[command(group = ArgGroup::new("what").args(["keys", "job"]).required(true).multiple(true))]
#[command(after_help = "Examples:
  tpucache prefetch --job nightly
  tpucache prefetch --job nightly --domain slice-a
  tpucache prefetch gpt/step gpt/eval --everywhere")]
pub struct Prefetch {
    /// As `tpucache ls` shows them
    keys: Vec<String>,
    /// The entries that this job's latest runs used
    #[arg(long, value_name = "NAME")]
    job: Option<String>,
    /// To every node of this failure domain, and not to this node
    #[arg(long, value_name = "NAME", conflicts_with = "everywhere")]
    domain: Option<String>,
    /// To every node that is up
    #[arg(long)]
    everywhere: bool,
    #[command(flatten)]
    form: Form,
}

impl Prefetch {
    pub async fn run(self, client: &Client) -> Result<()> {
        let to = match self.domain {
            Some(name) => Destination::FailureDomain(name),
            None if self.everywhere => Destination::Everywhere,
            None => Destination::ThisNode,
        };
        let (keys, bar) =
            (Vec::from_iter(self.keys.iter().map(Key::from)), progress::bar("fetching", 0));
        let show = |progress: &PrefetchProgress| {
            bar.set_length(progress.bytes);
            bar.set_position(progress.done_bytes);
        };
        let outcome = client.jobs().prefetch(&keys, self.job.as_deref(), &to, show).await?;
        drop(bar);
        let PrefetchProgress { entries, nodes, bytes, missing_keys, failures, .. } = &outcome;
        let text = || {
            let (entries, each) =
                (count(*entries, "entry", "entries"), size(bytes / nodes.max(&1)));
            line(format!(
                "{entries} ({each}) on {}",
                count(nodes - failures.len() as u64, "node", "nodes")
            ))
        };
        self.form.print(|| as_json(&outcome), text)?;
        failures.iter().for_each(|it| note(format!("{} lacks some: {}", it.node, it.problem)));
        if let Some(key) = self.keys.iter().find(|key| missing_keys.contains(key)) {
            return Err(missing(key).into());
        } else if !missing_keys.is_empty() {
            let gone = count(missing_keys.len() as u64, "entry", "entries");
            note(format!("the job also used {gone} that the cache no longer has"));
        }
        if !failures.is_empty() {
            bail!("{} of {nodes} nodes did not get everything", failures.len());
        }
        Ok(())
    }
}

fn as_json(outcome: &PrefetchProgress) -> Value {
    let failures =
        outcome.failures.iter().map(|it| json!({ "node": it.node, "problem": it.problem }));
    json!({
        "entries": outcome.entries,
        "nodes": outcome.nodes,
        "bytes": outcome.bytes,
        "missing_keys": outcome.missing_keys,
        "failures": failures.collect::<Value>(),
    })
}
