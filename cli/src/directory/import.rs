//! `tpucache import`.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context, Result};
use clap::Args;
use serde_json::json;
use tokio::task::block_in_place;
use tpucache_client::{Client, Error, Key, PutOptions, limits, map_file};

use super::place::{Item, Place};
use super::tally::{Job, Outcome, Tally};
use super::{Directory, LAST_USE_SUFFIX, PROGRAM_SUFFIX, format, notes};
use crate::files::spool;
use crate::output::{Form, note, size};

#[derive(Args)]
#[command(after_help = "\
The directory is only read. What cannot be read is reported and skipped. Taken keys stay.

Examples:
  tpucache import ~/jax_cache
  tpucache import gs://my-bucket/jax-cache --json
  tpucache import /mnt/backup/jax_cache --known-as /home/ada/jax_cache")]
pub struct Import {
    #[command(flatten)]
    directory: Directory,
    #[command(flatten)]
    form: Form,
}

impl Import {
    pub async fn run(self, client: &Client) -> Result<()> {
        let dir = &self.directory.dir;
        let place = Place::at(dir)?;
        let items = place.list().await.with_context(|| format!("cannot list {}", dir.display()))?;
        let capacity = client.status().await?.capacity;
        let importer = Arc::new(Importer {
            client: client.uncounted(),
            place,
            origin: json!(self.directory.spellings()).to_string(),
            largest: capacity.min(limits::PROGRAM.most),
        });

        let mut tally = Tally::default();
        for stray in items.iter().filter(|item| !is_jaxs(&item.name)) {
            tally.skip(stray.name.clone(), format!("its name does not end in {PROGRAM_SUFFIX}"));
        }
        let jobs = programs_by_last_use(&items).into_iter().map(|(key, item)| {
            let work = importer.clone().import(key.into());
            Job { name: item.name.clone(), weight: item.size, work }
        });
        tally.run("importing", jobs.collect()).await?;
        if tally.bytes > capacity {
            let capacity = size(capacity);
            note(format!("the node holds {capacity}, so it has evicted the least recently used"));
        }
        self.form.print(|| tally.as_json("imported"), || tally.print("imported"))
    }
}

/// XLA keeps caches of its own for GPUs in the same directory.
fn is_jaxs(name: &str) -> bool {
    name.ends_with(PROGRAM_SUFFIX)
        || name.ends_with(LAST_USE_SUFFIX)
        || name.starts_with("xla_gpu_")
        || name == ".lockfile"
}

/// With their keys, the latest last: if they do not all fit, the node keeps those.
fn programs_by_last_use(items: &[Item]) -> Vec<(&str, &Item)> {
    let ending_in =
        |suffix| items.iter().filter_map(move |item| Some((item.name.strip_suffix(suffix)?, item)));
    let uses: HashMap<_, _> = ending_in(LAST_USE_SUFFIX).collect();
    let mut programs: Vec<_> = ending_in(PROGRAM_SUFFIX).collect();
    programs.sort_by_key(|&(key, item)| (uses.get(key).unwrap_or(&item).modified, key));
    programs
}

struct Importer {
    client: Client,
    place: Place,
    origin: String,
    /// No file is unpacked beyond this.
    largest: u64,
}

impl Importer {
    async fn import(self: Arc<Self>, key: String) -> Result<Outcome> {
        self.copy(&key).await.or_else(|error| match error.downcast_ref() {
            Some(Error::InvalidArgument(why) | Error::ResourceExhausted(why)) => {
                Ok(Outcome::Skipped(why.clone()))
            }
            _ => Err(error),
        })
    }

    async fn copy(&self, key: &str) -> Result<Outcome> {
        let (name, key) = (format!("{key}{PROGRAM_SUFFIX}"), Key::new(key));
        if self.client.describe(&key).await?.is_some() {
            return Ok(Outcome::AlreadyThere);
        }
        let (file, executable) = (self.place.open(&name).await?, spool()?);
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
