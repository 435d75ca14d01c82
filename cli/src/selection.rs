//! The flags by which `ls`, `rm`, `export` and `bundle` choose entries.

use std::collections::HashMap;
use std::time::SystemTime;

use anyhow::Result;
use clap::Args;
use futures::{StreamExt, TryStreamExt, stream};
use tpucache_client::{Client, Error, v1};
use tpucache_core::Time;

use crate::entries::KEYS_AT_ONCE;
use crate::listed::Listed;
use crate::span::Span;

const JAX_VERSION: &str = "jax";

#[derive(Args)]
pub struct Selection {
    /// Only the entries that this job's latest runs used
    #[arg(long, value_name = "NAME")]
    pub job: Option<String>,
    /// Only the entries that are not pinned, and have had no hit for this long, such as 14d
    #[arg(long, value_name = "TIME")]
    unused_for: Option<Span>,
    /// Only the entries that this JAX compiled. 0.11 stands for 0.11.0, 0.11.1 and so on
    #[arg(long, value_name = "VERSION")]
    jax: Option<String>,
}

impl Selection {
    pub fn is_everything(&self) -> bool {
        self.job.is_none() && self.unused_for.is_none() && self.jax.is_none()
    }

    /// The entries of the team that the client acts for. A job's come in the order of their use.
    pub async fn own(&self, prefix: &str, client: &Client) -> Result<Vec<Listed>> {
        let keys = self.keys_of_job(client).await?;
        self.narrow(client.list(prefix).await?, keys.as_deref())
    }

    /// The same, with those that a job gets from teams that its own reads.
    pub async fn readable(&self, prefix: &str, client: &Client) -> Result<Vec<Listed>> {
        let Some(keys) = self.keys_of_job(client).await? else {
            return self.own(prefix, client).await;
        };
        // A job's keys are looked up by themselves, which needs no list of a whole bucket.
        let wanted = stream::iter(keys.iter().filter(|key| key.starts_with(prefix)));
        let impatient = client.impatient();
        let found = wanted.map(async |key| impatient.describe(&key.into()).await);
        let entries = match found.buffered(KEYS_AT_ONCE).try_collect::<Vec<_>>().await {
            // Without a leader, the node's own list has to do.
            Err(Error::Unavailable(_)) => client.list(prefix).await?,
            found => found?.into_iter().flatten().collect(),
        };
        self.narrow(entries, Some(&keys))
    }

    /// The same, but for an admin who has named neither a team nor a job, those of all teams.
    pub async fn visible(&self, prefix: &str, client: &Client) -> Result<Vec<Listed>> {
        match self.job {
            Some(_) => self.readable(prefix, client).await,
            None => self.narrow(client.list_all_teams(prefix).await?, None),
        }
    }

    async fn keys_of_job(&self, client: &Client) -> Result<Option<Vec<String>>> {
        let Some(job) = &self.job else { return Ok(None) };
        Ok(Some(client.jobs().describe(job).await?.keys))
    }

    fn narrow(&self, all: Vec<v1::EntryInfo>, keys: Option<&[String]>) -> Result<Vec<Listed>> {
        let chosen = all.into_iter().filter(|entry| self.covers(entry)).map(Listed::new);
        let chosen = chosen.collect::<Result<Vec<_>>>()?;
        let Some(keys) = keys else { return Ok(chosen) };
        let plain = chosen.into_iter().filter(|entry| entry.key.is_plain());
        let mut by_key: HashMap<_, _> = plain.map(|entry| (entry.shown_key(), entry)).collect();
        Ok(keys.iter().filter_map(|key| by_key.remove(key)).collect())
    }

    fn covers(&self, entry: &v1::EntryInfo) -> bool {
        let unused_for = Time::from(SystemTime::now()).since(Time(entry.used_unix_ms));
        let is_of = |wanted: &String| {
            let rest = entry.notes.get(JAX_VERSION).and_then(|it| it.strip_prefix(wanted));
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        self.unused_for.is_none_or(|Span(span)| !entry.pinned && unused_for >= span)
            && self.jax.as_ref().is_none_or(is_of)
    }
}
