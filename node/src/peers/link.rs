//! Messages over a connection: a big-endian `u32` length, then MessagePack.

use std::io;
use std::time::Duration;

use bytes::Bytes;
use futures::{SinkExt, StreamExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{ReadHalf, WriteHalf};
use tokio::sync::mpsc;
use tokio_util::codec::{FramedRead, FramedWrite, LengthDelimitedCodec};
use tpucache_core::limits;
use tpucache_proto::Io;

use crate::encoding::{decode, encode};
use crate::seams::clock::within;

/// A peer that takes no message for this long is given up on.
const STALL: Duration = Duration::from_secs(20);
const PIECE_BYTES: usize = 256 << 10;

pub struct Link {
    pub reader: Reader,
    pub writer: Writer,
    /// What the greeting took, on a link that this node has dialled.
    pub round_trip: Duration,
}

pub struct Reader(FramedRead<ReadHalf<Box<dyn Io>>, LengthDelimitedCodec>);

pub struct Writer(FramedWrite<WriteHalf<Box<dyn Io>>, LengthDelimitedCodec>);

impl Link {
    pub fn new(io: Box<dyn Io>) -> Link {
        let codec =
            || LengthDelimitedCodec::builder().max_frame_length(limits::MESSAGE_BYTES).new_codec();
        let (read, write) = tokio::io::split(io);
        Link {
            reader: Reader(FramedRead::new(read, codec())),
            writer: Writer(FramedWrite::new(write, codec())),
            round_trip: Duration::ZERO,
        }
    }

    /// Two ends within this process, for a leader's uplink to itself.
    pub fn pair() -> (Link, Link) {
        let (near, far) = tokio::io::duplex(PIECE_BYTES);
        (Link::new(Box::new(near)), Link::new(Box::new(far)))
    }

    /// Sends something the size of a catalog in pieces, and an empty one to end it.
    pub async fn send_large(&mut self, mut bytes: Bytes) -> io::Result<()> {
        loop {
            let piece = bytes.split_to(bytes.len().min(PIECE_BYTES));
            self.writer.send(&piece).await?;
            if piece.is_empty() {
                return Ok(());
            }
        }
    }

    pub async fn receive_large(&mut self) -> io::Result<Bytes> {
        let mut bytes = Vec::new();
        while bytes.len() as u64 <= 2 * limits::CATALOG_BYTES {
            let piece: Bytes = within(STALL, self.reader.receive()).await?;
            if piece.is_empty() {
                return Ok(bytes.into());
            }
            bytes.extend_from_slice(&piece);
        }
        Err(io::Error::other("the peer sent more than a catalog can hold"))
    }
}

fn encoded<T: Serialize>(message: T) -> io::Result<Bytes> {
    Ok(encode(&message).into())
}

/// A message as a link sends it.
pub fn frame(message: &impl Serialize) -> Bytes {
    let body = encode(message);
    [&(body.len() as u32).to_be_bytes()[..], &body].concat().into()
}

impl Reader {
    /// Safe to cancel. The caller bounds the wait.
    pub async fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let closed = || io::Error::new(io::ErrorKind::UnexpectedEof, "the connection was closed");
        decode(&self.0.next().await.ok_or_else(closed)??)
    }

    pub(super) fn limit_messages(&mut self, bytes: usize) {
        self.0.decoder_mut().set_max_frame_length(bytes);
    }
}

impl Writer {
    pub async fn send<T: Serialize>(&mut self, message: &T) -> io::Result<()> {
        within(STALL, self.0.send(Bytes::from(encode(message)))).await
    }

    /// Sends what is queued, in as few writes as it can, until the queue is closed.
    pub async fn drain<T: Serialize>(&mut self, mut queue: mpsc::Receiver<T>) -> io::Error {
        let mut batch = Vec::new();
        while queue.recv_many(&mut batch, 256).await > 0 {
            // Each is encoded when its turn comes, since all may share one large value.
            let frames = batch.drain(..).map(encoded);
            if let Err(error) =
                within(STALL, self.0.send_all(&mut futures::stream::iter(frames))).await
            {
                return error;
            }
        }
        io::Error::other("the link was cut off")
    }
}
