//! The `Cache` service: each call checked, converted, and passed to the node.

use std::sync::Arc;

use futures::{StreamExt, stream};
use tonic::{Request, Response, Status, Streaming};
use tpucache_core::catalog::Command;
use tpucache_core::chunks::CHUNK_BYTES;
use tpucache_core::uplink::{Answer, Ask};
use tpucache_core::{Error, Key, Locator, ProgramRef, RequestId, Result, Uid, limits};
use tpucache_proto::v1::cache_server::Cache;
use tpucache_proto::v1::{self, get_response, put_request, remove_request};
use tpucache_proto::{PIECE_BYTES, request_id, required, status};

use super::{Responder, Responses, broken, claim, first, meet, respond};
use crate::calls::{Opened, Parts, Put};
use crate::node::{Node, blocking, new_request_id};
use crate::recovery;
use crate::store::disk_error;
use crate::uplink::Patience;

type Reply<T> = Result<Response<T>, Status>;

pub(super) struct Service(pub Arc<Node>);

async fn reply<T>(call: impl Future<Output = Result<T>>) -> Reply<T> {
    call.await.map(Response::new).map_err(status::encode)
}

pub(super) fn id(given: &[u8]) -> Result<RequestId> {
    Ok(request_id(given)?.unwrap_or_else(new_request_id))
}

pub(super) fn key(key: Option<v1::Key>) -> Result<Key> {
    required(key, "key")?.try_into()
}

#[tonic::async_trait]
impl Cache for Service {
    type GetStream = Responses<v1::GetResponse>;
    type ListStream = Responses<v1::EntryInfo>;
    type ClaimStream = Responses<v1::ClaimResponse>;
    type MeetStream = Responses<v1::MeetResponse>;

    async fn get(&self, request: Request<v1::GetRequest>) -> Reply<Self::GetStream> {
        let request = request.into_inner();
        let parts = if request.executable_only { Parts::Executable } else { Parts::All };
        let (header_only, patience) = (request.header_only, Patience::new(request.impatient));
        let at = ProgramRef::try_from(request).map_err(status::encode)?;
        let opened = self.0.open(&at, parts, patience).await.map_err(status::encode)?;
        Ok(respond(|responder| send_program(self.0.clone(), opened, header_only, responder)).await)
    }

    async fn describe(&self, request: Request<v1::DescribeRequest>) -> Reply<v1::EntryInfo> {
        let request = request.into_inner();
        reply(async {
            let entry = self
                .0
                .describe(&Locator::Key(key(request.key)?), Patience::new(request.impatient))
                .await?;
            Ok((&*entry).into())
        })
        .await
    }

    async fn put(&self, request: Request<Streaming<v1::PutRequest>>) -> Reply<v1::PutResponse> {
        let mut requests = request.into_inner();
        reply(async {
            let Some(put_request::Part::Header(header)) = first(&mut requests).await?.part else {
                return Err(Error::invalid("a put must open with its header"));
            };
            let put = Put {
                id: id(&header.request_id)?,
                sizes: header.sizes(),
                key: key(header.key)?,
                notes: header.notes,
                replaces: (header.replaces != 0).then_some(Uid(header.replaces)),
                wait: !header.no_wait,
                probe: header.probe,
                patience: Patience::new(header.impatient),
            };
            let data = requests.map(|request| match request.map_err(broken)?.part {
                Some(put_request::Part::Data(data)) => Ok(data),
                _ => Err(Error::invalid("only data may follow a put's header")),
            });
            self.0.put(put, data).await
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
                .0
                .remove(id(&request.request_id)?, command, Patience::new(request.impatient))
                .await?;
            Ok(v1::RemoveResponse { removed })
        })
        .await
    }

    async fn list(&self, request: Request<v1::ListRequest>) -> Reply<Self::ListStream> {
        let entries = self.0.list(&request.get_ref().prefix).await;
        Ok(Response::new(stream::iter(entries).map(|entry| Ok((&*entry).into())).boxed()))
    }

    async fn claim(
        &self,
        request: Request<Streaming<v1::ClaimRequest>>,
    ) -> Reply<Self::ClaimStream> {
        Ok(respond(|responder| claim::run(self.0.clone(), request.into_inner(), responder)).await)
    }

    async fn register_key(
        &self,
        request: Request<v1::RegisterKeyRequest>,
    ) -> Reply<v1::RegisterKeyResponse> {
        let v1::RegisterKeyRequest { key, intermediate, request_id } = request.into_inner();
        reply(async {
            self.0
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
            let registered = self.0.register_value(id(&request_id)?, intermediate, &value).await?;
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
            Ok(v1::LookupFingerprintResponse { value: self.0.lookup_fingerprint(key).await? })
        })
        .await
    }

    async fn count_fingerprints(
        &self,
        _: Request<v1::CountFingerprintsRequest>,
    ) -> Reply<v1::CountFingerprintsResponse> {
        reply(async {
            Ok(v1::CountFingerprintsResponse { count: self.0.count_fingerprints().await? })
        })
        .await
    }

    async fn meet(&self, request: Request<Streaming<v1::MeetRequest>>) -> Reply<Self::MeetStream> {
        Ok(respond(|responder| meet::run(self.0.clone(), request.into_inner(), responder)).await)
    }

    async fn describe_group(&self, request: Request<v1::DescribeGroupRequest>) -> Reply<v1::Group> {
        let name = request.into_inner().name;
        reply(async {
            limits::GROUP_NAME.check_nonempty(name.len() as u64)?;
            match self.0.query(Ask::Attendance(name.clone()), Patience::Normal).await?.answer {
                Answer::Attendance(attendance) => Ok(attendance.into()),
                _ => Err(Error::NotFound(format!("no group {name:?} is gathering"))),
            }
        })
        .await
    }

    async fn status(&self, _: Request<v1::StatusRequest>) -> Reply<v1::StatusResponse> {
        Ok(Response::new(self.0.status().await))
    }

    async fn report(&self, request: Request<v1::ReportRequest>) -> Reply<v1::ReportResponse> {
        let [worker, problem] = [&request.get_ref().worker, &request.get_ref().problem]
            .map(|text| limits::abridge(text));
        tracing::warn!(?worker, ?problem, "a worker cannot use the cache");
        Ok(Response::new(v1::ReportResponse {}))
    }

    async fn recover(&self, request: Request<v1::RecoverRequest>) -> Reply<v1::RecoverResponse> {
        let (node, dry_run) = (self.0.clone(), request.get_ref().dry_run);
        // A caller that hangs up must not leave the node between two epochs.
        let recovery = self.0.tasks.spawn(async move { recovery::recover(&node, dry_run).await });
        reply(async { recovery.await.map_err(|_| Error::unavailable("the node is stopping"))? })
            .await
    }
}

async fn send_program(
    node: Arc<Node>,
    opened: Opened,
    header_only: bool,
    responder: Responder<v1::GetResponse>,
) -> Result<()> {
    let message = |part| v1::GetResponse { part: Some(part) };
    responder.send(message(get_response::Part::Header(opened.header()))).await;
    let files: Vec<_> = opened.files().filter(|_| !header_only).cloned().collect();
    for file in files {
        let (chunks, per_piece) = (file.outline.chunks(), PIECE_BYTES / CHUNK_BYTES);
        for start in (0..chunks).step_by(per_piece) {
            let reader = file.clone();
            let piece = blocking(move || reader.read(start..chunks.min(start + per_piece))).await;
            let piece = piece
                .inspect_err(|error| node.store.discard(file.blob().digest, error))
                .map_err(disk_error)?;
            responder.send(message(get_response::Part::Data(piece.into()))).await;
        }
    }
    Ok(())
}
