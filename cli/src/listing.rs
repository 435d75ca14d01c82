//! `tpucache ls` and `show`: what the catalog says of entries.

use std::{io, iter};

use anyhow::Result;
use clap::Args;
use serde_json::{Value, json};
use tpucache_client::{Client, v1};
use tpucache_core::Key;

use crate::entries::missing;
use crate::output::{self, Form, age, size};

#[derive(Args)]
#[command(after_help = "Examples:
  tpucache ls
  tpucache ls jit_train_step --json")]
pub struct List {
    /// Only the entries whose key starts with this
    #[arg(default_value = "", hide_default_value = true)]
    prefix: String,
    #[command(flatten)]
    form: Form,
}

impl List {
    pub async fn run(self, client: &Client) -> Result<()> {
        let entries = Listed::under(&self.prefix, client).await?;
        let header = ["UID", "SIZE", "HITS", "AGE", "UNUSED", "KEY"];
        self.form.print(
            || entries.iter().map(Listed::as_json).collect(),
            || output::table(header, entries.iter().map(Listed::as_row)),
        )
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
        let entry = self.find(client).await?.ok_or_else(|| missing(&self.key))?;
        self.form.print(|| entry.as_json(), || entry.print())
    }

    /// Like a `get`, it needs the leader only to confirm a miss.
    async fn find(&self, client: &Client) -> Result<Option<Listed>> {
        Key::plain(&self.key)?;
        // The printed form of a key with constants escapes its prefix, and goes on after it.
        let start = self.key.split(['|', '\\']).next().unwrap_or_default();
        let mut listed = Listed::under(start, client).await?.into_iter();
        match listed.find(|entry| entry.shown_key() == self.key) {
            Some(entry) => Ok(Some(entry)),
            None => client.describe(&self.key.as_str().into()).await?.map(Listed::new).transpose(),
        }
    }
}

pub struct Listed {
    pub key: Key,
    pub info: v1::EntryInfo,
}

impl Listed {
    fn new(mut info: v1::EntryInfo) -> Result<Listed> {
        Ok(Listed { key: info.key.take().unwrap_or_default().try_into()?, info })
    }

    pub async fn under(prefix: &str, client: &Client) -> Result<Vec<Listed>> {
        client.list(prefix).await?.into_iter().map(Listed::new).collect()
    }

    /// A plain key is shown as `get` takes it.
    fn shown_key(&self) -> String {
        if self.key.is_plain() { self.key.prefix().into() } else { self.key.to_string() }
    }

    fn as_row(&self) -> [String; 6] {
        let info = &self.info;
        let unused = if info.pinned { "pinned".into() } else { age(info.used_unix_ms) };
        [
            info.uid.to_string(),
            size(info.size),
            info.hits.to_string(),
            age(info.created_unix_ms),
            unused,
            self.shown_key(),
        ]
    }

    fn as_json(&self) -> Value {
        let Listed { key, info } = self;
        let part = |part: &str| (!part.is_empty()).then(|| part.to_owned());
        json!({
            "key": self.shown_key(),
            "uid": info.uid,
            "size": info.size,
            "cores": info.cores,
            "created_unix_ms": info.created_unix_ms,
            "used_unix_ms": info.used_unix_ms,
            "pinned": info.pinned,
            "hits": info.hits,
            "function": part(&info.function),
            "prefix": key.prefix(),
            "session_handle": part(key.session_handle()),
            "const_fingerprint": part(key.const_fingerprint()),
            "notes": info.notes,
        })
    }

    fn print(&self) -> io::Result<()> {
        let info = &self.info;
        let facts = [
            ("key", self.shown_key()),
            ("uid", info.uid.to_string()),
            ("size", format!("{} ({} bytes)", size(info.size), info.size)),
            ("cores", info.cores.to_string()),
            ("hits", info.hits.to_string()),
            ("created", format!("{} ago", age(info.created_unix_ms))),
            ("used", format!("{} ago", age(info.used_unix_ms))),
            ("pinned", if info.pinned { "yes" } else { "no" }.into()),
        ];
        output::columns(facts.map(|(name, fact)| [name.into(), fact]))?;
        if info.notes.is_empty() {
            return Ok(());
        }
        output::line("")?;
        let rows = info.notes.iter().flat_map(|(name, note)| {
            let names = [name.clone()].into_iter().chain(iter::repeat(String::new()));
            names.zip(note.split('\n')).map(|(name, line)| [name, line.into()])
        });
        output::table(["NOTE", "VALUE"], rows)
    }
}
