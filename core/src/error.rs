//! The errors that a caller can see, the same in every language and on every transport.

use serde::{Deserialize, Serialize};

use crate::BadTeamName;
use crate::ranks::{Attendance, Disagreement};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, thiserror::Error, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Error {
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    InvalidArgument(String),
    /// The node, its disk or its quorum cannot serve now. A change may have been made all the same.
    #[error("{0}")]
    Unavailable(String),
    #[error("{0}")]
    PermissionDenied(String),
    #[error("{0}")]
    ResourceExhausted(String),
    /// The cluster is not in the state that the call needs.
    #[error("{0}")]
    FailedPrecondition(String),
    #[error("timed out: {0}")]
    RendezvousTimeout(Attendance),
    /// The function raised, its runner died, or the round's outcome is no longer known.
    #[error("{0}")]
    RendezvousFailed(String),
    #[error("{0}")]
    Disagreement(Disagreement),
}

impl From<BadTeamName> for Error {
    fn from(error: BadTeamName) -> Error {
        Error::invalid(error.to_string())
    }
}

impl Error {
    pub fn invalid(message: impl Into<String>) -> Error {
        Error::InvalidArgument(message.into())
    }

    pub fn unavailable(message: impl Into<String>) -> Error {
        Error::Unavailable(message.into())
    }
}
