//! `tpucache pin` and `unpin`.

use std::collections::BTreeSet;

use anyhow::Result;
use clap::{ArgGroup, Args};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;
use tpucache_client::{Client, Error, Locator};
use tpucache_core::Key;

use crate::output::{Form, count, line};

pub const KEYS_AT_ONCE: usize = 16;

#[derive(Args)]
#[command(group = ArgGroup::new("which").args(["key", "job"]).required(true))]
#[command(after_help = "Examples:
  tpucache pin gpt/step
  tpucache pin --job nightly
  tpucache unpin gpt/step")]
pub struct Pin {
    /// As `tpucache ls` shows it
    key: Option<String>,
    /// The entries that this job's latest runs used
    #[arg(long, value_name = "NAME")]
    job: Option<String>,
    #[command(flatten)]
    form: Form,
}

impl Pin {
    pub async fn run(self, client: &Client, pinned: bool) -> Result<()> {
        let done = if pinned { "pinned" } else { "unpinned" };
        let set =
            async |key| if pinned { client.pin(&key).await } else { client.unpin(&key).await };
        if let Some(key) = self.key {
            require(set(key.as_str().into()).await?, &key)?;
            return self.form.print(|| json!({ done: 1 }), || Ok(()));
        }
        let job = client.jobs().describe(&self.job.unwrap_or_default()).await?;
        let mut keys = BTreeSet::from_iter(job.keys);
        if !pinned {
            // The job may have changed since it was pinned.
            keys.extend(job.runs.into_iter().flat_map(|run| run.programs).map(|it| it.key));
        }
        let found = for_each(keys, set).await?;
        let text = || line(format!("{done} {}", count(found, "entry", "entries")));
        self.form.print(|| json!({ done: found }), text)
    }
}

/// Returns how many of the keys had an entry.
pub async fn for_each(
    keys: impl IntoIterator<Item = impl Into<tpucache_client::Key>>,
    act: impl AsyncFn(tpucache_client::Key) -> tpucache_client::Result<bool>,
) -> Result<u64> {
    let outcomes = stream::iter(keys).map(|key| act(key.into())).buffer_unordered(KEYS_AT_ONCE);
    Ok(outcomes.try_fold(0, async |sum, found| Ok(sum + u64::from(found))).await?)
}

pub fn require(found: bool, key: &str) -> Result<()> {
    if found { Ok(()) } else { Err(missing(key).into()) }
}

pub fn missing(key: &str) -> Error {
    Key::plain(key).map_or_else(|invalid| invalid, |key| Locator::Key(key).not_found())
}
