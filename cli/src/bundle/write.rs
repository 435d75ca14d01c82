//! `tpucache bundle`.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use bytes::Bytes;
use clap::Args;
use serde_json::json;
use tokio::task::block_in_place;
use tpucache_client::bundle::{Block, Contents, Entry, Fingerprint, Index, Name, Part, Writer};
use tpucache_client::{Client, Incoming, Locator, Program, ProgramRef, Programs, Target, Uid};
use tpucache_core::Key;
use tpucache_proto::{digest, required};

use crate::batch::Batch;
use crate::files::{ORDINARY, draft_in, unless_stopped};
use crate::listed::Listed;
use crate::output::{Form, count, line, size};
use crate::progress;
use crate::selection::Selection;

#[derive(Args)]
#[command(after_help = "\
It is a ZIP file, and the same content gives the same bytes. JAX reads it with TPUCACHE_BUNDLE=FILE,
and `tpucache import FILE` loads it into a cache.

Examples:
  tpucache bundle backup.zip
  tpucache bundle release.zip --job train.py")]
pub struct Write {
    /// It appears, or is replaced, only when it is whole
    file: PathBuf,
    /// Only the entries whose key starts with this
    #[arg(long, default_value = "", hide_default_value = true)]
    prefix: String,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    form: Form,
}

impl Write {
    pub async fn run(self, client: &Client) -> Result<()> {
        let cannot_write = || format!("cannot write {}", self.file.display());
        let target = fs::canonicalize(&self.file).or_else(|_| std::path::absolute(&self.file))?;
        if fs::metadata(&target).is_ok_and(|it| !it.is_file()) {
            return Err(anyhow!("it is not a file").context(cannot_write()));
        }
        let folder = target.parent().with_context(cannot_write)?;
        let draft = draft_in(folder, ORDINARY).with_context(cannot_write)?;
        let (mut writer, mut batch) = (Writer::new(draft.reopen()?)?, Batch::default());
        let index = unless_stopped(self.gather(client, &mut writer, &mut batch)).await?;
        let file = writer.finish(&index).with_context(cannot_write)?;
        file.sync_all().with_context(cannot_write)?;
        draft.persist(&target).with_context(cannot_write)?;

        let file_bytes = file.metadata()?.len();
        let json = || {
            let mut json = batch.as_json("bundled");
            json["file_bytes"] = json!(file_bytes);
            json
        };
        let entries = count(batch.copied.len() as u64, "entry", "entries");
        let text = format!("bundled {entries} ({}) in {}", size(batch.bytes()), size(file_bytes));
        self.form.print(json, || line(text))
    }

    async fn gather(
        &self,
        client: &Client,
        writer: &mut Writer,
        batch: &mut Batch,
    ) -> Result<Index> {
        let status = client.status().await?;
        // What a node lists without a leader may be old, and a backup must not lack anything.
        ensure!(
            status.leader().is_some(),
            "the node has no leader in reach: see `tpucache status`"
        );
        let is_whole = self.selection.is_everything() && self.prefix.is_empty();
        let all_teams = status.sees_all_teams && self.selection.job.is_none();
        let mut teams = Teams { own: status.team, all_teams, by_name: BTreeMap::new() };

        let mut entries = self.selection.visible(&self.prefix, client).await?;
        entries.sort_by_cached_key(|it| (teams.name_of(&it.info.team).to_owned(), it.key.clone()));
        let bar = progress::bar("bundling", entries.iter().map(|entry| entry.info.size).sum());
        for listed in entries {
            let (reader, name) = (teams.client_for(&listed.info.team, client), listed.shown_key());
            let stopped = || format!("stopped bundling at {name}");
            match copy_entry(&listed, &reader, writer).await.with_context(stopped)? {
                Some(programs) => {
                    let Listed { key, info } = listed;
                    let (key, notes, pinned) = (Name::from(&key), info.notes.into(), info.pinned);
                    teams.of(&info.team).entries.push(Entry { key, programs, notes, pinned });
                    batch.copied.push((name, info.size));
                    bar.inc(info.size);
                }
                None => bar.suspend(|| batch.skip(name, "no node holds its bytes any more".into())),
            }
        }
        add_blocks(client, &mut teams).await?;
        if is_whole {
            add_fingerprints(client, &mut teams).await?;
        }
        self.add_jobs(client, &mut teams).await?;
        let own = teams.by_name.remove(&teams.own).unwrap_or_default();
        Ok(Index { own, teams: teams.by_name })
    }

    /// Each job's keys, as far as the bundle has them.
    async fn add_jobs(&self, client: &Client, teams: &mut Teams) -> Result<()> {
        let jobs = match &self.selection.job {
            Some(name) => Vec::from_iter(client.jobs().describe(name).await?.summary),
            None => client.jobs().list(None).await?,
        };
        let mut bundled = HashSet::new();
        for (team, contents) in &teams.by_name {
            bundled.extend(contents.entries.iter().map(|entry| (team.clone(), entry.key.clone())));
        }
        for job in jobs {
            let team = teams.name_of(&job.team).to_owned();
            let mut keys = teams.client_for(&team, client).jobs().describe(&job.name).await?.keys;
            let name = |key: &String| Key::plain(key).map(|key| (team.clone(), Name::from(&key)));
            keys.retain(|key| name(key).is_ok_and(|name| bundled.contains(&name)));
            if !keys.is_empty() {
                teams.of(&team).jobs.insert(job.name, keys);
            }
        }
        Ok(())
    }
}

/// Sorts what is bundled by its team. Unless the bundle is of all teams, it is the caller's own.
struct Teams {
    own: String,
    all_teams: bool,
    by_name: BTreeMap<String, Contents>,
}

impl Teams {
    fn name_of<'a>(&'a self, team: &'a str) -> &'a str {
        if self.all_teams { team } else { &self.own }
    }

    fn of(&mut self, team: &str) -> &mut Contents {
        self.by_name.entry(self.name_of(team).into()).or_default()
    }

    fn client_for(&self, team: &str, client: &Client) -> Client {
        if self.all_teams { client.for_team(team) } else { client.clone() }
    }
}

async fn add_blocks(client: &Client, teams: &mut Teams) -> Result<()> {
    for block in client.blocks().list(None).await? {
        if teams.name_of(&block.team) == block.team {
            let key = Name::from(&required(block.key, "key")?.try_into()?);
            let content = required(digest(&block.content)?, "content")?;
            teams.of(&block.team).blocks.push(Block { key, content, reason: block.reason });
        }
    }
    teams.by_name.values_mut().for_each(|contents| contents.blocks.sort());
    Ok(())
}

async fn add_fingerprints(client: &Client, teams: &mut Teams) -> Result<()> {
    for row in client.fingerprints().list().await? {
        if teams.name_of(&row.team) == row.team {
            let fingerprint = Fingerprint::new(row.key, row.intermediate, row.value.as_deref());
            teams.of(&row.team).fingerprints.push(fingerprint);
        }
    }
    teams.by_name.values_mut().for_each(|contents| contents.fingerprints.sort());
    Ok(())
}

/// `None` if the entry has gone since it was listed.
async fn copy_entry(
    Listed { info, .. }: &Listed,
    client: &Client,
    writer: &mut Writer,
) -> Result<Option<Programs<Part>>> {
    let mut programs = Programs::default();
    for (target, has_it, list) in [
        (Target::Main, true, &mut programs.main),
        (Target::Sharding, info.has_sharding, &mut programs.sharding),
        (Target::Unsharding, info.has_unsharding, &mut programs.unsharding),
    ] {
        for core in (0..info.cores).filter(|_| has_it) {
            let at = ProgramRef { entry: Locator::Uid(Uid(info.uid)), core, target };
            let Some(incoming) = client.open_copy(&at).await? else { return Ok(None) };
            list.push(copy_program(incoming, writer).await?);
        }
    }
    Ok(Some(programs))
}

async fn copy_program(mut incoming: Incoming, writer: &mut Writer) -> Result<Program<Part>> {
    let (sizes, mut piece, mut parts) = (incoming.sizes().clone(), Bytes::new(), Vec::new());
    for (place, &size) in sizes.parts().into_iter().enumerate() {
        let known = if place == 0 { writer.find(incoming.digest()) } else { None };
        let known = known.or((size == 0).then(Part::default));
        if known.is_none() {
            writer.begin_part(size)?;
        }
        let mut left = size;
        while left > 0 {
            if piece.is_empty() {
                piece = incoming.piece().await?.context("the node's answer was cut short")?;
            }
            let bytes = piece.split_to(left.min(piece.len() as u64) as usize);
            left -= bytes.len() as u64;
            if known.is_none() {
                block_in_place(|| writer.append(&bytes))?;
            }
        }
        parts.push(known.unwrap_or_else(|| writer.end_part()));
    }
    // The executable is checked against its digest at the end.
    while incoming.piece().await?.is_some() {}
    let mut parts = parts.into_iter();
    Ok(sizes.map(|_| parts.next().unwrap_or_default()))
}
