//! What a node and its workers agree on: the gRPC API, the local protocol, errors and trust.

#[cfg(feature = "certs")]
pub mod certs;
mod convert;
mod jobs;
pub mod local;
#[cfg(feature = "logging")]
pub mod logging;
mod lookup;
mod overview;
pub mod owner;
pub mod sketch;
pub mod socket_path;
pub mod status;
pub mod tls;
pub mod token;
mod why;

pub use convert::{digest, request_id, required};
pub use lookup::Lookup;

pub mod v1 {
    tonic::include_proto!("tpucache.v1");
}

pub mod tensorflow {
    tonic::include_proto!("tensorflow.tpu");
}

/// For gRPC reflection.
pub const DESCRIPTORS: &[u8] = tonic::include_file_descriptor_set!("descriptors");

/// The paths of the calls that the API marks as free of side effects.
pub const READ_CALLS: &[&str] = include!(concat!(env!("OUT_DIR"), "/read_calls.rs"));

/// The header that names a call's job.
pub const JOB_HEADER: &str = "tpucache-job-bin";
/// The header in which an admin names the team that a call acts for.
pub const TEAM_HEADER: &str = "tpucache-team";
/// The header of a call whose miss is not to be counted.
pub const UNCOUNTED_HEADER: &str = "tpucache-uncounted";

/// The size of the pieces in which programs are uploaded over gRPC.
pub const PIECE_BYTES: usize = 256 << 10;

/// A connection, with or without TLS.
pub trait Io: tokio::io::AsyncRead + tokio::io::AsyncWrite + Send + Sync + Unpin + 'static {}

impl<T: tokio::io::AsyncRead + tokio::io::AsyncWrite + Send + Sync + Unpin + 'static> Io for T {}
