//! `tpucache import`, of a bundle.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;
use tpucache_client::bundle::{Contents, Entry, Fingerprint, Reader};
use tpucache_client::{Client, Error, Key, v1};
use tpucache_core::Digest;

use crate::batch::{Batch, Outcome, Task};
use crate::entries::KEYS_AT_ONCE;
use crate::listed::shown;
use crate::output::{Form, count, line, note};

pub async fn import(path: &Path, dry_run: bool, form: Form, client: &Client) -> Result<()> {
    let (reader, index) =
        Reader::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    let (reader, client) = (Arc::new(reader), client.uncounted());
    let mut teams = vec![(client.clone(), index.own)];
    for (team, contents) in index.teams {
        // Before anything is changed, so that a wrong token or teams file leaves no half.
        let client = client.for_team(&team);
        client
            .status()
            .await
            .with_context(|| format!("the bundle has entries of team {team:?}"))?;
        teams.push((client, contents));
    }
    let sum = |of: fn(&Contents) -> usize| teams.iter().map(|(_, it)| of(it) as u64).sum::<u64>();
    let (fingerprints, blocks) = (sum(|it| it.fingerprints.len()), sum(|it| it.blocks.len()));
    let jobs = sum(|contents| contents.jobs.len());

    let mut batch = Batch::default();
    for (client, contents) in teams {
        let importer = Arc::new(Importer { client, reader: reader.clone(), dry_run });
        importer.import(contents, &mut batch).await?;
    }
    let json = || {
        let mut json = batch.as_json("imported");
        (json["dry_run"], json["fingerprints"]) = (json!(dry_run), json!(fingerprints));
        (json["blocks"], json["jobs"]) = (json!(blocks), json!(jobs));
        json
    };
    form.print(json, || {
        batch.print(if dry_run { "would import" } else { "imported" })?;
        let fingerprints = count(fingerprints, "fingerprint", "fingerprints");
        let (blocks, jobs) = (count(blocks, "block", "blocks"), count(jobs, "job", "jobs"));
        line(format!("with {fingerprints}, {blocks} and {jobs}"))
    })
}

/// Imports one team's contents.
struct Importer {
    client: Client,
    reader: Arc<Reader>,
    dry_run: bool,
}

impl Importer {
    async fn import(self: Arc<Self>, contents: Contents, batch: &mut Batch) -> Result<()> {
        let Contents { entries, fingerprints, blocks, jobs } = contents;
        for block in blocks.iter().filter(|_| !self.dry_run) {
            let key = Key::of(&block.key.key()?);
            self.client.blocks().add(&key, Some(block.content), &block.reason).await?;
        }
        let (mut keys, mut tasks) = (HashMap::new(), Vec::new());
        for entry in entries {
            let (key, weight) = (entry.key.key()?, entry.size());
            keys.insert(shown(&key), Key::of(&key));
            tasks.push(Task { name: shown(&key), weight, work: self.clone().import_entry(entry) });
        }
        let mut earlier = std::mem::take(&mut batch.copied);
        batch.run("importing", tasks).await?;
        if !self.dry_run {
            batch.verify(async |it| Ok(self.client.describe(&keys[it]).await?.is_some())).await?;
            let rows = stream::iter(&fingerprints).map(|row| self.register(row));
            rows.buffer_unordered(KEYS_AT_ONCE).try_collect::<()>().await?;
            for (name, keys) in jobs {
                self.record_job(&name, keys).await?;
            }
        }
        batch.copied.append(&mut earlier);
        Ok(())
    }

    async fn import_entry(self: Arc<Self>, entry: Entry) -> Result<Outcome> {
        Outcome::unless_refused(self.copy(entry).await)
    }

    async fn copy(&self, entry: Entry) -> Result<Outcome> {
        let (key, size, pinned) = (entry.key.key()?, entry.size(), entry.pinned);
        let outcome = match self.client.describe(&Key::of(&key)).await? {
            Some(_) => Outcome::AlreadyThere,
            None if self.dry_run => Outcome::Copied(size),
            None => {
                let (reader, parts) = (self.reader.clone(), entry.programs);
                let header = v1::PutHeader {
                    key: Some((&key).into()),
                    notes: entry.notes.unpack(),
                    ..(&parts.map(|part| part.size)).into()
                };
                let write = move |sink: &mut dyn std::io::Write| {
                    parts.parts().try_for_each(|part| reader.copy(part, sink))
                };
                let created = self.client.put_copy(header, write).await?.created;
                if created { Outcome::Copied(size) } else { Outcome::AlreadyThere }
            }
        };
        if pinned && !self.dry_run {
            match self.client.pin(&Key::of(&key)).await {
                Err(Error::ResourceExhausted(why)) => note(format!("cannot pin {key}: {why}")),
                pinning => drop(pinning?),
            }
        }
        Ok(outcome)
    }

    async fn register(&self, row: &Fingerprint) -> Result<()> {
        let table = self.client.fingerprints();
        table.register_key(row.key, row.intermediate).await?;
        if let Some(value) = row.value() {
            table.register_value(row.intermediate, value.into()).await?;
        }
        Ok(())
    }

    /// A job that the cache does not know gets one run, which has its keys and took no time.
    async fn record_job(&self, name: &str, keys: Vec<String>) -> Result<()> {
        match self.client.jobs().describe(name).await {
            Err(Error::NotFound(_)) => {}
            known => return Ok(known.map(drop)?),
        }
        let id = Digest::of(keys.concat().as_bytes()).0.first_chunk().copied().unwrap_or_default();
        let report = v1::RunReport {
            run: u64::from_le_bytes(id),
            ranks: 1,
            process: Some(v1::Process::default()),
            programs: keys.into_iter().map(|key| v1::Use { key, compiled: false }).collect(),
            ..v1::RunReport::default()
        };
        self.client.for_job(name).jobs().report(&report).await?;
        Ok(())
    }
}
