//! Raft's values as they are stored and sent. These are ours, so that no release of openraft can
//! change the bytes. They are read by the names of their fields and variants: rename none.

use std::collections::{BTreeMap, BTreeSet};

use openraft::raft::{self as theirs, AppendError, AppendResult, TransferLeaderError};
use openraft::vote::RaftLeaderId;
use openraft::{EmptyNode, EntryPayload};
use serde::{Deserialize, Serialize};
use tpucache_core::NodeId;
use tpucache_core::catalog::Change;

use super::types::{self, Types};

/// Converts between a struct here and openraft's, in both directions.
macro_rules! converts {
    ($ours:ty, $theirs:ty, |$from:ident| $to_ours:expr, |$back:ident| $to_theirs:expr) => {
        impl From<$theirs> for $ours {
            fn from($from: $theirs) -> Self {
                $to_ours
            }
        }

        impl From<$ours> for $theirs {
            fn from($back: $ours) -> Self {
                $to_theirs
            }
        }
    };
}

pub fn convert<T, U: From<T>>(value: Option<T>) -> Option<U> {
    value.map(U::from)
}

#[derive(Serialize, Deserialize)]
struct LeaderId {
    term: u64,
    node_id: NodeId,
}

#[derive(Serialize, Deserialize)]
pub struct LogId {
    leader_id: LeaderId,
    index: u64,
}

converts!(
    LogId,
    types::LogId,
    |id| LogId {
        leader_id: LeaderId { term: id.leader_id.term, node_id: id.leader_id.node_id },
        index: id.index
    },
    |id| Self::new(RaftLeaderId::new(id.leader_id.term, id.leader_id.node_id), id.index)
);

#[derive(Serialize, Deserialize)]
pub struct Vote {
    leader_id: LeaderId,
    committed: bool,
}

converts!(
    Vote,
    types::Vote,
    |vote| Vote {
        leader_id: LeaderId { term: vote.leader_id.term, node_id: vote.leader_id.node_id },
        committed: vote.committed
    },
    |vote| Self {
        committed: vote.committed,
        ..Self::new(vote.leader_id.term, vote.leader_id.node_id)
    }
);

#[derive(Serialize, Deserialize)]
struct Membership {
    /// The voters: two sets while they are being changed.
    configs: Vec<BTreeSet<NodeId>>,
    /// The voters and the learners.
    nodes: BTreeMap<NodeId, Nothing>,
}

#[derive(Serialize, Deserialize)]
struct Nothing {}

converts!(
    Membership,
    openraft::Membership<NodeId, EmptyNode>,
    |members| Membership {
        configs: members.get_joint_config().clone(),
        nodes: members.nodes().map(|(&id, _)| (id, Nothing {})).collect()
    },
    |members| Self::new_with_defaults(members.configs, members.nodes.into_keys())
);

#[derive(Serialize, Deserialize)]
pub struct LogEntry {
    log_id: LogId,
    payload: Payload,
}

#[derive(Serialize, Deserialize)]
enum Payload {
    Blank,
    Normal(Change),
    Membership(Membership),
}

converts!(
    LogEntry,
    types::LogEntry,
    |entry| LogEntry {
        log_id: entry.log_id.into(),
        payload: match entry.payload {
            EntryPayload::Blank => Payload::Blank,
            EntryPayload::Normal(change) => Payload::Normal(change),
            EntryPayload::Membership(members) => Payload::Membership(members.into()),
        }
    },
    |entry| Self {
        log_id: entry.log_id.into(),
        payload: match entry.payload {
            Payload::Blank => EntryPayload::Blank,
            Payload::Normal(change) => EntryPayload::Normal(change),
            Payload::Membership(members) => EntryPayload::Membership(members.into()),
        }
    }
);

#[derive(Serialize, Deserialize)]
pub struct SnapshotMeta {
    last_log_id: Option<LogId>,
    last_membership: StoredMembership,
    /// Always empty. A node of protocol 2 expects the field.
    #[serde(default)]
    snapshot_id: String,
}

#[derive(Serialize, Deserialize)]
struct StoredMembership {
    log_id: Option<LogId>,
    membership: Membership,
}

converts!(
    SnapshotMeta,
    types::SnapshotMeta,
    |meta| SnapshotMeta {
        last_log_id: convert(meta.last_log_id),
        last_membership: StoredMembership {
            log_id: convert(*meta.last_membership.log_id()),
            membership: meta.last_membership.membership().clone().into()
        },
        snapshot_id: String::new()
    },
    |meta| Self {
        last_log_id: convert(meta.last_log_id),
        last_membership: types::Membership::new(
            convert(meta.last_membership.log_id),
            meta.last_membership.membership.into()
        )
    }
);

/// What one node's Raft asks of another's.
#[derive(Serialize, Deserialize)]
pub enum Call {
    Append(AppendRequest),
    Vote(VoteRequest),
    PreVote(VoteRequest),
    TransferLeader(TransferRequest),
    /// The snapshot's bytes follow.
    Install(Vote, SnapshotMeta),
    /// Answered with the id of the last entry that the callee has applied, if any.
    Applied,
}

#[derive(Serialize, Deserialize)]
pub struct AppendRequest {
    vote: Vote,
    prev_log_id: Option<LogId>,
    entries: Vec<LogEntry>,
    leader_commit: Option<LogId>,
}

converts!(
    AppendRequest,
    theirs::AppendEntriesRequest<Types>,
    |request| AppendRequest {
        vote: request.vote.into(),
        prev_log_id: convert(request.prev_log_id),
        entries: request.entries.into_iter().map(Into::into).collect(),
        leader_commit: convert(request.leader_commit)
    },
    |request| Self {
        vote: request.vote.into(),
        prev_log_id: convert(request.prev_log_id),
        entries: request.entries.into_iter().map(Into::into).collect(),
        leader_commit: convert(request.leader_commit)
    }
);

#[derive(Serialize, Deserialize)]
pub enum AppendResponse {
    Success,
    PartialSuccess(Option<LogId>),
    Conflict,
    HigherVote(Vote),
}

/// The log ids just before a request's entries, and at their end. A response leaves them out.
pub type Span = [Option<types::LogId>; 2];

pub fn span_of(request: &theirs::AppendEntriesRequest<Types>) -> Span {
    let last = request.entries.last().map(|entry| entry.log_id);
    [request.prev_log_id, last.or(request.prev_log_id)]
}

impl AppendResponse {
    pub fn of(result: AppendResult<Types>, [_, last]: Span) -> AppendResponse {
        match result {
            Ok(reached) if reached == last => AppendResponse::Success,
            Ok(reached) => AppendResponse::PartialSuccess(convert(reached)),
            Err(AppendError::Conflict { .. }) => AppendResponse::Conflict,
            Err(AppendError::HigherVote(vote)) => AppendResponse::HigherVote(vote.into()),
        }
    }

    /// `None` for a conflict with the start of the log, which there cannot be.
    pub fn into_result(self, [before, last]: Span) -> Option<AppendResult<Types>> {
        Some(match self {
            AppendResponse::Success => Ok(last),
            AppendResponse::PartialSuccess(reached) => Ok(convert(reached)),
            AppendResponse::Conflict => Err(AppendError::Conflict { log_id: before?, hint: None }),
            AppendResponse::HigherVote(vote) => Err(AppendError::HigherVote(vote.into())),
        })
    }
}

#[derive(Serialize, Deserialize)]
pub struct VoteRequest {
    vote: Vote,
    last_log_id: Option<LogId>,
    /// Whether a leader has asked the candidate to take over, which ends that leader's lease.
    leadership_transfer: bool,
    /// That leader. Protocol 2 does not name it.
    #[serde(default)]
    transfer_from: Option<Vote>,
}

impl From<theirs::VoteRequest<Types>> for VoteRequest {
    fn from(request: theirs::VoteRequest<Types>) -> VoteRequest {
        VoteRequest {
            vote: request.vote.into(),
            last_log_id: convert(request.last_log_id),
            leadership_transfer: request.leadership_transfer_from.is_some(),
            transfer_from: convert(request.leadership_transfer_from),
        }
    }
}

impl VoteRequest {
    /// An unnamed leader is taken for the one that this node follows, if that led the term before.
    pub fn received_under(self, ours: types::Vote) -> theirs::VoteRequest<Types> {
        let succeeds_ours =
            self.leadership_transfer && self.vote.leader_id.term == ours.leader_id.term + 1;
        theirs::VoteRequest {
            vote: self.vote.into(),
            last_log_id: convert(self.last_log_id),
            leadership_transfer_from: convert(self.transfer_from).or(succeeds_ours.then_some(ours)),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct VoteResponse {
    vote: Vote,
    vote_granted: bool,
    last_log_id: Option<LogId>,
}

converts!(
    VoteResponse,
    theirs::VoteResponse<Types>,
    |response| VoteResponse {
        vote: response.vote.into(),
        vote_granted: response.vote_granted,
        last_log_id: convert(response.last_log_id)
    },
    |response| Self::new(
        types::Vote::from(response.vote),
        convert(response.last_log_id),
        response.vote_granted
    )
);

#[derive(Serialize, Deserialize)]
pub struct TransferRequest {
    from_leader: Vote,
    to_node_id: NodeId,
    last_log_id: Option<LogId>,
}

converts!(
    TransferRequest,
    theirs::TransferLeaderRequest<Types>,
    |request| TransferRequest {
        from_leader: (*request.from_leader()).into(),
        to_node_id: *request.to_node_id(),
        last_log_id: convert(request.last_log_id().copied())
    },
    |request| Self::new(
        request.from_leader.into(),
        request.to_node_id,
        convert(request.last_log_id)
    )
);

pub type TransferResponse = Result<(), TransferRefusal>;

#[derive(Serialize, Deserialize)]
pub enum TransferRefusal {
    VoteChanged { expected: Vote, actual: Vote },
    LogNotFlushed { expected: Option<LogId>, actual: Option<LogId> },
}

converts!(
    TransferRefusal,
    TransferLeaderError<Types>,
    |error| match error {
        TransferLeaderError::VoteChanged { expected, actual } =>
            Self::VoteChanged { expected: expected.into(), actual: actual.into() },
        TransferLeaderError::LogNotFlushed { expected, actual } =>
            Self::LogNotFlushed { expected: convert(expected), actual: convert(actual) },
    },
    |refusal| match refusal {
        TransferRefusal::VoteChanged { expected, actual } =>
            Self::VoteChanged { expected: expected.into(), actual: actual.into() },
        TransferRefusal::LogNotFlushed { expected, actual } =>
            Self::LogNotFlushed { expected: convert(expected), actual: convert(actual) },
    }
);

#[derive(Serialize, Deserialize)]
pub struct InstallResponse {
    pub vote: Vote,
}
