//! `tpucache put`, `get`, `rm`, `pin`, `unpin` and `ls`.

use std::fs::{self, File, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use bytes::Bytes;
use clap::Args;
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};
use tpucache_client::{Client, Error, Locator, PutOptions, map_file, v1};
use tpucache_core::{Key, limits};

use crate::output;

#[derive(Args)]
pub struct Put {
    key: String,
    /// The value, or - for standard input
    file: PathBuf,
    /// Do not wait for a second node to hold the value
    #[arg(long)]
    no_wait: bool,
}

impl Put {
    pub async fn run(self, client: &Client) -> Result<()> {
        Key::plain(&self.key)?;
        let value =
            read(&self.file).with_context(|| format!("cannot read {}", self.file.display()))?;
        let mut options = PutOptions::default();
        options.no_wait = self.no_wait;
        let info = client.put_with(&self.key.into(), &value.into(), options).await?;
        if !info.created {
            eprintln!("tpucache: the key is taken, by entry {}, and its old value stays", info.uid);
        }
        Ok(())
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
    let no_room =
        || format!("cannot keep it in {} meanwhile (see TMPDIR)", std::env::temp_dir().display());
    let mut spool = tempfile::tempfile().with_context(no_room)?;
    limits::PROGRAM.check(io::copy(&mut pipe.take(limits::PROGRAM.most + 1), &mut spool)?)?;
    Ok(map_file(&spool)?)
}

#[derive(Args)]
pub struct Get {
    key: String,
    /// Where the value goes, or - for standard output
    #[arg(short, long, value_name = "FILE", default_value = "-")]
    output: PathBuf,
}

impl Get {
    pub async fn run(self, client: &Client) -> Result<()> {
        let path = &self.output;
        let cannot_write = || format!("cannot write {}", path.display());
        if path == Path::new("-") {
            return self.fetch(client, &mut io::stdout()).await;
        } else if fs::metadata(path).is_ok_and(|metadata| !metadata.is_file()) {
            return self
                .fetch(
                    client,
                    &mut File::options().write(true).open(path).with_context(cannot_write)?,
                )
                .await;
        }
        // The file appears, or replaces the one that a link points to, only when it is whole.
        let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let mut draft = tempfile::Builder::new()
            .prefix(".tpucache-")
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(target.parent().with_context(cannot_write)?)
            .with_context(cannot_write)?;
        let (mut terminate, mut interrupt) =
            (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        tokio::select! {
            fetched = self.fetch(client, &mut draft) => fetched?,
            _ = terminate.recv() => anyhow::bail!("terminated"),
            _ = interrupt.recv() => anyhow::bail!("interrupted"),
        }
        draft.persist(target).map(drop).with_context(cannot_write)
    }

    async fn fetch(&self, client: &Client, sink: &mut impl io::Write) -> Result<()> {
        client
            .get_into::<anyhow::Error>(&self.key.as_str().into(), sink)
            .await?
            .ok_or_else(|| missing(&self.key))?;
        Ok(sink.flush()?)
    }
}

#[derive(Args)]
#[group(required = true, multiple = false)]
pub struct Remove {
    key: Option<String>,
    /// Remove every entry whose key starts with this
    #[arg(long)]
    prefix: Option<String>,
}

impl Remove {
    pub async fn run(self, client: &Client) -> Result<()> {
        if let Some(key) = self.key {
            return if client.remove(&key.as_str().into()).await? {
                Ok(())
            } else {
                Err(missing(&key).into())
            };
        }
        let count = client.remove_prefix(&self.prefix.unwrap_or_default()).await?;
        Ok(output::line(format!(
            "removed {count} {}",
            if count == 1 { "entry" } else { "entries" }
        ))?)
    }
}

#[derive(Args)]
pub struct Pin {
    key: String,
}

impl Pin {
    pub async fn run(self, client: &Client, pinned: bool) -> Result<()> {
        let key = self.key.as_str().into();
        let found = if pinned { client.pin(&key).await? } else { client.unpin(&key).await? };
        Ok(found.then_some(()).ok_or_else(|| missing(&self.key))?)
    }
}

fn missing(key: &str) -> Error {
    Key::plain(key).map_or_else(|invalid| invalid, |key| Locator::Key(key).not_found())
}

#[derive(Args)]
pub struct List {
    /// Only the entries whose key starts with this
    #[arg(default_value = "", hide_default_value = true)]
    prefix: String,
    #[arg(long)]
    json: bool,
}

impl List {
    pub async fn run(self, client: &Client) -> Result<()> {
        let keyed = |mut entry: v1::EntryInfo| {
            Ok((Key::try_from(entry.key.take().unwrap_or_default())?, entry))
        };
        let entries =
            client.list(&self.prefix).await?.into_iter().map(keyed).collect::<Result<Vec<_>>>()?;
        // A plain key is shown as `get` takes it.
        let shown = |key: &Key| if key.is_plain() { key.prefix().into() } else { key.to_string() };
        if !self.json {
            let row = |(key, entry): (Key, v1::EntryInfo)| {
                [
                    entry.uid.to_string(),
                    output::size(entry.size),
                    output::age(entry.created_unix_ms),
                    if entry.pinned { "pinned".into() } else { output::age(entry.used_unix_ms) },
                    shown(&key),
                ]
            };
            return Ok(output::table(
                ["UID", "SIZE", "AGE", "UNUSED", "KEY"],
                entries.into_iter().map(row),
            )?);
        }
        let object = |(key, entry): (Key, v1::EntryInfo)| {
            let part = |part: &str| (!part.is_empty()).then(|| part.to_owned());
            json!({
                "key": shown(&key),
                "uid": entry.uid,
                "size": entry.size,
                "cores": entry.cores,
                "created_unix_ms": entry.created_unix_ms,
                "used_unix_ms": entry.used_unix_ms,
                "pinned": entry.pinned,
                "prefix": key.prefix(),
                "session_handle": part(key.session_handle()),
                "const_fingerprint": part(key.const_fingerprint()),
                "notes": entry.notes,
            })
        };
        Ok(output::json(&entries.into_iter().map(object).collect())?)
    }
}
