//! TensorFlow's `GetTpuProgram`, with the statuses that its own server gives.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tonic::codec::CompressionEncoding;
use tonic::service::Routes;
use tonic::{Request, Response, Status};
use tpucache_core::{Error, Locator, ProgramRef, Target, Uid};
use tpucache_proto::status;
use tpucache_proto::tensorflow::get_tpu_program_request::{Program, UidAndIndex};
use tpucache_proto::tensorflow::get_tpu_program_response::Blob;
use tpucache_proto::tensorflow::tpu_compilation_cache_service_external_server as external;
use tpucache_proto::tensorflow::tpu_compilation_cache_service_server as internal;
use tpucache_proto::tensorflow::{FetchTarget, GetTpuProgramRequest, GetTpuProgramResponse};

use super::grpc::{Kept, line};
use super::turns::Turns;
use crate::calls::{Caller, Parts};
use crate::listeners::served::Served;
use tpucache_core::node::link::Patience;

/// What protobuf can carry, less room for the fields around the program.
const RESPONSE_BYTES: u64 = i32::MAX as u64 - 64;
/// A response is one message, so it is made whole in memory.
const READS_AT_ONCE: usize = 4;
const TURN_WITHIN: Duration = Duration::from_secs(300);

pub(super) fn routes(node: &Arc<Served>) -> axum::Router {
    let turns = Turns::new("responses to TensorFlow", READS_AT_ONCE, TURN_WITHIN);
    let service = Arc::new(Service { node: node.clone(), turns });
    // The stock client marks every request as gzip.
    let gzip = CompressionEncoding::Gzip;
    Routes::new(
        external::TpuCompilationCacheServiceExternalServer::from_arc(service.clone())
            .accept_compressed(gzip),
    )
    .add_service(
        internal::TpuCompilationCacheServiceServer::from_arc(service).accept_compressed(gzip),
    )
    .into_axum_router()
}

struct Service {
    node: Arc<Served>,
    turns: Turns,
}

impl Service {
    async fn get(
        &self,
        request: Request<GetTpuProgramRequest>,
    ) -> Result<Response<GetTpuProgramResponse>, Status> {
        let (line, request) = (line(&request), request.into_inner());
        // This port cannot ask for a token, so it serves the default team alone.
        let caller = Caller::default();
        let target = match request.fetch_target() {
            FetchTarget::Invalid => None,
            FetchTarget::Main => Some(Target::Main),
            FetchTarget::Sharding => Some(Target::Sharding),
            FetchTarget::Unsharding => Some(Target::Unsharding),
        };
        let at = locate(request.program, target.unwrap_or_default())?;
        if target.is_none() {
            // An unknown entry or index comes before a bad target.
            let listing =
                self.node.calls.reads.describe(&caller.grant, &at.entry, Patience::Normal).await;
            listing
                .and_then(|listing| listing.entry.program(at.core, at.target).map(drop))
                .map_err(status::encode)?;
            return Err(Status::invalid_argument(format!(
                "invalid fetch target {}",
                request.fetch_target
            )));
        }
        let opened = self
            .node
            .calls
            .reads
            .open(&caller, &at, Parts::All, Patience::Normal)
            .await
            .map_err(status::encode)?;
        let size = opened.size();
        if size > RESPONSE_BYTES {
            return Err(Status::internal(format!(
                "the program has {size} bytes, over this port's limit of {RESPONSE_BYTES}"
            )));
        }
        let turn = self.turns.take(&line).await.map_err(status::encode)?;
        let reading = turn.busy();
        let program = self
            .node
            .calls
            .reads
            .read_whole(caller.team(), opened)
            .await
            .map_err(status::encode)?;
        drop(reading);
        // `proto` is always present, because the stock client aborts on a response of no bytes.
        let blob = |data: Bytes| Some(Blob { data });
        let mut response = Response::new(match program {
            Some(program) => GetTpuProgramResponse {
                proto: blob(program.executable),
                host_compute_metadata: program.host_compute_metadata,
                may_modify_variables: program.may_modify_variables,
                compiler_metadata: blob(program.compiler_metadata)
                    .filter(|blob| !blob.data.is_empty()),
                is_empty: false,
            },
            None => GetTpuProgramResponse { is_empty: true, ..GetTpuProgramResponse::default() },
        });
        response.extensions_mut().insert(Kept::new(turn.into()));
        Ok(response)
    }
}

/// To TensorFlow a malformed key or a negative number is just one that it does not know.
fn locate(program: Option<Program>, target: Target) -> Result<ProgramRef, Status> {
    match program.ok_or_else(|| Status::internal("the request has neither a key nor a uid"))? {
        Program::Key(key) => ProgramRef::from_proto_key(&key, target)
            .map_err(|error| status::encode(Error::NotFound(error.to_string()))),
        Program::UidAndIndex(UidAndIndex { uid, proto_index }) => {
            match (uid.try_into(), proto_index.try_into()) {
                (Ok(uid), Ok(core)) => {
                    Ok(ProgramRef { entry: Locator::Uid(Uid(uid)), core, target })
                }
                _ => Err(Status::not_found(format!(
                    "no program for uid {uid} and index {proto_index}"
                ))),
            }
        }
    }
}

#[tonic::async_trait]
impl external::TpuCompilationCacheServiceExternal for Service {
    async fn get_tpu_program(
        &self,
        request: Request<GetTpuProgramRequest>,
    ) -> Result<Response<GetTpuProgramResponse>, Status> {
        self.get(request).await
    }
}

#[tonic::async_trait]
impl internal::TpuCompilationCacheService for Service {
    async fn get_tpu_program(
        &self,
        request: Request<GetTpuProgramRequest>,
    ) -> Result<Response<GetTpuProgramResponse>, Status> {
        self.get(request).await
    }
}
