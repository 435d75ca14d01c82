//! `tpucache put` and `get`: a value from a file, and back.

use std::fs::{self, File};
use std::io::{self, IsTerminal, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use bytes::Bytes;
use clap::Args;
use indicatif::ProgressBar;
use serde_json::json;
use tokio::sync::watch;
use tpucache_client::{Client, PutOptions, map_file};
use tpucache_core::{Key, limits};

use crate::entries::missing;
use crate::files::{ORDINARY, draft_in, spool, unless_stopped};
use crate::output::{Form, note};
use crate::progress;

#[derive(Args)]
#[command(after_help = "If the key is taken, its old value stays.

Examples:
  tpucache put gpt/step step.bin
  tpucache put gpt/step - --json < step.bin")]
pub struct Put {
    /// Any text of 1 to 4096 bytes
    key: String,
    /// The value, or - for standard input
    file: PathBuf,
    /// Do not wait for a second node to hold the value
    #[arg(long)]
    no_wait: bool,
    #[command(flatten)]
    form: Form,
}

impl Put {
    pub async fn run(self, client: &Client) -> Result<()> {
        Key::plain(&self.key)?;
        let value =
            read(&self.file).with_context(|| format!("cannot read {}", self.file.display()))?;
        let (sent, count) = watch::channel(0);
        let mut options = PutOptions::default();
        (options.no_wait, options.sent) = (self.no_wait, Some(sent));
        let bar = progress::bar("storing", value.len() as u64);
        let (key, value) = (self.key.into(), value.into());
        let info = progress::follow(bar, count, client.put_with(&key, &value, options)).await?;
        if !info.created {
            note(format!("the key is taken, by entry {}, and its old value stays", info.uid));
        }
        let json =
            || json!({ "uid": info.uid.0, "created": info.created, "durable": info.durable });
        self.form.print(json, || Ok(()))
    }
}

/// A put announces its size and may be sent twice, so a pipe is first drained into a file.
fn read(path: &Path) -> Result<Bytes> {
    let pipe: Box<dyn Read> = if path == Path::new("-") {
        Box::new(io::stdin())
    } else {
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        if metadata.is_file() && metadata.len() > 0 {
            limits::PROGRAM.check(metadata.len())?;
            return Ok(map_file(&file)?);
        }
        Box::new(file)
    };
    let mut spool = spool()?;
    limits::PROGRAM.check(io::copy(&mut pipe.take(limits::PROGRAM.most + 1), &mut spool)?)?;
    Ok(map_file(&spool)?)
}

#[derive(Args)]
#[command(after_help = "Examples:
  tpucache get gpt/step -o step.bin
  tpucache get gpt/step | sha256sum")]
pub struct Get {
    /// As `tpucache ls` shows it
    key: String,
    /// Where the value goes, or - for standard output
    #[arg(short, long, value_name = "FILE", default_value = "-")]
    output: PathBuf,
}

impl Get {
    pub async fn run(self, client: &Client) -> Result<()> {
        let path = &self.output;
        let cannot_write = || format!("cannot write {}", path.display());
        // Whatever reads a pipe or a device may write to the terminal too, so these get no bar.
        if path == Path::new("-") {
            return self.fetch(client, io::stdout()).await;
        } else if fs::metadata(path).is_ok_and(|metadata| !metadata.is_file()) {
            let device = File::options().write(true).open(path).with_context(cannot_write)?;
            return self.fetch(client, device).await;
        }
        // The file appears, or replaces the one that a link points to, only when it is whole.
        let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let folder = target.parent().with_context(cannot_write)?;
        let mut draft = draft_in(folder, ORDINARY).with_context(cannot_write)?;
        let fetch =
            async { self.fetch(client, self.bar(client).await.wrap_write(&mut draft)).await };
        unless_stopped(fetch).await?;
        draft.persist(target).map(drop).with_context(cannot_write)
    }

    /// The size comes from the node's own replica, since a local hit must need no leader.
    async fn bar(&self, client: &Client) -> ProgressBar {
        if !io::stderr().is_terminal() {
            return ProgressBar::hidden();
        }
        let listed = client.impatient().list(&self.key).await.unwrap_or_default();
        listed
            .first()
            .map_or_else(ProgressBar::hidden, |entry| progress::bar("fetching", entry.size))
    }

    async fn fetch(&self, client: &Client, mut sink: impl Write) -> Result<()> {
        client
            .get_into::<anyhow::Error>(&self.key.as_str().into(), &mut sink)
            .await?
            .ok_or_else(|| missing(&self.key))?;
        Ok(sink.flush()?)
    }
}
