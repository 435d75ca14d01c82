//! Reading: a hit needs only this node, and a miss is confirmed with the leader.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::FutureExt;
use futures::future::{join, try_join_all};
use tokio::time::{Instant, timeout};
use tpucache_core::access::Grant;
use tpucache_core::catalog::{BucketCommand, Command, Listing};
use tpucache_core::node::link::Patience;
use tpucache_core::pace::Wait;
use tpucache_core::uplink::{Answer, Ask, SILENCE};
use tpucache_core::{Blob, Entry, Locator, Program, ProgramRef, Result, Scope, Team};
use tpucache_proto::{Lookup, v1};

use super::request::Caller;
use super::why::Misses;
use crate::replica::Replica;
use crate::seams::threads::blocking;
use crate::store::{BlobFile, Store, disk_error};
use crate::transfers::{Transfers, too_slow};
use crate::uplink::{Uplink, unexpected};
use crate::usage::Usage;

/// An entry can be replaced, or lose its holder, between the leader's answer and the fetch.
const ATTEMPTS: usize = 3;
/// A listing gives what has been read of the bucket after this long.
const SCAN_WITHIN: Duration = Duration::from_secs(120);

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

async fn open_blobs<F: Future<Output = Result<Option<BlobFile>>>>(
    entry: Arc<Entry>,
    at: &ProgramRef,
    parts: Parts,
    open: impl Fn(Blob) -> F,
) -> Result<Option<Opened>> {
    let Some(blobs) = wanted(&entry, at, parts)? else {
        return Ok(Some(Opened { entry, program: None }));
    };
    let mut files = Vec::new();
    for &blob in blobs.parts().into_iter().flatten() {
        let Some(file) = open(blob).await? else { return Ok(None) };
        files.push(file);
    }
    let mut files = files.into_iter();
    Ok(Some(Opened { entry, program: Some(blobs.map(|blob| blob.and_then(|_| files.next()))) }))
}

#[derive(Clone)]
pub struct Reads {
    pub(crate) replica: Arc<Replica>,
    pub(crate) uplink: Arc<Uplink>,
    pub(crate) store: Arc<Store>,
    pub(crate) transfers: Arc<Transfers>,
    pub(crate) usage: Arc<Usage>,
    pub(crate) misses: Misses,
}

impl Reads {
    pub fn find(&self, grant: &Grant, locator: &Locator) -> Option<Arc<Entry>> {
        grant.find(&self.replica.read(), locator).cloned()
    }

    /// The entry that a lookup comes to, if the leader confirms it and its blobs are within reach.
    pub(super) async fn confirm(
        &self,
        grant: &Grant,
        locator: &Locator,
        patience: Patience,
    ) -> Result<Option<Arc<Entry>>> {
        let places = match locator {
            Locator::Key(key) => grant.places(key).map(Locator::Key).collect(),
            Locator::Uid(_) => vec![locator.clone()],
        };
        let ask = |it| resolve(&self.uplink, &self.replica, Ask::Resolve(it), patience);
        let found = try_join_all(places.into_iter().map(ask)).await?;
        Ok(found.into_iter().flatten().find(|entry| grant.may_read(&self.replica.read(), entry)))
    }

    /// A hit that takes no more than opening files. Blocks.
    pub fn open_at_once(&self, grant: &Grant, at: &ProgramRef, parts: Parts) -> Option<Opened> {
        let entry = self.find(grant, &at.entry)?;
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
        &self,
        grant: &Grant,
        at: &ProgramRef,
        parts: Parts,
    ) -> Result<Option<Opened>> {
        match self.find(grant, &at.entry) {
            Some(entry) => {
                open_blobs(entry, at, parts, |blob: Blob| self.store.checked(blob.digest).map(Ok))
                    .await
            }
            None => Ok(None),
        }
    }

    pub async fn open(
        &self,
        caller: &Caller,
        at: &ProgramRef,
        parts: Parts,
        patience: Patience,
    ) -> Result<Opened> {
        let wait = |entry: &Entry| {
            caller.slack.map(|slack| Wait { compile_time: entry.compile_time(), slack })
        };
        let grant = &caller.grant;
        let limit = self
            .find(grant, &at.entry)
            .and_then(|entry| wait(&entry).map(|it| it.for_disk(entry.size())));
        let local = timeout(limit.unwrap_or(Duration::MAX), self.open_locally(grant, at, parts));
        if let Some(opened) = local.await.map_err(|_| too_slow())?? {
            return Ok(opened);
        }
        let started = Instant::now();
        for _ in (0..ATTEMPTS).take_while(|_| started.elapsed() < SILENCE) {
            let confirmed = self.confirm(grant, &at.entry, patience);
            let Some(entry) =
                join(confirmed, async { self.fetch_ahead(grant, at, parts) }).await.0?
            else {
                break;
            };
            let wait = wait(&entry);
            let fetch = |blob| {
                let wait = wait.as_ref();
                async move {
                    match wait {
                        Some(wait) => self.transfers.fetch_unless_slow(blob, wait).await,
                        None => self.transfers.fetch(blob).await,
                    }
                }
            };
            if let Some(opened) = open_blobs(entry, at, parts, fetch).await? {
                // An entry is lost with any of its blobs, so the sketch follows the executable.
                self.transfers.guess(opened.entry.sketch());
                return Ok(opened);
            }
        }
        self.misses.missed(caller, &at.entry);
        Err(at.entry.not_found())
    }

    /// Saves a round trip, since the leader nearly always confirms the entry that the replica has.
    fn fetch_ahead(&self, grant: &Grant, at: &ProgramRef, parts: Parts) {
        let entry = self.find(grant, &at.entry).filter(|_| self.uplink.has_leader());
        if let Some(Ok(Some(blobs))) = entry.map(|entry| wanted(&entry, at, parts)) {
            blobs.parts().into_iter().flatten().for_each(|&blob| self.transfers.start(blob));
        }
    }

    /// For a worker whose copy of the program has failed its hash.
    pub async fn open_mended(&self, caller: &Caller, at: &ProgramRef) -> Result<Opened> {
        let entry = self.find(&caller.grant, &at.entry).ok_or_else(|| at.entry.not_found())?;
        let parts = Parts::Executable;
        open_blobs(entry, at, parts, |blob: Blob| self.store.checked_again(blob.digest).map(Ok))
            .await?;
        self.open(caller, at, parts, Patience::Impatient).await
    }

    pub async fn describe(
        &self,
        grant: &Grant,
        locator: &Locator,
        patience: Patience,
    ) -> Result<Listing> {
        let entry = self.confirm(grant, locator, patience).await?;
        let listing =
            entry.and_then(|entry| self.replica.read().entries().listing(entry.uid).cloned());
        listing.ok_or_else(|| locator.not_found())
    }

    pub fn count_hit(&self, reader: Team, opened: &Opened) {
        self.usage.hit(reader, &opened.entry);
        opened.files().for_each(|file| self.store.note_read(file.blob().digest));
    }

    /// Serves a program by reading all of it into memory.
    pub async fn read_whole(&self, reader: Team, opened: Opened) -> Result<Option<Program<Bytes>>> {
        self.count_hit(reader, &opened);
        let mut parts = Vec::new();
        for mut file in Vec::from_iter(opened.files().cloned()) {
            parts.push(self.read_mending(&mut file, BlobFile::read_all).await?);
        }
        let mut parts = parts.into_iter();
        let mut take =
            |file: &Option<BlobFile>| file.as_ref().and_then(|_| parts.next()).unwrap_or_default();
        Ok(opened.program.as_ref().map(|program| program.map(&mut take)))
    }

    /// If the file turns out damaged, a good copy takes its place.
    pub async fn read_mending<T: Send + 'static>(
        &self,
        file: &mut BlobFile,
        read: impl Fn(&BlobFile) -> std::io::Result<T> + Clone + Send + 'static,
    ) -> Result<T> {
        let (first, read_first) = (file.clone(), read.clone());
        if let Ok(bytes) = blocking(move || read_first(&first)).await {
            return Ok(bytes);
        }
        *file = self.transfers.mended(file.blob()).await?;
        let second = file.clone();
        blocking(move || read(&second)).await.map_err(disk_error)
    }

    /// Reflects every finished write if there is a leader, and lists what the node knows if not.
    pub async fn list(&self, scope: Scope, prefix: &str) -> Vec<Listing> {
        if let Err(error) = self.catch_up().await {
            tracing::debug!("listing the replica as it is: {error}");
        }
        self.replica.read().entries().with_prefix(scope, prefix).cloned().collect()
    }

    /// A cluster that reads its bucket on demand reads all of it for a listing.
    async fn catch_up(&self) -> Result<()> {
        self.uplink.sync(Patience::UpTo(Duration::from_secs(2))).await?;
        if !self.replica.read().backlog().is_unread() {
            return Ok(());
        }
        self.uplink.commit(Command::Bucket(BucketCommand::Scan)).await?;
        let loaded = || self.replica.wait_for(|catalog| catalog.backlog().is_loaded());
        let started = Instant::now();
        while timeout(SILENCE, loaded()).await.is_err() && started.elapsed() < SCAN_WITHIN {
            match self.uplink.consult(Ask::Overview).await {
                Some(Answer::Overview(overview)) if overview.bucket_problem.is_none() => {}
                _ => break,
            }
        }
        Ok(())
    }
}

/// Looks programs up from within the node's own process.
#[derive(Clone)]
pub struct InProcess(pub(crate) Reads);

impl Lookup for InProcess {
    async fn lookup(&self, at: &ProgramRef) -> Result<Option<Program<Bytes>>> {
        let opened = self.0.open(&Caller::default(), at, Parts::All, Patience::Normal).await?;
        self.0.read_whole(Team::DEFAULT, opened).await
    }
}

/// The entry, if the leader confirms that it exists and that its blobs are within reach.
pub(super) async fn resolve(
    uplink: &Uplink,
    replica: &Replica,
    ask: Ask,
    patience: Patience,
) -> Result<Option<Arc<Entry>>> {
    for _ in 0..ATTEMPTS {
        let reply = uplink.query(ask.clone(), patience).await?;
        let uid = match reply.answer {
            Answer::Found(uid) => uid,
            Answer::Missing => break,
            other => return Err(unexpected(&other)),
        };
        uplink.catch_up(reply.index).await?;
        if let Some(entry) = replica.read().entries().get(uid).cloned() {
            return Ok(Some(entry));
        }
    }
    Ok(None)
}
