//! Errors as gRPC statuses, and back.

use tonic::metadata::MetadataValue;
use tonic::{Code, Status};
use tpucache_core::Error;

/// Marks a status as a node's own answer, as opposed to a failure to reach one.
const FROM_NODE: &str = "tpucache-error";

/// Trailers are limited to about 8 KiB, and percent-encoding makes up to 12 bytes of a character.
const MESSAGE_CHARS: usize = 600;

pub fn encode(error: Error) -> Status {
    let code = match error {
        Error::NotFound(_) => Code::NotFound,
        Error::InvalidArgument(_) => Code::InvalidArgument,
        Error::Unavailable(_) => Code::Unavailable,
        Error::PermissionDenied(_) => Code::PermissionDenied,
        Error::ResourceExhausted(_) => Code::ResourceExhausted,
        Error::FailedPrecondition(_) => Code::FailedPrecondition,
        _ => Code::Aborted,
    };
    let mut status =
        Status::new(code, error.to_string().chars().take(MESSAGE_CHARS).collect::<String>());
    status.metadata_mut().insert(FROM_NODE, MetadataValue::from_static("1"));
    status
}

/// The node's error, or `None` if no node made this status.
pub fn decode(status: &Status) -> Option<Error> {
    status.metadata().get(FROM_NODE)?;
    let kind = match status.code() {
        Code::NotFound => Error::NotFound,
        Code::InvalidArgument => Error::InvalidArgument,
        Code::PermissionDenied => Error::PermissionDenied,
        Code::ResourceExhausted => Error::ResourceExhausted,
        Code::FailedPrecondition => Error::FailedPrecondition,
        Code::Aborted => Error::RendezvousFailed,
        _ => Error::Unavailable,
    };
    Some(kind(status.message().into()))
}
