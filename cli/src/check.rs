//! `tpucache check`: whether a job would start warm.

use std::collections::HashSet;

use anyhow::Result;
use clap::Args;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use tpucache_client::{Client, Error};

use crate::entries::KEYS_AT_ONCE;
use crate::output::{Form, count, line};

#[derive(Args)]
#[command(after_help = "\
It exits 0 if a node or the object store has every one, and otherwise 1, naming the others.

Examples:
  tpucache check --job train.py
  tpucache check --job nightly --json")]
pub struct Check {
    /// As `tpucache jobs` shows it
    #[arg(long, value_name = "NAME")]
    job: String,
    #[command(flatten)]
    form: Form,
}

impl Check {
    pub async fn run(self, client: &Client) -> Result<()> {
        let programs = self.programs(client).await?;
        let checks = stream::iter(&programs).map(|(key, told)| why_missing(key, told, client));
        let missing: Vec<_> = checks.buffered(KEYS_AT_ONCE).try_collect().await?;
        let missing = Vec::from_iter(missing.into_iter().flatten());
        let all = count(programs.len() as u64, "entry", "entries");
        let json = || {
            let missing = missing.iter().map(|(key, why)| json!({ "key": key, "reason": why }));
            json!({ "job": self.job, "entries": programs.len(), "missing": missing.collect::<Value>() })
        };
        self.form.print(json, || match missing.is_empty() {
            true => line(format!("all programs of the latest run can be had: {all}")),
            false => missing.iter().try_for_each(|(key, why)| line(format!("{key}: {why}"))),
        })?;
        match missing.len() {
            0 => Ok(()),
            lacking => {
                let why =
                    format!("job {:?} would not start warm: it lacks {lacking} of {all}", self.job);
                Err(Error::NotFound(why).into())
            }
        }
    }

    /// The entries that the latest run used, and the programs that it did not store, with why.
    async fn programs(&self, client: &Client) -> Result<Vec<(String, Option<String>)>> {
        let runs = client.jobs().describe(&self.job).await?.runs;
        let used = runs.into_iter().take(1).flat_map(|run| run.programs).map(|it| (it.key, None));
        let misses = client.why_job(&self.job).await?.misses.into_iter().filter(|it| !it.packed);
        let mut seen = HashSet::new();
        let all = used.chain(misses.map(|miss| (miss.key, Some(miss.explanation))));
        Ok(all.filter(|(key, _)| seen.insert(key.clone())).collect())
    }
}

async fn why_missing<'a>(
    key: &'a str,
    told: &Option<String>,
    client: &Client,
) -> Result<Option<(&'a str, String)>> {
    if client.describe(&key.into()).await?.is_some() {
        return Ok(None);
    }
    let state = client.why_key(&key.into()).await?.state.into_iter().next();
    let state = state.filter(|it| it.kind != "stored").map(|reason| reason.text);
    Ok(Some((key, told.clone().or(state).unwrap_or("no node in reach holds it".into()))))
}
