//! `tpucache export`.

use std::collections::HashSet;
use std::io::Seek;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use clap::Args;
use tokio::task::block_in_place;
use tpucache_client::Client;

use super::format::{self, Compression, Header};
use super::location::Location;
use super::{Directory, LAST_USE_SUFFIX, PROGRAM_SUFFIX, notes};
use crate::batch::{Batch, Outcome, Task};
use crate::files::spool;
use crate::listed::Listed;
use crate::output::{Form, count, line};
use crate::selection::Selection;

/// The longest file name that a file system takes.
const NAME_BYTES: usize = 255;

const PATH_ADVICE: &str = "Up to 0.10, JAX's keys depend on its directory. For it to find all of \
    these, set JAX_PERSISTENT_CACHE_ENABLE_XLA_CACHES=none.";

#[derive(Args)]
#[command(after_help = "\
It writes the entries that JAX or an import made, as JAX would have. Files that are there stay.

Examples:
  tpucache export ~/jax_cache --job nightly
  tpucache export s3://my-bucket/jax-cache --prefix jit_train_step- --json")]
pub struct Export {
    #[command(flatten)]
    directory: Directory,
    /// Only the entries whose key starts with this
    #[arg(long, default_value = "", hide_default_value = true)]
    prefix: String,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    form: Form,
}

impl Export {
    pub async fn run(self, client: &Client) -> Result<()> {
        let dir = &self.directory.dir;
        let location = Location::at(dir)?;
        let entries = self.selection.readable(&self.prefix, client).await?;
        location.create().with_context(|| format!("cannot make {}", dir.display()))?;
        let items =
            location.list().await.with_context(|| format!("cannot list {}", dir.display()))?;
        let present = items.into_iter().map(|item| item.name).collect();
        let exporter = Arc::new(Exporter { client: client.uncounted(), location, present });

        let spellings = self.directory.spellings();
        let programs: Vec<_> =
            entries.iter().filter_map(|entry| Program::of(entry, &spellings)).collect();
        let not_from_jax = (entries.len() - programs.len()) as u64;
        let advice = programs.iter().any(|program| program.may_be_missed).then_some(PATH_ADVICE);
        let tasks = programs.into_iter().map(|program| Task {
            name: program.key.clone(),
            weight: program.size,
            work: exporter.clone().export(program),
        });
        let mut batch = Batch::default();
        batch.run("exporting", tasks.collect()).await?;

        let json = || {
            let mut json = batch.as_json("exported");
            (json["not_from_jax"], json["advice"]) = (not_from_jax.into(), advice.into());
            json
        };
        self.form.print(json, || {
            batch.print("exported")?;
            if not_from_jax > 0 {
                line(format!("left out {} not from JAX", count(not_from_jax, "entry", "entries")))?;
            }
            advice.map_or(Ok(()), line)
        })
    }
}

/// An entry that has all that a file needs.
struct Program {
    key: String,
    /// Stock JAX's key for it in this directory, if that is known and is not `key`.
    alias: Option<String>,
    may_be_missed: bool,
    header: Header,
    size: u64,
    used_unix_ms: u64,
}

impl Program {
    fn of(Listed { key, info }: &Listed, spellings: &[String]) -> Option<Program> {
        let note = |name: &str| info.notes.get(name);
        let compression = Compression::named(note(notes::COMPRESSION)?)?;
        let seconds = note(notes::SECONDS).and_then(|seconds| seconds.parse::<f64>().ok());
        let is_here = |dir: &String| spellings.iter().any(|spelling| same_path(spelling, dir));
        let alias = note(notes::KEY_IN_JOB_DIRECTORY)
            .filter(|_| note(notes::JOB_DIRECTORY).is_some_and(is_here));
        let hashes_path = note(notes::JAX_VERSION).is_some_and(|version| up_to_0_10(version));
        key.is_plain().then(|| Program {
            key: key.prefix().into(),
            alias: alias.cloned(),
            may_be_missed: hashes_path && alias.is_none(),
            header: Header { compression, seconds: seconds.unwrap_or_default() as u32 },
            size: info.size,
            used_unix_ms: info.used_unix_ms,
        })
    }
}

fn same_path(a: &str, b: &str) -> bool {
    Path::new(a.trim_start_matches("./")) == Path::new(b.trim_start_matches("./"))
}

fn up_to_0_10(version: &str) -> bool {
    let minor = version.strip_prefix("0.").and_then(|rest| rest.split('.').next()?.parse().ok());
    minor.is_some_and(|minor: u32| minor <= 10)
}

/// A key is any text, and must never lead out of the directory.
fn can_name_a_file(key: &str) -> bool {
    key.len() + PROGRAM_SUFFIX.len() <= NAME_BYTES
        && !key.contains(|character: char| character == '/' || character.is_ascii_control())
}

struct Exporter {
    client: Client,
    location: Location,
    present: HashSet<String>,
}

impl Exporter {
    async fn export(self: Arc<Self>, program: Program) -> Result<Outcome> {
        let mut keys: Vec<&String> = [&program.key].into_iter().chain(&program.alias).collect();
        if !keys.iter().all(|key| can_name_a_file(key)) {
            return Ok(Outcome::Skipped("its key cannot be a file's name".into()));
        }
        keys.retain(|key| !self.present.contains(&format!("{key}{PROGRAM_SUFFIX}")));
        if keys.is_empty() {
            return Ok(Outcome::AlreadyThere);
        }
        let (key, mut executable, mut file) = (program.key.as_str().into(), spool()?, spool()?);
        let Some(bytes) = self.client.get_into::<anyhow::Error>(&key, &mut executable).await?
        else {
            return Ok(Outcome::Skipped("no node holds its bytes any more".into()));
        };
        executable.rewind()?;
        block_in_place(|| format::pack(program.header, executable, &file))?;

        // A JAX that bounds the directory's size stores nothing while an -atime file is missing.
        let last_use = program.used_unix_ms.saturating_mul(1_000_000).to_le_bytes();
        for key in keys {
            file.rewind()?;
            self.location.write(&format!("{key}{LAST_USE_SUFFIX}"), last_use.as_slice()).await?;
            self.location.write(&format!("{key}{PROGRAM_SUFFIX}"), &file).await?;
        }
        Ok(Outcome::Copied(bytes))
    }
}
