//! `tpucache rm`.

use std::io::{self, IsTerminal};

use anyhow::Result;
use clap::{ArgGroup, Args};
use serde_json::json;
use tpucache_client::Client;

use crate::entries::{for_each, missing, require};
use crate::listed::{Listed, print_table};
use crate::output::{Form, confirm, count, line, size};
use crate::selection::Selection;

#[derive(Args)]
#[command(group = ArgGroup::new("which").args(["key", "prefix", "job", "unused_for", "jax"]).required(true).multiple(true))]
#[command(after_help = "\
On a terminal it asks before it removes many entries, which leave the object store too. Other jobs
may use a job's entries. A job still finds a removed program in its own JAX directory: see `block`.

Examples:
  tpucache rm gpt/step
  tpucache rm --prefix jit_train_step- --dry-run
  tpucache rm --job nightly
  tpucache rm --jax 0.10 --unused-for 14d --yes")]
pub struct Remove {
    /// As `tpucache ls` shows it
    #[arg(conflicts_with_all = ["prefix", "job", "unused_for", "jax"])]
    key: Option<String>,
    /// Only the entries whose key starts with this
    #[arg(long)]
    prefix: Option<String>,
    #[command(flatten)]
    selection: Selection,
    /// Only list what would be removed
    #[arg(long)]
    dry_run: bool,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    form: Form,
}

impl Remove {
    pub async fn run(self, client: &Client) -> Result<()> {
        if self.dry_run {
            return self.print_dry_run(&self.chosen(client).await?);
        } else if let Some(key) = &self.key {
            require(client.remove(&key.as_str().into()).await?, key)?;
            return self.form.print(|| json!({ "removed": 1 }), || Ok(()));
        }
        let asks = !self.yes && io::stdin().is_terminal() && io::stderr().is_terminal();
        // A prefix goes in one step, and with it what only the object store has.
        let is_one_step = self.selection.is_everything();
        let entries = if asks || !is_one_step { self.chosen(client).await? } else { Vec::new() };
        if asks && !entries.is_empty() {
            confirm(&mut io::stderr(), &format!("Remove {}?", summary(&entries)))?;
        }
        let removed = match is_one_step {
            true => client.remove_prefix(self.prefix.as_deref().unwrap_or_default()).await?,
            false => {
                let keys = entries.iter().map(Listed::client_key);
                for_each(keys, async |key| client.remove(&key).await).await?
            }
        };
        let text = || line(format!("removed {}", count(removed, "entry", "entries")));
        self.form.print(|| json!({ "removed": removed }), text)
    }

    async fn chosen(&self, client: &Client) -> Result<Vec<Listed>> {
        let prefix = self.key.as_ref().or(self.prefix.as_ref());
        let mut entries = self.selection.own(prefix.map_or("", String::as_str), client).await?;
        if let Some(key) = &self.key {
            entries.retain(|entry| entry.key.is_plain() && entry.key.prefix() == key);
            entries.first().ok_or_else(|| missing(key))?;
        }
        Ok(entries)
    }

    fn print_dry_run(&self, entries: &[Listed]) -> Result<()> {
        let json = || {
            json!({
                "dry_run": true,
                "removed": 0,
                "would_remove": entries.len(),
                "bytes": bytes(entries),
                "keys": Vec::from_iter(entries.iter().map(Listed::shown_key)),
            })
        };
        self.form.print(json, || {
            if !entries.is_empty() {
                print_table(entries, false)?;
            }
            line(format!("would remove {}", summary(entries)))
        })
    }
}

fn bytes(entries: &[Listed]) -> u64 {
    entries.iter().map(|entry| entry.info.size).sum()
}

fn summary(entries: &[Listed]) -> String {
    let pinned = match entries.iter().filter(|entry| entry.info.pinned).count() {
        0 => String::new(),
        pinned => format!(", {pinned} of them pinned"),
    };
    format!(
        "{} ({}{pinned})",
        count(entries.len() as u64, "entry", "entries"),
        size(bytes(entries))
    )
}
