//! Getting programs: by a hot call if the node has them at hand, and otherwise over gRPC.

use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::sync::Arc;

use bytes::{Bytes, BytesMut};
use tonic::Streaming;
use tpucache_core::{Digest, Error, Locator, Program, ProgramRef, Result, Uid, limits};
use tpucache_proto::v1::get_response::Part;
use tpucache_proto::v1::local_request::Call;
use tpucache_proto::v1::local_response::Answer;
use tpucache_proto::v1::{GetHeader, GetRequest, GetResponse};

use crate::address::Address;
use crate::endpoint::Endpoint;
use crate::failover::{Failure, Grpc};
use crate::value::damaged;
use crate::{Client, Executable, Found, Key};

/// One program, as a node sent it.
pub(crate) struct Fetched {
    pub header: GetHeader,
    pub executable: Executable,
    /// The compiler's metadata, then the host's.
    pub metadata: Bytes,
}

impl Client {
    pub async fn find(&self, key: &Key) -> Result<Option<Found>> {
        self.by_either_name(key, async |client: Client, name| {
            client.find_entry(Locator::Key(name)).await
        })
        .await
    }

    /// The first main executable of the key's entry.
    pub async fn get(&self, key: &Key) -> Result<Option<Bytes>> {
        self.find(key).await?.map(|found| found.executable.into_bytes()).transpose()
    }

    /// Like `get`, but a large executable on this host is mapped and not copied.
    pub async fn view(&self, key: &Key) -> Result<Option<Bytes>> {
        self.find(key).await?.map(|found| found.executable.view()).transpose()
    }

    /// Like `get`, but in constant memory. After an error, `sink` holds nothing of use.
    pub async fn get_into<E: From<Error> + From<io::Error>>(
        &self,
        key: &Key,
        sink: &mut impl Write,
    ) -> Result<Option<u64>, E> {
        let open = async |client: Client, name| {
            let request = client.request(&ProgramRef::first(Locator::Key(name)), true);
            found(
                client
                    .call(|grpc, _| Incoming::open(grpc, request.clone()))
                    .await
                    .map_err(Error::from),
            )
        };
        let Some(mut incoming) = self.by_either_name(key, open).await? else { return Ok(None) };
        while let Some(piece) = incoming.next().await.map_err(Error::from)? {
            sink.write_all(&piece)?;
        }
        Ok(Some(incoming.received))
    }

    pub(crate) async fn find_entry(&self, entry: Locator) -> Result<Option<Found>> {
        Ok(found(self.fetch(&ProgramRef::first(entry), true).await)?.map(Found::from))
    }

    /// A hit only if the node on this host can give it at once.
    pub(crate) async fn find_nearby(&self, entry: Locator) -> Option<Found> {
        let call = Call::Open(self.request(&ProgramRef::first(entry), true));
        Fetched::hot(self.ask_nearby(call).await?).map(Found::from)
    }

    pub(crate) async fn fetch(&self, at: &ProgramRef, executable_only: bool) -> Result<Fetched> {
        if let Some(fetched) = self
            .ask_nearby(Call::Open(self.request(at, executable_only)))
            .await
            .and_then(Fetched::hot)
        {
            return Ok(fetched);
        }
        // Boxed, so that a hit does not pay for the size of this future.
        Ok(Box::pin(self.call(|grpc, endpoint| {
            self.fetch_from(grpc, endpoint, self.request(at, executable_only))
        }))
        .await?)
    }

    async fn fetch_from(
        &self,
        grpc: Grpc,
        endpoint: Arc<Endpoint>,
        request: GetRequest,
    ) -> Result<Fetched, Failure> {
        if let Address::Unix(_) = endpoint.address {
            // Once the node has the program, a descriptor beats a stream.
            Incoming::open(grpc.clone(), GetRequest { header_only: true, ..request.clone() })
                .await?;
            if let Some(fetched) =
                self.ask(&endpoint, Call::Open(request.clone())).await.and_then(Fetched::hot)
            {
                return Ok(fetched);
            }
        }
        let mut incoming = Incoming::open(grpc, request).await?;
        let mut bytes = BytesMut::with_capacity(incoming.size().min(limits::PROGRAM.most) as usize);
        while let Some(piece) = incoming.next().await? {
            bytes.extend_from_slice(&piece);
        }
        let executable =
            Executable::Bytes(bytes.split_to(incoming.sizes.executable as usize).freeze());
        Ok(Fetched { header: incoming.header, executable, metadata: bytes.freeze() })
    }

    fn request(&self, at: &ProgramRef, executable_only: bool) -> GetRequest {
        GetRequest { executable_only, impatient: self.impatient, ..at.into() }
    }
}

/// Turns `NotFound` into `None`.
pub(crate) fn found<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(Error::NotFound(_)) => Ok(None),
        result => result.map(Some),
    }
}

fn digest(header: &GetHeader) -> Digest {
    Digest(header.digest[..].try_into().unwrap_or_default())
}

impl Fetched {
    fn hot((answer, descriptor): (Answer, Option<OwnedFd>)) -> Option<Fetched> {
        let Answer::Opened(opened) = answer else { return None };
        let header = opened.header?;
        let executable = match opened.inline {
            Some(bytes) => Executable::Bytes(bytes),
            None => Executable::File {
                file: descriptor?.into(),
                size: header.program?.executable_size.try_into().ok()?,
            },
        };
        Some(Fetched { header, executable, metadata: Bytes::new() })
    }
}

impl From<Fetched> for Found {
    fn from(Fetched { header, executable, .. }: Fetched) -> Found {
        Found { uid: Uid(header.uid), digest: digest(&header), notes: header.notes, executable }
    }
}

/// A program that is streaming in. Its executable is checked against its digest at the end.
struct Incoming {
    header: GetHeader,
    sizes: Program<u64>,
    stream: Streaming<GetResponse>,
    received: u64,
    hasher: blake3::Hasher,
}

impl Incoming {
    async fn open(mut grpc: Grpc, request: GetRequest) -> Result<Incoming, Failure> {
        let mut stream = grpc.get(request).await?.into_inner();
        let Some(Part::Header(header)) = stream.message().await?.and_then(|message| message.part)
        else {
            return Err(Failure::cut_short());
        };
        let sizes = header.program.as_ref().map(Program::from).unwrap_or_default();
        Ok(Incoming { header, sizes, stream, received: 0, hasher: blake3::Hasher::new() })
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
