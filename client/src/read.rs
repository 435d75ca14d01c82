//! Getting programs: by a hot call if the node has them at hand, and otherwise over gRPC.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::{Bytes, BytesMut};
use tonic::Streaming;
use tpucache_core::notes::compile_time;
use tpucache_core::{Digest, Error, Locator, Program, ProgramRef, Result, Uid, limits};
use tpucache_proto::v1::get_response::Part;
use tpucache_proto::v1::local_request::Call;
use tpucache_proto::v1::local_response::Answer;
use tpucache_proto::v1::{GetHeader, GetRequest, GetResponse};

use crate::address::Address;
use crate::caller::{Caller, Grpc};
use crate::endpoint::Endpoint;
use crate::executable::{Executable, Source, damaged};
use crate::failure::{Failure, found};
use crate::key::{Key, Sessions};
use crate::slack;
use crate::value::Found;

/// One program, as a node sent it.
pub struct Fetched {
    pub header: GetHeader,
    pub executable: Executable,
    /// The compiler's metadata, then the host's.
    pub metadata: Bytes,
}

pub async fn find(caller: &Caller, sessions: &Sessions, key: &Key) -> Result<Option<Found>> {
    let find = async |caller: Caller, name| find_entry(&caller, Locator::Key(name)).await;
    sessions.by_either_name(caller, key, find).await
}

pub async fn get_into<E: From<Error> + From<io::Error>>(
    caller: &Caller,
    sessions: &Sessions,
    key: &Key,
    sink: &mut impl Write,
) -> Result<Option<u64>, E> {
    let open = async |caller: Caller, name| {
        let request = get_request(&caller, &ProgramRef::first(Locator::Key(name)), true);
        found(
            caller.call(|grpc, _| Incoming::open(grpc, request.clone())).await.map_err(Error::from),
        )
    };
    let Some(mut incoming) = sessions.by_either_name(caller, key, open).await? else {
        return Ok(None);
    };
    while let Some(piece) = incoming.next().await.map_err(Error::from)? {
        sink.write_all(&piece)?;
    }
    Ok(Some(incoming.received))
}

pub async fn find_entry(caller: &Caller, entry: Locator) -> Result<Option<Found>> {
    Ok(found(fetch(caller, &ProgramRef::first(entry), true).await)?.map(Found::from))
}

/// A hit only if the node on this host can give it at once.
pub async fn find_nearby(caller: &Caller, entry: Locator) -> Option<Found> {
    let request = get_request(caller, &ProgramRef::first(entry), true);
    open_hot(caller, caller.nearby()?, request).await.map(Found::from)
}

/// The same, without counting as one.
pub async fn peek(caller: &Caller, entry: Locator) -> Option<Found> {
    let request = get_request(caller, &ProgramRef::first(entry), true);
    open_by(Call::Peek, caller, caller.nearby()?, request).await.map(Found::from)
}

pub async fn fetch(caller: &Caller, at: &ProgramRef, executable_only: bool) -> Result<Fetched> {
    let (request, started) = (get_request(caller, at, executable_only), Instant::now());
    if let Some(node) = caller.nearby()
        && let Some(fetched) = open_hot(caller, node, request.clone()).await
    {
        return Ok(fetched);
    }
    // Boxed, so that a hit does not pay for the size of this future.
    let fetch = Box::pin(caller.call(|grpc, node| fetch_from(caller, grpc, node, request.clone())));
    let fetched = fetch.await.map_err(Error::from);
    if caller.slack().is_some() {
        let worth = fetched.as_ref().map_or(slack::free_for(0), Fetched::worth);
        caller.spend_slack(started.elapsed().saturating_sub(worth));
    }
    fetched
}

async fn open_hot(caller: &Caller, node: &Arc<Endpoint>, request: GetRequest) -> Option<Fetched> {
    open_by(Call::Open, caller, node, request).await
}

async fn open_by(
    call: fn(GetRequest) -> Call,
    caller: &Caller,
    node: &Arc<Endpoint>,
    request: GetRequest,
) -> Option<Fetched> {
    let (Answer::Opened(opened), file) = caller.ask(node, call(request.clone())).await? else {
        return None;
    };
    let header = opened.header?;
    let executable = match opened.inline {
        Some(bytes) => Executable::Bytes(bytes),
        None => {
            let mend = Box::new(caller.hot_request(Call::Mend(request))?);
            Executable::File {
                file: file?.into(),
                size: header.program?.executable_size.try_into().ok()?,
                source: Source { digest: digest(&header), node: node.clone(), mend },
            }
        }
    };
    Some(Fetched { header, executable, metadata: Bytes::new() })
}

async fn fetch_from(
    caller: &Caller,
    grpc: Grpc,
    endpoint: Arc<Endpoint>,
    request: GetRequest,
) -> Result<Fetched, Failure> {
    if let Address::Unix(_) = endpoint.address {
        // Asking for the header makes the node fetch the program. Its file can then be passed as a
        // descriptor, which is faster than a stream.
        Incoming::open(grpc.clone(), GetRequest { header_only: true, ..request.clone() }).await?;
        if let Some(fetched) = open_hot(caller, &endpoint, request.clone()).await {
            return Ok(fetched);
        }
    }
    let mut incoming = Incoming::open(grpc, request).await?;
    let mut bytes = BytesMut::with_capacity(incoming.size().min(limits::PROGRAM.most) as usize);
    while let Some(piece) = incoming.next().await? {
        bytes.extend_from_slice(&piece);
    }
    let executable = Executable::Bytes(bytes.split_to(incoming.sizes.executable as usize).freeze());
    Ok(Fetched { header: incoming.header, executable, metadata: bytes.freeze() })
}

fn get_request(caller: &Caller, at: &ProgramRef, executable_only: bool) -> GetRequest {
    let slack_ms = caller.slack().map(|it| (it + slack::free_for(0)).as_millis() as u64);
    GetRequest { executable_only, impatient: caller.impatient, slack_ms, ..at.into() }
}

fn digest(header: &GetHeader) -> Digest {
    Digest(header.digest[..].try_into().unwrap_or_default())
}

impl Fetched {
    /// How long this program's fetch may take at no cost in slack: a compile and a healthy transfer.
    fn worth(&self) -> Duration {
        compile_time(&self.header.notes) + slack::free_for(self.executable.size() as u64)
    }
}

impl From<Fetched> for Found {
    fn from(Fetched { header, executable, .. }: Fetched) -> Found {
        Found { uid: Uid(header.uid), notes: header.notes, executable }
    }
}

/// A program that is streaming in. Its executable is checked against its digest at the end.
pub struct Incoming {
    header: GetHeader,
    sizes: Program<u64>,
    stream: Streaming<GetResponse>,
    received: u64,
    hasher: blake3::Hasher,
}

impl Incoming {
    pub(crate) async fn open(mut grpc: Grpc, request: GetRequest) -> Result<Incoming, Failure> {
        let mut stream = grpc.get(request).await?.into_inner();
        let Some(Part::Header(header)) = stream.message().await?.and_then(|message| message.part)
        else {
            return Err(Failure::cut_short());
        };
        let sizes = header.program.as_ref().map(Program::from).unwrap_or_default();
        Ok(Incoming { header, sizes, stream, received: 0, hasher: blake3::Hasher::new() })
    }

    /// The sizes of its parts, which come in this order.
    pub fn sizes(&self) -> &Program<u64> {
        &self.sizes
    }

    /// That of its executable.
    pub fn digest(&self) -> Digest {
        digest(&self.header)
    }

    /// The next bytes, which may be of several parts.
    pub async fn piece(&mut self) -> Result<Option<Bytes>> {
        Ok(self.next().await?)
    }

    fn size(&self) -> u64 {
        self.sizes.parts().into_iter().sum()
    }

    async fn next(&mut self) -> Result<Option<Bytes>, Failure> {
        match self.stream.message().await?.and_then(|message| message.part) {
            Some(Part::Data(piece)) => {
                let of_executable =
                    self.sizes.executable.saturating_sub(self.received).min(piece.len() as u64);
                self.hasher.update(&piece[..of_executable as usize]);
                self.received += piece.len() as u64;
                Ok(Some(piece))
            }
            _ if self.received != self.size() => Err(Failure::cut_short()),
            _ if self.sizes.executable > 0
                && Digest::from(self.hasher.finalize()) != digest(&self.header) =>
            {
                Err(damaged().into())
            }
            _ => Ok(None),
        }
    }
}
