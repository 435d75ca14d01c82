//! `tpucache block` and `unblock`.

use anyhow::Result;
use clap::Args;
use serde_json::json;
use tpucache_client::v1::BlockInfo;
use tpucache_client::{Client, Error, Key};
use tpucache_proto::digest;

use crate::listed::{names_teams, shown};
use crate::output::{self, Form, age, count, line};

#[derive(Args)]
#[command(after_help = "\
The team refuses those bytes under any key: from a put, a JAX directory, an import, a peer or the
object store. The key still takes other bytes.

Examples:
  tpucache block gpt/step --reason wrong-gradients
  tpucache block --list")]
pub struct Block {
    /// As `tpucache ls` shows it
    #[arg(required_unless_present = "list", requires = "reason")]
    key: Option<String>,
    /// What is wrong with it, for `why` to tell
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// List the blocks
    #[arg(long, conflicts_with_all = ["key", "reason"])]
    list: bool,
    #[command(flatten)]
    form: Form,
}

impl Block {
    pub async fn run(self, client: &Client) -> Result<()> {
        let Some((key, reason)) = self.key.as_ref().zip(self.reason.as_ref()) else {
            return self.list(client).await;
        };
        let block = async |key: Key| match client.blocks().add(&key, None, reason).await {
            Err(Error::NotFound(_)) => Ok(None),
            removed => removed.map(Some),
        };
        let removed = by_either_reading(key, block).await?.ok_or_else(|| {
            Error::NotFound(format!(
                "no entry for key {key:?}: if only a JAX directory has it, import that first"
            ))
        })?;
        let text = || line(format!("blocked, and removed {}", count(removed, "entry", "entries")));
        self.form.print(|| json!({ "blocked": 1, "removed": removed }), text)
    }

    async fn list(&self, client: &Client) -> Result<()> {
        let mut blocks = client.blocks().list(None).await?;
        blocks.sort_by_key(|block| block.at_unix_ms);
        let key = |block: &BlockInfo| {
            block.key.clone().and_then(|key| key.try_into().ok()).map(|key| shown(&key))
        };
        let as_json = |block: &BlockInfo| {
            json!({
                "key": key(block),
                "team": block.team,
                "reason": block.reason,
                "by": block.by,
                "blocked_unix_ms": block.at_unix_ms,
                "blake3": digest(&block.content).ok().flatten().map(|it| it.to_string()),
            })
        };
        let row = |it: &BlockInfo| {
            [age(it.at_unix_ms), it.team.clone(), key(it).unwrap_or_default(), it.reason.clone()]
        };
        let hidden =
            if names_teams(blocks.iter().map(|it| &it.team)) { &[][..] } else { &["TEAM"] };
        self.form.print(
            || blocks.iter().map(as_json).collect(),
            || {
                output::table_without(
                    hidden,
                    ["AGE", "TEAM", "KEY", "REASON"],
                    blocks.iter().map(row),
                )
            },
        )
    }
}

#[derive(Args)]
#[command(after_help = "Examples:
  tpucache unblock gpt/step")]
pub struct Unblock {
    /// As `tpucache block --list` shows it
    key: String,
    #[command(flatten)]
    form: Form,
}

impl Unblock {
    pub async fn run(self, client: &Client) -> Result<()> {
        let lift =
            async |key: Key| Ok(Some(client.blocks().lift(&key).await?).filter(|&it| it > 0));
        let unknown = || Error::NotFound(format!("key {:?} is not blocked", self.key));
        let lifted = by_either_reading(&self.key, lift).await?.ok_or_else(unknown)?;
        self.form.print(|| json!({ "unblocked": lifted }), || Ok(()))
    }
}

/// The text may be a plain key, or the printed form of one with constants.
async fn by_either_reading(
    text: &str,
    act: impl AsyncFn(Key) -> Result<Option<u64>, Error>,
) -> Result<Option<u64>, Error> {
    match (act(text.into()).await?, tpucache_core::Key::from_printed(text)) {
        (None, Ok(key)) if !key.is_plain() => act(Key::of(&key)).await,
        (done, _) => Ok(done),
    }
}
