//! Sends each call to the first node of the list that answers.
//!
//! Every change carries a request id, so any call may be repeated, through any node.

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tonic::metadata::{AsciiMetadataValue, BinaryMetadataValue, MetadataMap};
use tonic::service::Interceptor;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::Channel;
use tonic::{Request, Status};
use tpucache_core::{Error, Result, Team, limits};
use tpucache_proto::v1::cache_client::CacheClient;
use tpucache_proto::v1::{LocalRequest, local_request, local_response};
use tpucache_proto::{JOB_HEADER, TEAM_HEADER, UNCOUNTED_HEADER};

use crate::address::{self, Address};
use crate::endpoint::{AT_ONCE, Endpoint, Outage};
use crate::failure::Failure;
use crate::options::Options;
use crate::slack::Slack;
use crate::token::Token;
use crate::trust::Trust;

pub type Grpc = CacheClient<InterceptedService<Channel, Headers>>;

#[derive(Clone)]
pub struct Headers(MetadataMap);

impl Interceptor for Headers {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        request.metadata_mut().as_mut().extend(self.0.clone().into_headers());
        Ok(request)
    }
}

/// A client's nodes, and the manner in which one clone of that client calls them.
#[derive(Clone)]
pub struct Caller {
    shared: Arc<Shared>,
    job: Option<Arc<str>>,
    team: Option<Arc<str>>,
    /// Whether a call fails at once while its node is known to hang or to have no leader.
    pub impatient: bool,
    /// Whether the node is asked not to count or remember misses.
    uncounted: bool,
    /// Whether a lease depends on this process using the CPU.
    pub watched: bool,
    /// The most slack that one call may take. Only a worker that can compile instead has any.
    most_slack: Option<Duration>,
}

struct Shared {
    options: Options,
    endpoints: Vec<Arc<Endpoint>>,
    token: Token,
    slack: Slack,
}

impl Caller {
    pub fn new(options: Options) -> Result<Caller> {
        let addresses = match options.without_a_node {
            true => Vec::new(),
            false => address::parse_list(
                &options.addr.clone().map_or_else(address::default_address, Ok)?,
            )?,
        };
        let endpoint = |address| Endpoint::new(address, Trust::new(&options)).map(Arc::new);
        let endpoints = addresses.into_iter().map(endpoint).collect::<Result<_>>()?;
        let token = Token::new(&options);
        let [job, team] = [&options.job, &options.team].map(|it| it.as_deref().map(Arc::from));
        let shared = Arc::new(Shared { options, endpoints, token, slack: Slack::default() });
        Ok(Caller {
            shared,
            job,
            team,
            impatient: false,
            uncounted: false,
            watched: false,
            most_slack: None,
        })
    }

    pub fn impatient(&self) -> Caller {
        Caller { impatient: true, ..self.clone() }
    }

    pub fn uncounted(&self) -> Caller {
        Caller { uncounted: true, ..self.clone() }
    }

    pub fn for_job(&self, job: &str) -> Caller {
        Caller { job: Some(job.into()), ..self.clone() }
    }

    pub fn for_team(&self, team: &str) -> Caller {
        Caller { team: Some(team.into()), ..self.clone() }
    }

    pub fn watched(&self) -> Caller {
        Caller { watched: true, ..self.clone() }
    }

    pub fn compiling_within(&self, most_slack: Duration) -> Caller {
        Caller { most_slack: Some(most_slack), impatient: true, ..self.clone() }
    }

    /// How much time the next call may lose, or `None` if it may take as long as it needs.
    pub fn slack(&self) -> Option<Duration> {
        self.most_slack.map(|most| most.min(self.shared.slack.left()))
    }

    pub fn spend_slack(&self, lost: Duration) {
        self.shared.slack.spend(lost);
    }

    pub fn hot_request(&self, call: local_request::Call) -> Option<LocalRequest> {
        let (token, team) = (self.shared.token.get().ok()?, self.team.as_deref().map(Into::into));
        Some(LocalRequest { token, team, call: Some(call) })
    }

    pub fn job(&self) -> Option<&str> {
        self.job.as_deref()
    }

    /// This process's name in leases and reports.
    pub fn worker(&self) -> String {
        match self.job() {
            Some(job) => format!("pid {} of job {job:?}", std::process::id()),
            None => format!("pid {}", std::process::id()),
        }
    }

    pub fn warn(&self, message: &str) {
        (self.shared.options.on_warning)(message);
    }

    /// Runs `attempt` on each node in turn, those in an outage last, until one answers.
    pub async fn call<T, F>(&self, attempt: impl Fn(Grpc, Arc<Endpoint>) -> F) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        if self.shared.endpoints.is_empty() {
            return Err(Error::unavailable("there is no node: TPUCACHE_ADDR is not set").into());
        }
        let headers = self.headers()?;
        let mut order: Vec<_> =
            self.shared.endpoints.iter().map(|endpoint| (endpoint.outage(), endpoint)).collect();
        order.sort_by_key(|(outage, _)| outage.as_ref().map(|outage| outage.hangs));
        let mut complaints = Vec::new();
        for (mut outage, endpoint) in order {
            // A node that has restarted fails one call on the stale connection, so try twice.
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
                other.check_health();
            }
        }
        endpoint.found_hanging().await
    }

    /// A call with one request and one response.
    pub async fn unary<T, F>(&self, attempt: impl Fn(Grpc) -> F) -> Result<T>
    where
        F: Future<Output = Result<tonic::Response<T>, Status>>,
    {
        let response = self.call(|grpc, _| futures::TryFutureExt::err_into(attempt(grpc))).await?;
        Ok(response.into_inner())
    }

    /// The node in use, if it is on a socket and so takes hot calls.
    pub fn nearby(&self) -> Option<&Arc<Endpoint>> {
        let in_use = self.shared.endpoints.iter().find(|endpoint| endpoint.outage().is_none());
        in_use.filter(|endpoint| matches!(endpoint.address, Address::Unix(_)))
    }

    pub async fn ask_nearby(
        &self,
        call: local_request::Call,
    ) -> Option<(local_response::Answer, Option<OwnedFd>)> {
        self.ask(self.nearby()?, call).await
    }

    /// Makes a hot call. `None` means that the call must be made over gRPC.
    pub async fn ask(
        &self,
        endpoint: &Arc<Endpoint>,
        call: local_request::Call,
    ) -> Option<(local_response::Answer, Option<OwnedFd>)> {
        let request = self.hot_request(call)?;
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
        if let Some(job) = self.job().map(limits::job_name) {
            headers.insert_bin(JOB_HEADER, BinaryMetadataValue::from_bytes(job.as_bytes()));
        }
        if let Some(team) = &self.team {
            Team::check_name(team)?;
            headers.insert(TEAM_HEADER, team.parse().expect("a team's name is plain ASCII"));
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
