//! The framed protocol of the hot calls, which shares the Unix socket with gRPC.
//!
//! A connection opens with [`PREFACE`]. Then requests and responses take turns, each a
//! little-endian `u32` length and a message of `local.proto`. A response may carry a descriptor.

use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use prost::Message;
use rustix::net::{self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags};

/// The socket's name in a node's data directory, unless the node is given another path.
pub const SOCKET_NAME: &str = "tpucache.sock";
/// Ends with the protocol's version. HTTP/2 opens with `PRI`, so one byte tells them apart.
pub const PREFACE: &[u8; 8] = b"tpucach1";

/// Up to here, copying an executable through the socket is cheaper than passing its descriptor.
pub const INLINE_BYTES: u64 = 64 << 10;

/// Mending is the one hot call that may wait for another node.
pub const MEND_WITHIN: std::time::Duration = std::time::Duration::from_secs(60);

const FRAME_BYTES: usize = 256 << 10;
const HEADER: usize = size_of::<u32>();

/// A blocking connection. The stream's own timeouts bound every call.
pub struct Connection {
    stream: UnixStream,
    buffer: Vec<u8>,
}

impl Connection {
    pub fn open(mut stream: UnixStream) -> io::Result<Connection> {
        stream.write_all(PREFACE)?;
        Ok(Connection::new(stream))
    }

    pub fn accept(mut stream: UnixStream) -> io::Result<Connection> {
        let mut preface = [0; PREFACE.len()];
        stream.read_exact(&mut preface)?;
        if preface != *PREFACE {
            return Err(malformed("not a known version of the local protocol"));
        }
        Ok(Connection::new(stream))
    }

    fn new(stream: UnixStream) -> Connection {
        Connection { stream, buffer: vec![0; 16 << 10] }
    }

    pub fn send(
        &mut self,
        message: &impl Message,
        descriptor: Option<BorrowedFd>,
    ) -> io::Result<()> {
        let length = message.encoded_len();
        let mut frame = Vec::with_capacity(HEADER + length);
        frame.extend((length as u32).to_le_bytes());
        message.encode(&mut frame)?;

        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        if descriptor.is_some() {
            control.push(SendAncillaryMessage::ScmRights(descriptor.as_slice()));
        }
        let sent =
            net::sendmsg(&self.stream, &[IoSlice::new(&frame)], &mut control, SendFlags::NOSIGNAL)?;
        self.stream.write_all(&frame[sent..])
    }

    pub fn receive<M: Message + Default>(&mut self) -> io::Result<(M, Option<OwnedFd>)> {
        let (mut filled, mut descriptor) = (0, None);
        loop {
            let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
            let mut control = RecvAncillaryBuffer::new(&mut space);
            let unfilled = &mut [IoSliceMut::new(&mut self.buffer[filled..])];
            match net::recvmsg(&self.stream, unfilled, &mut control, RecvFlags::CMSG_CLOEXEC)?.bytes
            {
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                bytes => filled += bytes,
            }
            if let Some(RecvAncillaryMessage::ScmRights(mut descriptors)) = control.drain().next() {
                descriptor = descriptors.next();
            }
            match parse(&self.buffer[..filled])? {
                Parsed::Whole(message) => return Ok((message, descriptor)),
                // Grow with the bytes received, or a false length could claim memory for free.
                Parsed::Needs(bytes) if filled == self.buffer.len() => {
                    self.buffer.resize(bytes.min(filled * 2), 0);
                }
                Parsed::Needs(_) => {}
            }
        }
    }
}

#[derive(Debug, PartialEq)]
enum Parsed<M> {
    Whole(M),
    /// The frame takes at least this many bytes in all.
    Needs(usize),
}

fn parse<M: Message + Default>(received: &[u8]) -> io::Result<Parsed<M>> {
    let Some((header, body)) = received.split_first_chunk() else {
        return Ok(Parsed::Needs(HEADER));
    };
    match u32::from_le_bytes(*header) as usize {
        length if length > FRAME_BYTES => Err(malformed("a frame is over its limit")),
        length if length > body.len() => Ok(Parsed::Needs(HEADER + length)),
        length if length < body.len() => Err(malformed("a frame came out of turn")),
        _ => Ok(Parsed::Whole(M::decode(body)?)),
    }
}

fn malformed(why: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why)
}

#[cfg(test)]
mod tests {
    use std::os::fd::AsFd;

    use proptest::prelude::*;
    use proptest::sample::Index;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::v1::local_request::Call;
    use crate::v1::meet_request::Arrive;
    use crate::v1::{LocalRequest, RegisterValueRequest};

    fn request(token: String) -> LocalRequest {
        LocalRequest { token, team: None, call: None }
    }

    fn any_request() -> impl Strategy<Value = LocalRequest> {
        let call = prop_oneof![
            any::<u64>().prop_map(Call::LookupFingerprint),
            any::<(u64, Vec<u8>)>().prop_map(|(intermediate, value)| {
                Call::RegisterValue(RegisterValueRequest {
                    intermediate,
                    value: value.into(),
                    ..Default::default()
                })
            }),
            any::<(String, u32, Option<u32>)>().prop_map(|(name, size, rank)| Call::Barrier(
                Arrive { name, size, rank, ..Arrive::default() }
            )),
        ];
        (any::<(String, Option<String>)>(), prop::option::of(call))
            .prop_map(|((token, team), call)| LocalRequest { token, team, call })
    }

    fn framed(request: &LocalRequest) -> Vec<u8> {
        [&(request.encoded_len() as u32).to_le_bytes()[..], &request.encode_to_vec()].concat()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn no_bytes_make_the_parser_ask_for_more_than_a_frame(length in prop_oneof![0..40_u32, any::<u32>()], body: Vec<u8>) {
            let received = [&length.to_le_bytes()[..], &body].concat();
            if let Ok(Parsed::Needs(bytes)) = parse::<LocalRequest>(&received) {
                prop_assert!(received.len() < bytes && bytes <= HEADER + FRAME_BYTES);
            }
        }

        #[test]
        fn a_frame_is_whole_only_at_its_last_byte(token: String) {
            let frame = [framed(&request(token.clone())), vec![0]].concat();
            for cut in 0..frame.len() - 1 {
                prop_assert!(matches!(parse::<LocalRequest>(&frame[..cut]), Ok(Parsed::Needs(_))));
            }
            prop_assert_eq!(parse(&frame[..frame.len() - 1]).unwrap(), Parsed::Whole(request(token)));
            prop_assert!(parse::<LocalRequest>(&frame).is_err());
        }

        #[test]
        fn a_request_with_altered_bytes_is_refused_or_is_a_request_too(
            request in any_request(),
            changes in prop::collection::vec(any::<(Index, u8)>(), 1..4),
        ) {
            let mut frame = framed(&request);
            changes.into_iter().for_each(|(place, byte)| *place.get_mut(&mut frame) = byte);
            match parse::<LocalRequest>(&frame) {
                Ok(Parsed::Whole(read)) => prop_assert_eq!(parse(&framed(&read)).unwrap(), Parsed::Whole(read)),
                Ok(Parsed::Needs(bytes)) => prop_assert!(bytes > frame.len()),
                Err(error) => prop_assert_eq!(error.kind(), io::ErrorKind::InvalidData),
            }
        }

        #[test]
        fn a_request_arrives_whole_however_it_is_cut_and_never_if_it_breaks_off(
            request in any_request(),
            piece in 1..64_usize,
            breaks_off: Option<Index>,
        ) {
            let mut bytes = [&PREFACE[..], &framed(&request)].concat();
            bytes.truncate(breaks_off.map_or(usize::MAX, |place| place.index(bytes.len())));
            let (mut near, far) = UnixStream::pair().unwrap();
            std::thread::spawn(move || bytes.chunks(piece).try_for_each(|piece| near.write_all(piece)));
            let received = Connection::accept(far).and_then(|mut far| far.receive::<LocalRequest>());
            let expected = breaks_off.map_or(Ok(request), |_| Err(io::ErrorKind::UnexpectedEof));
            prop_assert_eq!(received.map(|(request, _)| request).map_err(|error| error.kind()), expected);
        }
    }

    #[test]
    fn a_frame_may_have_its_limit_and_not_a_byte_more() {
        let header = |length: usize| parse::<LocalRequest>(&(length as u32).to_le_bytes());
        assert_eq!(header(FRAME_BYTES).unwrap(), Parsed::Needs(HEADER + FRAME_BYTES));
        assert!(header(FRAME_BYTES + 1).is_err());
    }

    #[test]
    fn a_descriptor_comes_with_a_frame_of_several_reads() {
        let (near, far) = UnixStream::pair().unwrap();
        let (reader, mut writer) = io::pipe().unwrap();
        let message = request("x".repeat(100_000));
        Connection::open(near).unwrap().send(&message, Some(reader.as_fd())).unwrap();
        let (received, descriptor) =
            Connection::accept(far).unwrap().receive::<LocalRequest>().unwrap();
        assert_eq!(received, message);

        writer.write_all(b"same pipe").unwrap();
        drop(writer);
        assert_eq!(
            io::read_to_string(std::fs::File::from(descriptor.unwrap())).unwrap(),
            "same pipe"
        );
    }
}
