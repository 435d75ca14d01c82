//! A bundle as a worker uses it: a cache that answers what a node would, and takes no puts.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::Arc;

use tpucache_core::access::Grant;
use tpucache_core::catalog::{self, BlobChanges, Catalog, Change, Command};
use tpucache_core::why::{self, Evidence, Miss};
use tpucache_core::{Digest, Entry, Key, Programs, Team, Time, Uid};
use tpucache_proto::sketch;

use super::index::Part;
use super::reader::Reader;
use crate::executable::Executable;
use crate::value::Found;

pub struct Bundle {
    reader: Reader,
    /// An entry's uid is its place in `parts`, counted from one.
    catalog: Catalog,
    parts: Vec<Programs<Part>>,
    jobs: BTreeMap<String, Vec<String>>,
}

impl Bundle {
    pub fn open(path: &Path) -> io::Result<Bundle> {
        let (reader, index) = Reader::open(path)?;
        let (mut catalog, mut parts) = (Catalog::founded(), Vec::new());
        let mut apply = |command| {
            catalog.apply(&Change::new(None, Time(0), command), &mut BlobChanges::default());
        };
        for block in index.own.blocks {
            let (key, by) = (block.key.key().map_err(io::Error::other)?, "the bundle".into());
            let (content, reason, at) = (block.content, block.reason, Time(0));
            apply(Command::Block(Arc::new(catalog::Block { key, content, reason, by, at })));
        }
        for (uid, entry) in (1..).map(Uid).zip(index.own.entries) {
            let (key, programs) = (entry.key.key().map_err(io::Error::other)?, entry.programs);
            let blobs = programs.map(Part::blob);
            let entry = Entry {
                uid,
                key,
                programs: blobs,
                notes: entry.notes,
                created: Time(0),
                host: None,
            };
            apply(Command::Put { entry: entry.into(), replaces: Vec::new() });
            parts.push(programs);
        }
        Ok(Bundle { reader, catalog, parts, jobs: index.own.jobs })
    }

    pub fn has(&self, key: &Key) -> bool {
        self.entry(key).is_some()
    }

    /// The first main executable of the key's entry, with its digest. It has been checked by that.
    pub fn find(&self, key: &Key) -> io::Result<Option<(Found, Digest)>> {
        let Some((entry, parts)) = self.entry(key) else { return Ok(None) };
        let executable = Executable::Bytes(self.reader.read(&parts.main[0].executable)?);
        Ok(Some((
            Found { uid: entry.uid, notes: entry.notes.unpack(), executable },
            entry.content(),
        )))
    }

    /// The values that a note has among the other entries of the key's function.
    pub fn notes_near(&self, key: &Key, note: &str) -> Vec<String> {
        let siblings = self.catalog.entries().siblings(Team::DEFAULT, key);
        siblings.filter_map(|entry| entry.notes.get(note)).map(Into::into).collect()
    }

    /// The keys that the job has used, in order. A bundle of one job is for it under any name.
    pub fn expected(&self, job: &str) -> &[String] {
        let only = || self.jobs.values().next().filter(|_| self.jobs.len() == 1);
        self.jobs.get(job).or_else(only).map_or(&[], Vec::as_slice)
    }

    pub fn has_blocks(&self) -> bool {
        self.catalog.blocks().of_team(Team::DEFAULT).next().is_some()
    }

    /// The reason of the block on these bytes, if there is one.
    pub fn why_blocked(&self, content: Digest) -> Option<&str> {
        Some(&self.catalog.blocks().get(Team::DEFAULT.own(content))?.reason)
    }

    /// What a node would say of the miss. `sketch` is that of the missed program, and may be empty.
    pub fn explain(&self, evidence: Evidence, job: &str, sketch: &[u8]) -> Miss {
        let (view, now) = ((&self.catalog, &Grant::default()), evidence.at);
        let mut miss = evidence.explain(view, job, "", now);
        let earlier = miss.nearest.as_ref().and_then(|key| self.entry(key));
        let earlier = earlier.map(|(_, parts)| parts.main[0].compiler_metadata);
        let earlier = earlier.filter(|part| part.size <= sketch::MOST_BYTES as u64);
        let was = earlier.and_then(|part| sketch::unpack(&self.reader.read(&part).ok()?));
        if let Some((was, now)) = was.zip(sketch::unpack(sketch)) {
            why::refine(&mut miss.reasons, &was, &now);
        }
        miss
    }

    fn entry(&self, key: &Key) -> Option<(&Entry, &Programs<Part>)> {
        let entry = self.catalog.entries().rivals(key).next()?;
        Some((entry, &self.parts[entry.uid.0 as usize - 1]))
    }
}
