//! The `Cache` service: each call checked, converted, and passed to the node.

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use tonic::{Request, Response, Status, Streaming};
use tpucache_core::catalog::Command;
use tpucache_core::uplink::{Answer, Ask};
use tpucache_core::why::About;
use tpucache_core::{Error, Locator, ProgramRef, Result, limits};
use tpucache_proto::local::INLINE_BYTES;
use tpucache_proto::v1::cache_server::Cache;
use tpucache_proto::v1::{self, put_request, remove_request, why_request};
use tpucache_proto::{required, status};

use super::programs::{send_program, upload};
use super::{Responses, caller, claim, first, line, meet, respond};
use crate::calls::{Parts, id, key};
use crate::node::{Node, now};
use crate::recovery;
use crate::serve::turns::Turns;
use crate::uplink::Patience;

type Reply<T> = Result<Response<T>, Status>;

/// An upload takes a thread, and either takes a few megabytes of buffers.
const UPLOADS: usize = 256;
const DOWNLOADS: usize = 64;
const UPLOAD_TURN_WITHIN: Duration = Duration::from_secs(5);
const DOWNLOAD_TURN_WITHIN: Duration = Duration::from_secs(60);

pub(super) struct Service {
    node: Arc<Node>,
    uploads: Turns,
    downloads: Turns,
}

impl Service {
    pub fn new(node: Arc<Node>) -> Service {
        Service {
            node,
            uploads: Turns::new("uploads", UPLOADS, UPLOAD_TURN_WITHIN),
            downloads: Turns::new("downloads", DOWNLOADS, DOWNLOAD_TURN_WITHIN),
        }
    }
}

async fn reply<T>(call: impl Future<Output = Result<T>>) -> Reply<T> {
    call.await.map(Response::new).map_err(status::encode)
}

#[tonic::async_trait]
impl Cache for Service {
    type GetStream = Responses<v1::GetResponse>;
    type ListStream = Responses<v1::EntryInfo>;
    type ClaimStream = Responses<v1::ClaimResponse>;
    type MeetStream = Responses<v1::MeetResponse>;

    async fn get(&self, request: Request<v1::GetRequest>) -> Reply<Self::GetStream> {
        let (line, caller, request) = (line(&request), caller(&request), request.into_inner());
        let parts = if request.executable_only { Parts::Executable } else { Parts::All };
        let (header_only, patience) = (request.header_only, Patience::new(request.impatient));
        let at = ProgramRef::try_from(request).map_err(status::encode)?;
        let opened =
            self.node.open_for(&caller, &at, parts, patience).await.map_err(status::encode)?;
        let turn = match header_only || opened.size() <= INLINE_BYTES {
            true => None,
            false => Some(self.downloads.take(&line).await.map_err(status::encode)?),
        };
        let mut response =
            respond(|responder| send_program(self.node.clone(), opened, header_only, responder))
                .await;
        turn.map(|turn| response.extensions_mut().insert(Arc::new(turn)));
        Ok(response)
    }

    async fn describe(&self, request: Request<v1::DescribeRequest>) -> Reply<v1::EntryInfo> {
        let request = request.into_inner();
        reply(async {
            let listing = self
                .node
                .describe(&Locator::Key(key(request.key)?), Patience::new(request.impatient))
                .await?;
            let hits = self.node.fresh_hits(Some(listing.entry.uid)).await;
            Ok(hits.describe(&self.node.replica.read(), &listing))
        })
        .await
    }

    async fn glance(&self, request: Request<v1::GlanceRequest>) -> Reply<v1::GlanceResponse> {
        reply(async { self.node.glance(request.into_inner()) }).await
    }

    async fn put(&self, request: Request<Streaming<v1::PutRequest>>) -> Reply<v1::PutResponse> {
        let (line, mut requests) = (line(&request), request.into_inner());
        reply(async {
            let turn = self.uploads.take(&line).await?;
            let Some(put_request::Part::Header(header)) = first(&mut requests).await?.part else {
                return Err(Error::invalid("a put must open with its header"));
            };
            self.node.put(header.try_into()?, upload(requests, turn).boxed()).await
        })
        .await
    }

    async fn remove(&self, request: Request<v1::RemoveRequest>) -> Reply<v1::RemoveResponse> {
        let request = request.into_inner();
        reply(async {
            let command = match required(request.which, "key or prefix")? {
                remove_request::Which::Key(key) => Command::Remove(key.try_into()?),
                remove_request::Which::Prefix(prefix) => {
                    limits::KEY.check(prefix.len() as u64)?;
                    Command::RemovePrefix(prefix)
                }
            };
            let removed = self
                .node
                .remove(id(&request.request_id)?, command, Patience::new(request.impatient))
                .await?;
            Ok(v1::RemoveResponse { removed })
        })
        .await
    }

    async fn pin(&self, request: Request<v1::PinRequest>) -> Reply<v1::PinResponse> {
        let request = request.into_inner();
        reply(async {
            let pinning =
                self.node.pin(id(&request.request_id)?, key(request.key)?, request.pinned);
            Ok(v1::PinResponse { found: pinning.await? })
        })
        .await
    }

    async fn list(&self, request: Request<v1::ListRequest>) -> Reply<Self::ListStream> {
        let entries = self.node.list(&request.get_ref().prefix).await;
        let (node, hits) = (self.node.clone(), self.node.fresh_hits(None).await);
        let describe = move |listing| Ok(hits.describe(&node.replica.read(), &listing));
        Ok(Response::new(stream::iter(entries).map(describe).boxed()))
    }

    async fn claim(
        &self,
        request: Request<Streaming<v1::ClaimRequest>>,
    ) -> Reply<Self::ClaimStream> {
        Ok(respond(|responder| {
            claim::run(self.node.clone(), caller(&request), request.into_inner(), responder)
        })
        .await)
    }

    async fn register_key(
        &self,
        request: Request<v1::RegisterKeyRequest>,
    ) -> Reply<v1::RegisterKeyResponse> {
        let v1::RegisterKeyRequest { key, intermediate, request_id } = request.into_inner();
        reply(async {
            self.node
                .register_key(id(&request_id)?, key, intermediate)
                .await
                .map(|()| v1::RegisterKeyResponse {})
        })
        .await
    }

    async fn register_value(
        &self,
        request: Request<v1::RegisterValueRequest>,
    ) -> Reply<v1::RegisterValueResponse> {
        let v1::RegisterValueRequest { intermediate, value, request_id } = request.into_inner();
        reply(async {
            let registered =
                self.node.register_value(id(&request_id)?, intermediate, &value).await?;
            Ok(v1::RegisterValueResponse { registered })
        })
        .await
    }

    async fn lookup_fingerprint(
        &self,
        request: Request<v1::LookupFingerprintRequest>,
    ) -> Reply<v1::LookupFingerprintResponse> {
        let key = request.get_ref().key;
        reply(async {
            Ok(v1::LookupFingerprintResponse { value: self.node.lookup_fingerprint(key).await? })
        })
        .await
    }

    async fn count_fingerprints(
        &self,
        _: Request<v1::CountFingerprintsRequest>,
    ) -> Reply<v1::CountFingerprintsResponse> {
        reply(async {
            Ok(v1::CountFingerprintsResponse { count: self.node.count_fingerprints().await? })
        })
        .await
    }

    async fn meet(&self, request: Request<Streaming<v1::MeetRequest>>) -> Reply<Self::MeetStream> {
        Ok(respond(|responder| meet::run(self.node.clone(), request.into_inner(), responder)).await)
    }

    async fn describe_group(&self, request: Request<v1::DescribeGroupRequest>) -> Reply<v1::Group> {
        let name = request.into_inner().name;
        reply(async {
            limits::GROUP_NAME.check_nonempty(name.len() as u64)?;
            match self.node.query(Ask::Attendance(name.clone()), Patience::Normal).await?.answer {
                Answer::Attendance(attendance) => Ok(attendance.into()),
                _ => Err(Error::NotFound(format!("no group {name:?} is gathering"))),
            }
        })
        .await
    }

    async fn status(&self, _: Request<v1::StatusRequest>) -> Reply<v1::StatusResponse> {
        Ok(Response::new(self.node.status().await))
    }

    async fn activity(&self, _: Request<v1::ActivityRequest>) -> Reply<v1::ActivityResponse> {
        Ok(Response::new(self.node.activity().await))
    }

    async fn why(&self, request: Request<v1::WhyRequest>) -> Reply<v1::WhyResponse> {
        reply(async {
            let about = match required(request.into_inner().about, "key or job")? {
                why_request::About::Key(key) => About::Key(key.try_into()?),
                why_request::About::Job(job) => About::Job(limits::job_name(&job)),
            };
            Ok(self.node.why(about).await)
        })
        .await
    }

    async fn report_misses(
        &self,
        request: Request<v1::ReportMissesRequest>,
    ) -> Reply<v1::ReportMissesResponse> {
        let (caller, reports) = (caller(&request), request.into_inner().reports);
        reply(async {
            let evidence = reports.into_iter().map(|report| report.into_evidence(now()));
            let misses = self.node.explain(&caller, evidence.collect::<Result<Vec<_>>>()?);
            Ok(v1::ReportMissesResponse { misses: misses.into_iter().map(Into::into).collect() })
        })
        .await
    }

    async fn report(&self, request: Request<v1::ReportRequest>) -> Reply<v1::ReportResponse> {
        self.node.note_inactive(caller(&request), request.get_ref());
        Ok(Response::new(v1::ReportResponse {}))
    }

    async fn recover(&self, request: Request<v1::RecoverRequest>) -> Reply<v1::RecoverResponse> {
        let (node, request) = (self.node.clone(), request.into_inner());
        // A caller that hangs up must not leave the node between two epochs.
        let recovery =
            self.node.tasks.spawn(async move { recovery::recover(&node, request).await });
        reply(async { recovery.await.map_err(|_| Error::unavailable("the node is stopping"))? })
            .await
    }
}
