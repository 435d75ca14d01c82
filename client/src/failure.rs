//! Tells a node's own error from a failure to reach the node.

use tonic::{Code, Status};
use tpucache_core::{Error, Result};
use tpucache_proto::status;

use crate::trust::refusal_in;

/// Why a call failed.
pub enum Failure {
    /// A node answered with this error, or the client refused to call. No other node is tried.
    Answer(Error),
    /// No answer came, so the call may be repeated through another node.
    Unreachable(String),
}

impl From<Status> for Failure {
    fn from(status: Status) -> Failure {
        if let Some(error) = status::decode(&status) {
            return Failure::Answer(error);
        }
        let causes =
            std::iter::successors(std::error::Error::source(&status), |cause| cause.source());
        if let Some(refusal) = causes.clone().find_map(refusal_in) {
            return Failure::Answer(refusal.clone());
        }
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

/// Turns `NotFound` into `None`.
pub fn found<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(Error::NotFound(_)) => Ok(None),
        result => result.map(Some),
    }
}

/// A node that lacks a call has answered all the same, and must not be passed over as dead.
pub fn too_old(status: Status) -> Status {
    match status.code() {
        Code::Unimplemented => status::encode(Error::FailedPrecondition(
            "the node is too old for this call: upgrade it".into(),
        )),
        _ => status,
    }
}
