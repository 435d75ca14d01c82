//! `tpucache ls` and `show`.

use anyhow::Result;
use clap::Args;
use serde_json::json;
use tpucache_client::{Client, Error};

use crate::entries::missing;
use crate::listed::{Listed, print_table};
use crate::output::Form;
use crate::selection::Selection;

#[derive(Args)]
#[command(after_help = "Examples:
  tpucache ls
  tpucache ls --job nightly
  tpucache ls --unused-for 14d --jax 0.10
  tpucache ls jit_train_step --json")]
pub struct List {
    /// Only the entries whose key starts with this
    #[arg(default_value = "", hide_default_value = true)]
    prefix: String,
    #[command(flatten)]
    selection: Selection,
    /// Also show each entry's uid
    #[arg(long, short)]
    verbose: bool,
    #[command(flatten)]
    form: Form,
}

impl List {
    pub async fn run(self, client: &Client) -> Result<()> {
        let entries = self.selection.visible(&self.prefix, client).await?;
        let json = || entries.iter().map(Listed::as_json).collect();
        self.form.print(json, || print_table(&entries, self.verbose))
    }
}

#[derive(Args)]
#[command(after_help = "Examples:
  tpucache show gpt/step
  tpucache show gpt/step --json")]
pub struct Show {
    /// As `tpucache ls` shows it
    key: String,
    #[command(flatten)]
    form: Form,
}

impl Show {
    pub async fn run(self, client: &Client) -> Result<()> {
        let (entry, client) = self.find(client).await?;
        let users = match client.jobs().using(&entry.client_key()).await {
            // An older node knows of no jobs.
            Err(Error::FailedPrecondition(_)) => Vec::new(),
            users => Vec::from_iter(users?.into_iter().map(|job| job.name)),
        };
        let json = || {
            let mut json = entry.as_json();
            json["used_by"] = json!(users);
            json
        };
        self.form.print(json, || entry.print(&users))
    }

    /// The entry and its team's client. An admin need not name the team, if only one has the key.
    async fn find(&self, client: &Client) -> Result<(Listed, Client)> {
        if let Some(entry) = Listed::find(&self.key, client).await? {
            return Ok((entry, client.clone()));
        }
        let visible = client.list_all_teams(&self.key).await?.into_iter().flat_map(Listed::new);
        let named = Vec::from_iter(visible.filter(|entry| entry.shown_key() == self.key));
        let [entry] = named.try_into().map_err(|_| missing(&self.key))?;
        let client = client.for_team(&entry.info.team);
        Ok((entry, client))
    }
}
