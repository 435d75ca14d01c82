//! Fetching entries ahead of their jobs: as a guess at a start, or because a user has asked.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use tpucache_core::access::Grant;
use tpucache_core::node::link::Patience;
use tpucache_core::uplink::{Answer, Ask};
use tpucache_core::{Blob, Entry, Error, Key, Locator, Member, Result, limits};
use tpucache_proto::v1::prefetch_progress::Failure;
use tpucache_proto::v1::{PrefetchProgress, PrefetchRequest};

use super::jobs::Jobs;
use super::read::Reads;
use super::request::Responder;
use crate::replica::Replica;
use crate::transfers::Transfers;
use crate::uplink::{Uplink, unexpected};

const REPORT_EVERY: Duration = Duration::from_millis(100);
const KEYS_AT_ONCE: usize = 32;
const NODES_AT_ONCE: usize = 256;

#[derive(Clone)]
pub struct Prefetches {
    pub(crate) jobs: Jobs,
    pub(crate) reads: Reads,
    pub(crate) replica: Arc<Replica>,
    pub(crate) uplink: Arc<Uplink>,
    pub(crate) transfers: Arc<Transfers>,
    pub(crate) me: Member,
}

impl Prefetches {
    /// Returns the keys that it has begun to fetch, or has already.
    pub async fn expect(&self, grant: &Grant, job: &str) -> Vec<String> {
        let Ok((_, job)) = self.jobs.find(grant.team, job).await else { return Vec::new() };
        let is_unread = self.replica.read().backlog().is_unread();
        let look_up = |key: Locator| async move {
            match self.reads.find(grant, &key) {
                None if is_unread => {
                    self.reads.confirm(grant, &key, Patience::Impatient).await.ok()?
                }
                found => found,
            }
        };
        let keys = Vec::from_iter(job.expected().into_iter().cloned().map(Locator::Key));
        let found = stream::iter(keys).map(look_up).buffered(KEYS_AT_ONCE).collect::<Vec<_>>();
        let entries = Vec::from_iter(found.await.into_iter().flatten());
        let executables = entries.iter().filter_map(|entry| entry.blobs().next());
        self.transfers.guess(executables.chain(entries.iter().filter_map(|it| it.sketch())));
        entries.iter().map(|entry| entry.key.prefix().into()).collect()
    }

    pub async fn here(
        &self,
        grant: &Grant,
        request: PrefetchRequest,
        responder: Responder<PrefetchProgress>,
    ) -> Result<()> {
        self.bring(grant, request, vec![self.me.clone()], responder).await
    }

    pub async fn on_nodes(
        &self,
        grant: &Grant,
        request: PrefetchRequest,
        failure_domain: Option<String>,
        responder: Responder<PrefetchProgress>,
    ) -> Result<()> {
        let overview = match self.uplink.query(Ask::Overview, Patience::Normal).await?.answer {
            Answer::Overview(overview) => overview,
            other => return Err(unexpected(&other)),
        };
        let staying = overview.nodes.into_iter().filter(|node| node.contact.up && !node.leaving);
        let mut nodes = Vec::from_iter(staying.map(|node| node.contact.member));
        if let Some(domain) = failure_domain {
            nodes.retain(|node| node.failure_domain == domain);
            if nodes.is_empty() {
                let domain = limits::abridge(&domain);
                return Err(Error::NotFound(format!("no node is up in failure domain {domain:?}")));
            }
        }
        self.bring(grant, request, nodes, responder).await
    }

    async fn bring(
        &self,
        grant: &Grant,
        request: PrefetchRequest,
        nodes: Vec<Member>,
        responder: Responder<PrefetchProgress>,
    ) -> Result<()> {
        let (entries, missing_keys) = self.resolve(grant, request).await?;
        let mut seen = HashSet::new();
        let blobs = entries.iter().flat_map(|entry| entry.blobs()).filter(|&it| seen.insert(it));
        let (blobs, done) = (Vec::from_iter(blobs), AtomicU64::new(0));
        let progress = || PrefetchProgress {
            entries: entries.len() as u64,
            nodes: nodes.len() as u64,
            bytes: blobs.iter().map(|blob| blob.size).sum::<u64>() * nodes.len() as u64,
            done_bytes: done.load(Ordering::Relaxed),
            ..PrefetchProgress::default()
        };
        let each = stream::iter(nodes.clone()).map(|node| self.bring_to(node, &blobs, &done));
        let mut all = std::pin::pin!(each.buffer_unordered(NODES_AT_ONCE).collect::<Vec<_>>());
        let outcomes = loop {
            match tokio::time::timeout(REPORT_EVERY, &mut all).await {
                Ok(outcomes) => break outcomes,
                Err(_) => responder.send(progress()).await,
            }
        };
        let failures = outcomes.into_iter().flatten().collect();
        responder.send(PrefetchProgress { missing_keys, failures, ..progress() }).await;
        Ok(())
    }

    async fn bring_to(&self, node: Member, blobs: &[Blob], done: &AtomicU64) -> Option<Failure> {
        let outcome = match node.id == self.me.id {
            true => self.transfers.prefetch(blobs, done).await,
            false => self.transfers.prefetch_on(&node, blobs, done).await,
        };
        outcome.err().map(|problem| Failure { node: node.name, problem })
    }

    /// The entries that are within reach, and the other keys.
    async fn resolve(
        &self,
        grant: &Grant,
        request: PrefetchRequest,
    ) -> Result<(Vec<Arc<Entry>>, Vec<String>)> {
        let mut keys = request.keys.into_iter().map(Key::try_from).collect::<Result<Vec<_>>>()?;
        if let Some(job) = request.job {
            keys.extend(
                self.jobs.find(grant.team, &limits::job_name(&job)).await?.1.keys().cloned(),
            );
        }
        let look_up = |key: Key| async move {
            let locator = Locator::Key(key.clone());
            Ok(self.reads.confirm(grant, &locator, Patience::Normal).await?.ok_or(key))
        };
        let found: Result<Vec<_>> =
            stream::iter(keys).map(look_up).buffered(KEYS_AT_ONCE).try_collect().await;
        let found = found?;
        let missing = found.iter().filter_map(|it| it.as_ref().err()).map(Key::to_string).collect();
        Ok((found.into_iter().flatten().collect(), missing))
    }
}
