//! The `Cache` service: each call checked, converted, and passed to the node.

use std::sync::Arc;
use std::time::Duration;

use futures::{FutureExt, StreamExt, TryFutureExt, stream};
use tonic::{Request, Response, Status, Streaming};
use tpucache_core::node::link::Patience;
use tpucache_core::{Epoch, Error, Locator, ProgramRef, Result, Scope, limits};
use tpucache_proto::local::INLINE_BYTES;
use tpucache_proto::v1::cache_server::Cache;
use tpucache_proto::v1::{self, claim_request, meet_request, put_request, why_request};
use tpucache_proto::{required, status};

use super::gate::Kept;
use super::programs::{send_program, upload};
use super::streams::{Responses, caller, first, line, respond, rest};
use crate::calls::{Caller, Calls, Parts, Put};
use crate::listeners::turns::Turns;
use crate::seams::clock::now;
use crate::seams::memory;

type Reply<T> = Result<Response<T>, Status>;

const UPLOADS: usize = 256;
/// Each of these takes a few megabytes of buffers.
const LARGE_UPLOADS: usize = 8;
const DOWNLOADS: usize = 64;
const LARGE_RESULTS: usize = 16;
const TURN_WITHIN: Duration = Duration::from_secs(60);

pub(super) struct Service {
    calls: Arc<Calls>,
    uploads: Turns,
    large_uploads: Turns,
    downloads: Turns,
    large_results: Arc<Turns>,
}

impl Service {
    pub fn new(calls: Arc<Calls>) -> Service {
        Service {
            calls,
            uploads: Turns::new("uploads", UPLOADS, TURN_WITHIN),
            large_uploads: Turns::new("large uploads", LARGE_UPLOADS, TURN_WITHIN),
            downloads: Turns::new("downloads", DOWNLOADS, TURN_WITHIN),
            large_results: Arc::new(Turns::new("large results", LARGE_RESULTS, TURN_WITHIN)),
        }
    }
}

async fn reply<T>(call: impl Future<Output = Result<T>>) -> Reply<T> {
    call.await.map(Response::new).map_err(status::encode)
}

fn listing<T: Send + 'static>(items: Result<Vec<T>>) -> Reply<Responses<T>> {
    Ok(Response::new(stream::iter(items.map_err(status::encode)?).map(Ok).boxed()))
}

/// Who calls, and with what.
fn parts<T>(request: Request<T>) -> (Caller, T) {
    (caller(&request), request.into_inner())
}

#[tonic::async_trait]
impl Cache for Service {
    type GetStream = Responses<v1::GetResponse>;
    type ListStream = Responses<v1::EntryInfo>;
    type ListBlocksStream = Responses<v1::BlockInfo>;
    type ListFingerprintsStream = Responses<v1::FingerprintInfo>;
    type ClaimStream = Responses<v1::ClaimResponse>;
    type MeetStream = Responses<v1::MeetResponse>;
    type ListJobsStream = Responses<v1::JobSummary>;
    type PrefetchStream = Responses<v1::PrefetchProgress>;
    type PrefetchOnNodesStream = Responses<v1::PrefetchProgress>;

    async fn get(&self, request: Request<v1::GetRequest>) -> Reply<Self::GetStream> {
        let (line, caller, request) = (line(&request), caller(&request), request.into_inner());
        let caller = Caller { slack: request.slack_ms.map(Duration::from_millis), ..caller };
        let parts = if request.executable_only { Parts::Executable } else { Parts::All };
        let (header_only, patience) = (request.header_only, Patience::new(request.impatient));
        let user = (!request.for_a_copy).then_some(caller.team());
        let at = ProgramRef::try_from(request).map_err(status::encode)?;
        let opened =
            self.calls.reads.open(&caller, &at, parts, patience).await.map_err(status::encode)?;
        let turn = match header_only || opened.size() <= INLINE_BYTES {
            true => None,
            false => Some(self.downloads.take(&line).await.map_err(status::encode)?),
        };
        let calls = self.calls.clone();
        let mut response = respond(|responder| async move {
            send_program(&calls.reads, user, opened, header_only, responder).await
        })
        .await;
        turn.map(|turn| response.extensions_mut().insert(Kept::new(turn.into())));
        Ok(response)
    }

    async fn describe(&self, request: Request<v1::DescribeRequest>) -> Reply<v1::EntryInfo> {
        let (caller, request) = parts(request);
        reply(async {
            let (key, patience) = (caller.key(request.key)?, Patience::new(request.impatient));
            let listing =
                self.calls.reads.describe(&caller.grant, &Locator::Key(key), patience).await?;
            Ok(self.calls.activity.describe(&listing).await)
        })
        .await
    }

    async fn glance(&self, request: Request<v1::GlanceRequest>) -> Reply<v1::GlanceResponse> {
        let (caller, request) = parts(request);
        reply(async { self.calls.reads.glance(&caller.grant, request) }).await
    }

    async fn put(&self, request: Request<Streaming<v1::PutRequest>>) -> Reply<v1::PutResponse> {
        let (line, (caller, mut requests)) = (line(&request), parts(request));
        reply(async {
            let turn = self.uploads.take(&line).await?;
            let Some(put_request::Part::Header(header)) = first(&mut requests).await?.part else {
                return Err(Error::invalid("a put must open with its header"));
            };
            let (put, mut turns) = (Put::new(caller, header)?, vec![turn]);
            if put.size() > INLINE_BYTES {
                let _waiting_is_no_stall = turns[0].busy();
                let is_crowded = self.large_uploads.is_full();
                turns.push(self.large_uploads.take(&line).await?);
                // The buffers of a crowd would otherwise add up for seconds after they are freed.
                is_crowded.then(memory::give_back);
            }
            self.calls.writes.put(put, upload(requests, turns).boxed()).await
        })
        .await
    }

    async fn remove(&self, request: Request<v1::RemoveRequest>) -> Reply<v1::RemoveResponse> {
        let (caller, request) = parts(request);
        let removed = self.calls.removals.remove(&caller, request);
        reply(removed.map_ok(|removed| v1::RemoveResponse { removed })).await
    }

    async fn pin(&self, request: Request<v1::PinRequest>) -> Reply<v1::PinResponse> {
        let (caller, request) = parts(request);
        reply(self.calls.removals.pin(&caller, request).map_ok(|found| v1::PinResponse { found }))
            .await
    }

    async fn block(&self, request: Request<v1::BlockRequest>) -> Reply<v1::RemoveResponse> {
        let (caller, request) = parts(request);
        let removed = self.calls.removals.block(&caller, request);
        reply(removed.map_ok(|removed| v1::RemoveResponse { removed })).await
    }

    async fn unblock(&self, request: Request<v1::UnblockRequest>) -> Reply<v1::UnblockResponse> {
        let (caller, request) = parts(request);
        let lifted = self.calls.removals.unblock(&caller, request);
        reply(lifted.map_ok(|lifted| v1::UnblockResponse { lifted })).await
    }

    async fn list_blocks(
        &self,
        request: Request<v1::ListBlocksRequest>,
    ) -> Reply<Self::ListBlocksStream> {
        let (caller, request) = parts(request);
        listing(self.calls.removals.blocks(&caller, &request.content).await)
    }

    async fn list(&self, request: Request<v1::ListRequest>) -> Reply<Self::ListStream> {
        let (caller, request) = parts(request);
        let scope = if request.one_team { Scope::Team(caller.team()) } else { caller.grant.scope };
        let entries = self.calls.reads.list(scope, &request.prefix).await;
        let described = self.calls.activity.describe_all(entries).await;
        Ok(Response::new(stream::iter(described).map(Ok).boxed()))
    }

    async fn claim(
        &self,
        request: Request<Streaming<v1::ClaimRequest>>,
    ) -> Reply<Self::ClaimStream> {
        let (calls, caller, mut requests) =
            (self.calls.clone(), caller(&request), request.into_inner());
        let claim = |responder| async move {
            let Some(claim_request::Step::Start(start)) = first(&mut requests).await?.step else {
                return Err(Error::invalid("a claim must open with `start`"));
            };
            calls.claims.claim(caller, start, rest(requests), responder).await
        };
        Ok(respond(claim).await)
    }

    async fn register_key(
        &self,
        request: Request<v1::RegisterKeyRequest>,
    ) -> Reply<v1::RegisterKeyResponse> {
        let (caller, v1::RegisterKeyRequest { key, intermediate, request_id }) = parts(request);
        reply(async {
            self.calls
                .fingerprints
                .register_key(caller.id(&request_id)?, key, caller.team().own(intermediate))
                .await
                .map(|()| v1::RegisterKeyResponse {})
        })
        .await
    }

    async fn register_value(
        &self,
        request: Request<v1::RegisterValueRequest>,
    ) -> Reply<v1::RegisterValueResponse> {
        let (caller, v1::RegisterValueRequest { intermediate, value, request_id }) = parts(request);
        reply(async {
            let registered = self
                .calls
                .fingerprints
                .register_value(caller.id(&request_id)?, caller.team().own(intermediate), &value)
                .await?;
            Ok(v1::RegisterValueResponse { registered })
        })
        .await
    }

    async fn lookup_fingerprint(
        &self,
        request: Request<v1::LookupFingerprintRequest>,
    ) -> Reply<v1::LookupFingerprintResponse> {
        let key = caller(&request).team().own(request.get_ref().key);
        reply(async {
            Ok(v1::LookupFingerprintResponse { value: self.calls.fingerprints.lookup(key).await? })
        })
        .await
    }

    async fn count_fingerprints(
        &self,
        request: Request<v1::CountFingerprintsRequest>,
    ) -> Reply<v1::CountFingerprintsResponse> {
        let count = self.calls.fingerprints.count(caller(&request).team());
        reply(count.map_ok(|count| v1::CountFingerprintsResponse { count })).await
    }

    async fn list_fingerprints(
        &self,
        request: Request<v1::ListFingerprintsRequest>,
    ) -> Reply<Self::ListFingerprintsStream> {
        listing(self.calls.fingerprints.list(caller(&request).grant.scope).await)
    }

    async fn meet(&self, request: Request<Streaming<v1::MeetRequest>>) -> Reply<Self::MeetStream> {
        let (line, turns, kept) = (line(&request), self.large_results.clone(), Kept::default());
        let place = kept.clone();
        let turn = async move { turns.take(&line).await.map(|turn| drop(place.set(turn))) };
        let (calls, (caller, mut requests)) = (self.calls.clone(), parts(request));
        let meet = |responder| async move {
            let Some(meet_request::Step::Arrive(arrive)) = first(&mut requests).await?.step else {
                return Err(Error::invalid("a meeting must open with `arrive`"));
            };
            calls.meetings.meet(caller, arrive, rest(requests), responder, turn).await
        };
        let mut response = respond(meet).await;
        response.extensions_mut().insert(kept);
        Ok(response)
    }

    async fn describe_group(&self, request: Request<v1::DescribeGroupRequest>) -> Reply<v1::Group> {
        let (caller, request) = parts(request);
        reply(self.calls.meetings.attendance(caller.team(), request.name).ok_into()).await
    }

    async fn status(&self, request: Request<v1::StatusRequest>) -> Reply<v1::StatusResponse> {
        let (Calls { jobs, status, .. }, grant) = (&*self.calls, caller(&request).grant);
        Ok(Response::new(match request.get_ref().for_people {
            true => jobs.catch_up().then(|()| status.with_voters(&grant)).await,
            false => status.of_cluster(&grant).await,
        }))
    }

    async fn list_jobs(
        &self,
        request: Request<v1::ListJobsRequest>,
    ) -> Reply<Self::ListJobsStream> {
        let (caller, v1::ListJobsRequest { within_ms, using }) = parts(request);
        let using = using.map(|key| caller.key(Some(key))).transpose().map_err(status::encode)?;
        let (scope, within) = (caller.grant.scope, within_ms.map(Duration::from_millis));
        listing(Ok(self.calls.jobs.list(scope, within, using.as_ref()).await))
    }

    async fn describe_job(&self, request: Request<v1::DescribeJobRequest>) -> Reply<v1::Job> {
        let (team, name) = (caller(&request).team(), limits::job_name(&request.get_ref().name));
        let job = self.calls.jobs.find(team, &name);
        reply(job.map_ok(|(name, job)| v1::Job::new(team.own(&name), &job))).await
    }

    async fn report_run(&self, request: Request<v1::RunReport>) -> Reply<v1::ReportRunResponse> {
        let reported = self.calls.jobs.report(caller(&request), request.into_inner());
        reply(async { reported.map(|()| v1::ReportRunResponse {}) }).await
    }

    async fn expect(&self, request: Request<v1::ExpectRequest>) -> Reply<v1::ExpectResponse> {
        let (caller, request) = parts(request);
        let keys =
            self.calls.prefetches.expect(&caller.grant, &limits::job_name(&request.job)).await;
        Ok(Response::new(v1::ExpectResponse { keys }))
    }

    async fn prefetch(&self, request: Request<v1::PrefetchRequest>) -> Reply<Self::PrefetchStream> {
        let (calls, (caller, request)) = (self.calls.clone(), parts(request));
        Ok(respond(|responder| async move {
            calls.prefetches.here(&caller.grant, request, responder).await
        })
        .await)
    }

    async fn prefetch_on_nodes(
        &self,
        request: Request<v1::PrefetchOnNodesRequest>,
    ) -> Reply<Self::PrefetchOnNodesStream> {
        let (calls, (caller, request)) = (self.calls.clone(), parts(request));
        let prefetch = |responder| async move {
            let entries = required(request.entries, "entries")?;
            calls
                .prefetches
                .on_nodes(&caller.grant, entries, request.failure_domain, responder)
                .await
        };
        Ok(respond(prefetch).await)
    }

    async fn flush(&self, request: Request<v1::FlushRequest>) -> Reply<v1::FlushResponse> {
        let (caller, request) = parts(request);
        reply(self.calls.flusher.flush(caller.grant.scope, request)).await
    }

    async fn activity(&self, request: Request<v1::ActivityRequest>) -> Reply<v1::ActivityResponse> {
        Ok(Response::new(self.calls.activity.summary(caller(&request).grant.scope).await))
    }

    async fn why(&self, request: Request<v1::WhyRequest>) -> Reply<v1::WhyResponse> {
        let (caller, v1::WhyRequest { about, diff }) = parts(request);
        reply(async {
            match required(about, "key or job")? {
                why_request::About::Key(key) => {
                    self.calls.misses.of_key(&caller.grant, key.try_into()?, diff).await
                }
                why_request::About::Job(job) => {
                    Ok(self.calls.misses.of_job(caller.team(), limits::job_name(&job)).await)
                }
            }
        })
        .await
    }

    async fn report_misses(
        &self,
        request: Request<v1::ReportMissesRequest>,
    ) -> Reply<v1::ReportMissesResponse> {
        let (caller, reports) = (caller(&request), request.into_inner().reports);
        reply(async {
            let evidence = reports.into_iter().map(|mut report| {
                let sketch = std::mem::take(&mut report.sketch);
                Ok((report.into_evidence(caller.team(), now())?, sketch))
            });
            let evidence = evidence.collect::<Result<_>>()?;
            let misses = self.calls.misses.reported(&caller, evidence).await;
            Ok(v1::ReportMissesResponse { misses: misses.into_iter().map(Into::into).collect() })
        })
        .await
    }

    async fn report(&self, request: Request<v1::ReportRequest>) -> Reply<v1::ReportResponse> {
        self.calls.misses.note_inactive(caller(&request), request.get_ref());
        Ok(Response::new(v1::ReportResponse {}))
    }

    async fn recover(&self, request: Request<v1::RecoverRequest>) -> Reply<v1::RecoverResponse> {
        let (by, request) = parts(request);
        let log = |done: &v1::RecoverResponse| {
            if let Some(epoch) = done.epoch.map(Epoch::from) {
                tracing::warn!(%epoch, source = done.source, by = by.to_string(), "recovered the cluster");
            }
        };
        reply(self.calls.recovery.recover(request).inspect_ok(log)).await
    }

    async fn commit_upgrade(
        &self,
        _: Request<v1::CommitUpgradeRequest>,
    ) -> Reply<v1::CommitUpgradeResponse> {
        reply(async {
            Ok(v1::CommitUpgradeResponse { protocol: self.calls.writes.commit_upgrade().await? })
        })
        .await
    }
}
