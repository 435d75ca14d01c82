//! Reading: a hit needs only this node, and a miss is confirmed with the leader.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use tpucache_core::catalog::Listing;
use tpucache_core::uplink::{Answer, Ask, SILENCE};
use tpucache_core::{Blob, Entry, Locator, Program, ProgramRef, Result};
use tpucache_proto::{Lookup, v1};

use super::Caller;
use crate::node::{Node, blocking};
use crate::store::{BlobFile, disk_error};
use crate::uplink::{Patience, unexpected};

/// An entry can be replaced, or lose its holder, between the leader's answer and the fetch.
const ATTEMPTS: usize = 3;

#[derive(Clone, Copy, PartialEq)]
pub enum Parts {
    Executable,
    All,
}

/// A program whose blobs are open. A part that is empty or was not asked for has no file.
pub struct Opened {
    pub entry: Arc<Entry>,
    /// `None` if the entry has no such sub-entry.
    pub program: Option<Program<Option<BlobFile>>>,
}

impl Opened {
    pub fn header(&self) -> v1::GetHeader {
        let blobs = self.program.as_ref().map(|program| {
            program.map(|file| file.as_ref().map(BlobFile::blob).unwrap_or_default())
        });
        v1::GetHeader {
            uid: self.entry.uid.0,
            program: blobs.as_ref().map(|blobs| (&blobs.map(|blob| blob.size)).into()),
            digest: Bytes::copy_from_slice(&blobs.unwrap_or_default().executable.digest.0),
            notes: self.entry.notes.unpack(),
            key: Some((&self.entry.key).into()),
        }
    }

    pub fn size(&self) -> u64 {
        self.files().map(|file| file.blob().size).sum()
    }

    /// The open parts, in the order in which they travel.
    pub fn files(&self) -> impl Iterator<Item = &BlobFile> {
        self.program.iter().flat_map(Program::parts).flatten()
    }
}

/// The blobs of a program that have to be opened.
fn wanted(entry: &Entry, at: &ProgramRef, parts: Parts) -> Result<Option<Program<Option<Blob>>>> {
    let mut blobs = entry
        .program(at.core, at.target)?
        .map(|program| program.map(|blob| (blob.size > 0).then_some(*blob)));
    if let Some(blobs) = blobs.as_mut().filter(|_| parts == Parts::Executable) {
        (blobs.compiler_metadata, blobs.host_compute_metadata) = (None, None);
    }
    Ok(blobs)
}

impl Node {
    fn find(&self, locator: &Locator) -> Option<Arc<Entry>> {
        self.replica.read().entries().find(locator).cloned()
    }

    /// A hit that takes no more than opening files. Blocks.
    pub fn open_at_once(&self, at: &ProgramRef, parts: Parts) -> Option<Opened> {
        let entry = self.find(&at.entry)?;
        let mut all_there = true;
        let program = wanted(&entry, at, parts).ok()?.map(|blobs| {
            blobs.map(|blob| {
                self.store.open_verified((*blob)?.digest).or_else(|| {
                    all_there = false;
                    None
                })
            })
        });
        all_there.then_some(Opened { entry, program })
    }

    /// A hit that needs no other node.
    pub async fn open_locally(
        self: &Arc<Self>,
        at: &ProgramRef,
        parts: Parts,
    ) -> Result<Option<Opened>> {
        match self.find(&at.entry) {
            Some(entry) => self.open_blobs(entry, at, parts, false).await,
            None => Ok(None),
        }
    }

    pub async fn open(
        self: &Arc<Self>,
        at: &ProgramRef,
        parts: Parts,
        patience: Patience,
    ) -> Result<Opened> {
        self.open_for(&Caller::default(), at, parts, patience).await
    }

    pub async fn open_for(
        self: &Arc<Self>,
        caller: &Caller,
        at: &ProgramRef,
        parts: Parts,
        patience: Patience,
    ) -> Result<Opened> {
        if let Some(opened) = self.open_locally(at, parts).await? {
            return Ok(opened);
        }
        let started = Instant::now();
        for _ in (0..ATTEMPTS).take_while(|_| started.elapsed() < SILENCE) {
            let Some(entry) = self.resolve(Ask::Resolve(at.entry.clone()), patience).await? else {
                break;
            };
            if let Some(opened) = self.open_blobs(entry, at, parts, true).await? {
                return Ok(opened);
            }
        }
        self.missed(caller, &at.entry);
        Err(at.entry.not_found())
    }

    async fn open_blobs(
        self: &Arc<Self>,
        entry: Arc<Entry>,
        at: &ProgramRef,
        parts: Parts,
        fetch: bool,
    ) -> Result<Option<Opened>> {
        let Some(blobs) = wanted(&entry, at, parts)? else {
            return Ok(Some(Opened { entry, program: None }));
        };
        let mut files = Vec::new();
        for &blob in blobs.parts().into_iter().flatten() {
            let file = if fetch { self.fetch(blob).await? } else { self.stored(blob.digest).await };
            let Some(file) = file else { return Ok(None) };
            files.push(file);
        }
        let mut files = files.into_iter();
        Ok(Some(Opened { entry, program: Some(blobs.map(|blob| blob.and_then(|_| files.next()))) }))
    }

    /// The entry, if the leader confirms that it exists and that its blobs are within reach.
    pub(super) async fn resolve(&self, ask: Ask, patience: Patience) -> Result<Option<Arc<Entry>>> {
        for _ in 0..ATTEMPTS {
            let reply = self.query(ask.clone(), patience).await?;
            let uid = match reply.answer {
                Answer::Found(uid) => uid,
                Answer::Missing => break,
                other => return Err(unexpected(&other)),
            };
            self.catch_up(reply.index).await?;
            if let Some(entry) = self.find(&Locator::Uid(uid)) {
                return Ok(Some(entry));
            }
        }
        Ok(None)
    }

    pub async fn describe(&self, locator: &Locator, patience: Patience) -> Result<Listing> {
        let entry = self.resolve(Ask::Resolve(locator.clone()), patience).await?;
        let listing =
            entry.and_then(|entry| self.replica.read().entries().listing(entry.uid).cloned());
        listing.ok_or_else(|| locator.not_found())
    }

    /// Serves a program by reading all of it into memory.
    pub async fn read_whole(&self, opened: Opened) -> Result<Option<Program<Bytes>>> {
        self.usage.hit(&opened.entry);
        let store = self.store.clone();
        blocking(move || {
            let read = |file: &BlobFile| {
                file.read_all().inspect_err(|error| store.discard(file.blob().digest, error))
            };
            let mut parts = opened
                .files()
                .map(read)
                .collect::<Result<Vec<_>, _>>()
                .map_err(disk_error)?
                .into_iter();
            let mut take = |file: &Option<BlobFile>| {
                file.as_ref().and_then(|_| parts.next()).unwrap_or_default()
            };
            Ok(opened.program.as_ref().map(|program| program.map(&mut take)))
        })
        .await
    }

    /// Reflects every finished write if there is a leader, and lists what the node knows if not.
    pub async fn list(&self, prefix: &str) -> Vec<Listing> {
        if let Err(error) = self.sync(Patience::UpTo(Duration::from_secs(2))).await {
            tracing::debug!("listing the replica as it is: {error}");
        }
        self.replica.read().entries().with_prefix(prefix).cloned().collect()
    }
}

/// Looks programs up from within the node's own process.
#[derive(Clone)]
pub struct InProcess(pub(crate) Arc<Node>);

impl Lookup for InProcess {
    async fn lookup(&self, at: &ProgramRef) -> Result<Option<Program<Bytes>>> {
        self.0.read_whole(self.0.open(at, Parts::All, Patience::Normal).await?).await
    }
}
