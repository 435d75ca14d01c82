//! Sends each call to the first node of the list that answers.
//!
//! Every change carries a request id, so any call may be repeated, through any node.

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Instant;

use tonic::metadata::{AsciiMetadataValue, BinaryMetadataValue, MetadataMap};
use tonic::service::Interceptor;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::Channel;
use tonic::{Request, Status};
use tpucache_core::{Error, Result, limits};
use tpucache_proto::v1::cache_client::CacheClient;
use tpucache_proto::v1::{LocalRequest, local_request, local_response};
use tpucache_proto::{JOB_HEADER, UNCOUNTED_HEADER, status};

use crate::Client;
use crate::address::Address;
use crate::endpoint::{AT_ONCE, Endpoint, Outage};

pub type Grpc = CacheClient<InterceptedService<Channel, Headers>>;

#[derive(Clone)]
pub struct Headers(MetadataMap);

impl Interceptor for Headers {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        request.metadata_mut().as_mut().extend(self.0.clone().into_headers());
        Ok(request)
    }
}

/// Why a call failed.
pub enum Failure {
    /// A node said so, or the call could not be made at all.
    Answer(Error),
    Unreachable(String),
}

impl From<Status> for Failure {
    fn from(status: Status) -> Failure {
        if let Some(error) = status::decode(&status) {
            return Failure::Answer(error);
        }
        let causes =
            std::iter::successors(std::error::Error::source(&status), |cause| cause.source());
        Failure::Unreachable(
            causes.last().map_or_else(|| status.message().into(), ToString::to_string),
        )
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        Failure::Answer(error)
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Error {
        match failure {
            Failure::Answer(error) => error,
            Failure::Unreachable(why) => Error::Unavailable(why),
        }
    }
}

impl Failure {
    pub fn cut_short() -> Failure {
        Failure::Unreachable("the node's answer was cut short".into())
    }
}

impl Client {
    pub(crate) async fn call<T, F>(
        &self,
        attempt: impl Fn(Grpc, Arc<Endpoint>) -> F,
    ) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let headers = self.headers()?;
        let mut order: Vec<_> =
            self.shared.endpoints.iter().map(|endpoint| (endpoint.outage(), endpoint)).collect();
        order.sort_by_key(|(outage, _)| outage.as_ref().map(|outage| outage.hangs));
        let mut complaints = Vec::new();
        for (mut outage, endpoint) in order {
            // A first failure that comes at once may only be the connection to an earlier process.
            for _ in 0..if outage.is_none() { 2 } else { 1 } {
                let grpc = CacheClient::with_interceptor(endpoint.channel(), headers.clone())
                    .max_decoding_message_size(limits::MESSAGE_BYTES);
                let started = Instant::now();
                let answer = tokio::select! {
                    biased;
                    why = self.give_up_on(endpoint), if self.impatient => Err(Failure::Unreachable(why)),
                    answer = attempt(grpc, endpoint.clone()) => answer,
                };
                match answer {
                    Err(Failure::Unreachable(why)) => {
                        if outage.insert(Outage::since(started, why)).hangs {
                            break;
                        }
                    }
                    answer => {
                        endpoint.answered();
                        return answer;
                    }
                }
            }
            if let Some(outage) = outage {
                complaints.push(format!("{} ({})", endpoint.address, outage.why));
                endpoint.failed(outage);
            }
        }
        Err(Failure::Unreachable(format!(
            "cannot reach a node at {}{}",
            complaints.join(" or "),
            self.hint()
        )))
    }

    /// Returns once the node is known to hang. While it is slow the others are probed, so that a
    /// list of nodes that all hang takes hardly longer to get through than one.
    async fn give_up_on(&self, endpoint: &Arc<Endpoint>) -> String {
        if let Ok(why) = tokio::time::timeout(AT_ONCE, endpoint.found_hanging()).await {
            return why;
        }
        for other in &self.shared.endpoints {
            if !Arc::ptr_eq(other, endpoint) {
                other.doubt();
            }
        }
        endpoint.found_hanging().await
    }

    /// A call with one request and one response.
    pub(crate) async fn unary<T, F>(&self, attempt: impl Fn(Grpc) -> F) -> Result<T>
    where
        F: Future<Output = Result<tonic::Response<T>, Status>>,
    {
        let response = self.call(|grpc, _| futures::TryFutureExt::err_into(attempt(grpc))).await?;
        Ok(response.into_inner())
    }

    /// The node in use, if it is on a socket and so takes hot calls.
    pub(crate) fn nearby(&self) -> Option<&Arc<Endpoint>> {
        let in_use = self.shared.endpoints.iter().find(|endpoint| endpoint.outage().is_none());
        in_use.filter(|endpoint| matches!(endpoint.address, Address::Unix(_)))
    }

    pub(crate) async fn ask_nearby(
        &self,
        call: local_request::Call,
    ) -> Option<(local_response::Answer, Option<OwnedFd>)> {
        self.ask(self.nearby()?, call).await
    }

    pub(crate) async fn ask(
        &self,
        endpoint: &Arc<Endpoint>,
        call: local_request::Call,
    ) -> Option<(local_response::Answer, Option<OwnedFd>)> {
        let request = LocalRequest { token: self.shared.token.get().ok()?, call: Some(call) };
        if self.shared.options.may_block {
            return endpoint.ask(&request);
        }
        let endpoint = endpoint.clone();
        tokio::task::spawn_blocking(move || endpoint.ask(&request)).await.ok()?
    }

    fn headers(&self) -> Result<Headers> {
        let mut headers = MetadataMap::new();
        if let Some(bearer) = self.bearer()? {
            headers.insert("authorization", bearer);
        }
        if let Some(job) = self.shared.options.job.as_deref().map(limits::job_name) {
            headers.insert_bin(JOB_HEADER, BinaryMetadataValue::from_bytes(job.as_bytes()));
        }
        if self.uncounted {
            headers.insert(UNCOUNTED_HEADER, AsciiMetadataValue::from_static("1"));
        }
        Ok(Headers(headers))
    }

    fn bearer(&self) -> Result<Option<AsciiMetadataValue>> {
        let token = self.shared.token.get()?;
        if token.is_empty() {
            return Ok(None);
        }
        let header = AsciiMetadataValue::try_from(format!("Bearer {token}"));
        let mut header = header
            .map_err(|_| Error::PermissionDenied("the token is not plain ASCII text".into()))?;
        header.set_sensitive(true);
        Ok(Some(header))
    }

    fn hint(&self) -> &'static str {
        let tcp = self
            .shared
            .endpoints
            .iter()
            .any(|endpoint| matches!(endpoint.address, Address::Tcp(_)));
        match tcp && self.shared.options.authority().is_none() {
            true => "; check that a node listens there, and set TPUCACHE_CA_FILE if it uses TLS",
            false => "; check that a node listens there (`tpucache serve` starts one)",
        }
    }
}
