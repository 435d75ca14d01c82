//! `tpucache import`.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, Result};
use clap::Args;
use serde_json::json;
use tokio::task::block_in_place;
use tpucache_client::{Client, Error, Key, PutOptions, limits, map_file};

use super::location::{Item, Location};
use super::{Directory, LAST_USE_SUFFIX, PROGRAM_SUFFIX, format, notes};
use crate::batch::{Batch, Outcome, Task};
use crate::bundle;
use crate::files::spool;
use crate::output::Form;
use crate::span::Moment;

#[derive(Args)]
#[command(after_help = "\
DIR may also be a file that `tpucache bundle` wrote. Either is only read. What cannot be read
is reported and skipped. Taken keys stay.

Examples:
  tpucache import ~/jax_cache
  tpucache import gs://my-bucket/jax-cache --since 30d --dry-run --json
  tpucache import backup.zip
  tpucache import /mnt/backup/jax_cache --known-as /home/ada/jax_cache")]
pub struct Import {
    #[command(flatten)]
    directory: Directory,
    /// Only the programs that were written or used since then, such as 30d or 2026-06-01
    #[arg(long, value_name = "TIME")]
    since: Option<Moment>,
    /// Only say what would be imported
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    form: Form,
}

impl Import {
    pub async fn run(self, client: &Client) -> Result<()> {
        let dir = &self.directory.dir;
        if dir.is_file() {
            if self.since.is_some() {
                return Err(
                    Error::invalid("--since is for a directory: a bundle has no times").into()
                );
            }
            return bundle::import(dir, self.dry_run, self.form, client).await;
        }
        let location = Location::at(dir)?;
        let items =
            location.list().await.with_context(|| format!("cannot list {}", dir.display()))?;
        let capacity = client.status().await?.capacity;
        let importer = Arc::new(Importer {
            client: client.uncounted(),
            location,
            origin: json!(self.directory.spellings()).to_string(),
            largest: capacity.min(limits::PROGRAM.most),
            dry_run: self.dry_run,
        });

        let mut batch = Batch::default();
        for stray in items.iter().filter(|item| !belongs_to_jax(&item.name)) {
            batch.skip(stray.name.clone(), format!("its name does not end in {PROGRAM_SUFFIX}"));
        }
        let tasks = programs_by_last_use(&items, self.since.map(|it| it.0)).into_iter().map(
            |(key, item)| {
                let work = importer.clone().import(key.into(), item.size);
                Task { name: item.name.clone(), weight: item.size, work }
            },
        );
        batch.run("importing", tasks.collect()).await?;
        if !self.dry_run {
            let key = |name: &str| Key::new(name.strip_suffix(PROGRAM_SUFFIX).unwrap_or(name));
            batch
                .verify(async |it| Ok(importer.client.describe(&key(it)).await?.is_some()))
                .await?;
        }
        let json = || {
            let mut json = batch.as_json("imported");
            if self.dry_run {
                json["dry_run"] = true.into();
            }
            json
        };
        self.form
            .print(json, || batch.print(if self.dry_run { "would import" } else { "imported" }))
    }
}

/// XLA keeps caches of its own for GPUs in the same directory.
fn belongs_to_jax(name: &str) -> bool {
    name.ends_with(PROGRAM_SUFFIX)
        || name.ends_with(LAST_USE_SUFFIX)
        || name.starts_with("xla_gpu_")
        || name == ".lockfile"
}

/// The programs with their keys, the most recently used last. Of equals, the cache keeps those.
fn programs_by_last_use(items: &[Item], since: Option<SystemTime>) -> Vec<(&str, &Item)> {
    let ending_in =
        |suffix| items.iter().filter_map(move |item| Some((item.name.strip_suffix(suffix)?, item)));
    let uses: HashMap<_, _> = ending_in(LAST_USE_SUFFIX).collect();
    let mut programs: Vec<_> = ending_in(PROGRAM_SUFFIX).collect();
    let last_use = |key, item: &Item| uses.get(key).and_then(|it| it.modified).or(item.modified);
    programs.retain(|&(key, item)| last_use(key, item).max(item.modified) >= since);
    programs.sort_by_key(|&(key, item)| (last_use(key, item), key));
    programs
}

struct Importer {
    client: Client,
    location: Location,
    origin: String,
    /// No file is unpacked beyond this.
    largest: u64,
    dry_run: bool,
}

impl Importer {
    async fn import(self: Arc<Self>, key: String, size: u64) -> Result<Outcome> {
        Outcome::unless_refused(self.copy(&key, size).await)
    }

    /// A dry run reads no file, and so goes by its `size`.
    async fn copy(&self, key: &str, size: u64) -> Result<Outcome> {
        let (name, key) = (format!("{key}{PROGRAM_SUFFIX}"), Key::new(key));
        if self.client.describe(&key).await?.is_some() {
            return Ok(Outcome::AlreadyThere);
        } else if self.dry_run {
            return Ok(Outcome::Copied(size));
        }
        let (file, executable) = (self.location.open(&name).await?, spool()?);
        let header = match block_in_place(|| format::unpack(file?, &executable, self.largest)) {
            Ok(header) => header,
            Err(why) => return Ok(Outcome::Skipped(why.to_string())),
        };
        let mut options = PutOptions::default();
        options.notes.extend([
            (notes::SECONDS.into(), header.seconds.to_string()),
            (notes::COMPRESSION.into(), header.compression.name().into()),
            (notes::IMPORTED_FROM.into(), self.origin.clone()),
        ]);
        let executable = map_file(&executable)?;
        let bytes = executable.len() as u64;
        let stored = self.client.put_with(&key, &executable.into(), options).await?;
        Ok(if stored.created { Outcome::Copied(bytes) } else { Outcome::AlreadyThere })
    }
}
