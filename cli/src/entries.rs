//! `tpucache rm`, `pin` and `unpin`.

use anyhow::Result;
use clap::{ArgGroup, Args};
use serde_json::json;
use tpucache_client::{Client, Error, Locator};
use tpucache_core::Key;

use crate::output::{Form, count, line};

#[derive(Args)]
#[command(group = ArgGroup::new("which").args(["key", "prefix"]).required(true))]
#[command(after_help = "Examples:
  tpucache rm gpt/step
  tpucache rm --prefix jit_train_step-")]
pub struct Remove {
    /// As `tpucache ls` shows it
    key: Option<String>,
    /// Remove every entry whose key starts with this
    #[arg(long)]
    prefix: Option<String>,
    #[command(flatten)]
    form: Form,
}

impl Remove {
    pub async fn run(self, client: &Client) -> Result<()> {
        if let Some(key) = self.key {
            require(client.remove(&key.as_str().into()).await?, &key)?;
            return self.form.print(|| json!({ "removed": 1 }), || Ok(()));
        }
        let removed = client.remove_prefix(&self.prefix.unwrap_or_default()).await?;
        let text = || line(format!("removed {}", count(removed, "entry", "entries")));
        self.form.print(|| json!({ "removed": removed }), text)
    }
}

#[derive(Args)]
#[command(after_help = "Examples:
  tpucache pin gpt/step
  tpucache unpin gpt/step")]
pub struct Pin {
    /// As `tpucache ls` shows it
    key: String,
}

impl Pin {
    pub async fn run(self, client: &Client, pinned: bool) -> Result<()> {
        let key = self.key.as_str().into();
        require(if pinned { client.pin(&key).await? } else { client.unpin(&key).await? }, &self.key)
    }
}

fn require(found: bool, key: &str) -> Result<()> {
    if found { Ok(()) } else { Err(missing(key).into()) }
}

pub fn missing(key: &str) -> Error {
    Key::plain(key).map_or_else(|invalid| invalid, |key| Locator::Key(key).not_found())
}
