//! Conversions between messages and the core's types. What comes in is checked here, once.

use std::time::Duration;

use bytes::Bytes;
use tpucache_core::catalog::{Block, Listing};
use tpucache_core::meeting::{Arrival, Attendance, Disagreement, Kind, Stage};
use tpucache_core::{Digest, Epoch, Error, Key, Locator, Program, ProgramRef, Programs};
use tpucache_core::{RequestId, Result, Target, Team, Uid};

use crate::v1::{self, get_request, meet_request, meet_response};

pub fn required<T>(field: Option<T>, name: &str) -> Result<T> {
    field.ok_or_else(|| Error::invalid(format!("the request has no {name}")))
}

/// `None` if the caller left it out.
pub fn request_id(bytes: &[u8]) -> Result<Option<RequestId>> {
    match bytes.try_into() {
        Ok(id) => Ok(Some(RequestId(id))),
        Err(_) if bytes.is_empty() => Ok(None),
        Err(_) => Err(Error::invalid(format!("a request id has 16 bytes, not {}", bytes.len()))),
    }
}

/// `None` if the caller left it out.
pub fn digest(bytes: &[u8]) -> Result<Option<Digest>> {
    match bytes.try_into() {
        Ok(digest) => Ok(Some(Digest(digest))),
        Err(_) if bytes.is_empty() => Ok(None),
        Err(_) => Err(Error::invalid(format!("a digest has 32 bytes, not {}", bytes.len()))),
    }
}

impl From<&Block> for v1::BlockInfo {
    fn from(block: &Block) -> v1::BlockInfo {
        v1::BlockInfo {
            key: Some((&block.key).into()),
            content: Bytes::copy_from_slice(&block.content.0),
            reason: block.reason.clone(),
            by: block.by.clone(),
            at_unix_ms: block.at.0,
            team: block.key.team().to_string(),
        }
    }
}

impl TryFrom<v1::Key> for Key {
    type Error = Error;

    fn try_from(key: v1::Key) -> Result<Key> {
        Key::new(key.prefix, key.session_handle, key.const_fingerprint)
    }
}

impl From<&Key> for v1::Key {
    fn from(key: &Key) -> v1::Key {
        v1::Key {
            prefix: key.prefix().into(),
            session_handle: key.session_handle().into(),
            const_fingerprint: key.const_fingerprint().into(),
        }
    }
}

impl From<&v1::Program> for Program<u64> {
    fn from(program: &v1::Program) -> Program<u64> {
        Program {
            executable: program.executable_size,
            compiler_metadata: program.compiler_metadata_size,
            host_compute_metadata: program.host_compute_metadata_size,
            may_modify_variables: program.may_modify_variables,
        }
    }
}

impl From<&Program<u64>> for v1::Program {
    fn from(sizes: &Program<u64>) -> v1::Program {
        v1::Program {
            executable_size: sizes.executable,
            compiler_metadata_size: sizes.compiler_metadata,
            host_compute_metadata_size: sizes.host_compute_metadata,
            may_modify_variables: sizes.may_modify_variables,
        }
    }
}

impl v1::PutHeader {
    pub fn sizes(&self) -> Programs<u64> {
        let [main, sharding, unsharding] = [&self.main, &self.sharding, &self.unsharding]
            .map(|list| list.iter().map(Program::from).collect());
        Programs { main, sharding, unsharding }
    }
}

impl From<&Programs<u64>> for v1::PutHeader {
    fn from(sizes: &Programs<u64>) -> v1::PutHeader {
        let [main, sharding, unsharding] = [&sizes.main, &sizes.sharding, &sizes.unsharding]
            .map(|list| list.iter().map(v1::Program::from).collect());
        v1::PutHeader { main, sharding, unsharding, ..v1::PutHeader::default() }
    }
}

impl From<&Listing> for v1::EntryInfo {
    fn from(Listing { entry, used, pinned, .. }: &Listing) -> v1::EntryInfo {
        v1::EntryInfo {
            pinned: *pinned,
            used_unix_ms: used.0,
            key: Some((&entry.key).into()),
            uid: entry.uid.0,
            size: entry.size(),
            cores: entry.cores(),
            created_unix_ms: entry.created.0,
            notes: entry.notes.unpack(),
            function: entry.key.function().unwrap_or_default().into(),
            hits: 0,
            team: entry.key.team().to_string(),
            host: entry.host.as_deref().cloned().unwrap_or_default(),
            has_sharding: !entry.programs.sharding.is_empty(),
            has_unsharding: !entry.programs.unsharding.is_empty(),
        }
    }
}

impl TryFrom<v1::GetRequest> for ProgramRef {
    type Error = Error;

    fn try_from(request: v1::GetRequest) -> Result<ProgramRef> {
        let target = match v1::Target::try_from(request.target) {
            Ok(v1::Target::Main) => Target::Main,
            Ok(v1::Target::Sharding) => Target::Sharding,
            Ok(v1::Target::Unsharding) => Target::Unsharding,
            Err(_) => return Err(Error::invalid(format!("unknown target {}", request.target))),
        };
        let entry = match required(request.entry, "key, uid or proto key")? {
            get_request::Entry::Key(key) => Locator::Key(key.try_into()?),
            get_request::Entry::Uid(uid) => Locator::Uid(Uid(uid)),
            get_request::Entry::ProtoKey(proto_key) => {
                return ProgramRef::from_proto_key(&proto_key, target);
            }
        };
        Ok(ProgramRef { entry, core: request.index, target })
    }
}

impl From<&ProgramRef> for v1::GetRequest {
    fn from(at: &ProgramRef) -> v1::GetRequest {
        let entry = match &at.entry {
            Locator::Key(key) => get_request::Entry::Key(key.into()),
            Locator::Uid(uid) => get_request::Entry::Uid(uid.0),
        };
        let target = match at.target {
            Target::Main => v1::Target::Main,
            Target::Sharding => v1::Target::Sharding,
            Target::Unsharding => v1::Target::Unsharding,
        };
        v1::GetRequest {
            entry: Some(entry),
            index: at.core,
            target: target.into(),
            ..v1::GetRequest::default()
        }
    }
}

impl TryFrom<meet_request::Arrive> for Arrival {
    type Error = Error;

    fn try_from(arrive: meet_request::Arrive) -> Result<Arrival> {
        let kind = match v1::MeetingKind::try_from(arrive.kind) {
            Ok(v1::MeetingKind::Barrier) => Kind::Barrier,
            Ok(v1::MeetingKind::Rendezvous) => Kind::Rendezvous,
            Ok(v1::MeetingKind::Agreement) => Kind::Agreement,
            Err(_) => {
                return Err(Error::invalid(format!("unknown kind of meeting {}", arrive.kind)));
            }
        };
        let arrival = Arrival {
            team: Team::DEFAULT,
            name: arrive.name,
            kind,
            size: arrive.size,
            rank: arrive.rank,
            // A slice would keep the whole receive buffer alive for as long as the member waits.
            value: Bytes::copy_from_slice(&arrive.value),
            stage: if arrive.running { Stage::Running } else { Stage::Waiting },
            out_of_touch: arrive.out_of_touch_ms.map(Duration::from_millis),
            waited: Duration::ZERO,
        };
        arrival.check().map(|()| arrival)
    }
}

impl meet_request::Arrive {
    pub fn new(id: RequestId, arrival: &Arrival) -> meet_request::Arrive {
        let kind = match arrival.kind {
            Kind::Barrier => v1::MeetingKind::Barrier,
            Kind::Rendezvous => v1::MeetingKind::Rendezvous,
            Kind::Agreement => v1::MeetingKind::Agreement,
        };
        meet_request::Arrive {
            name: arrival.name.clone(),
            kind: kind.into(),
            size: arrival.size,
            rank: arrival.rank,
            value: arrival.value.clone(),
            arrival_id: Bytes::copy_from_slice(&id.0),
            out_of_touch_ms: arrival.out_of_touch.map(|span| span.as_millis() as u64),
            running: matches!(arrival.stage, Stage::Running | Stage::Ran(_)),
        }
    }
}

impl From<Attendance> for v1::Group {
    fn from(Attendance { team, name, size, missing, arrived, waited }: Attendance) -> v1::Group {
        let arrived = arrived.into_iter().map(|(node, ranks)| v1::group::Party { node, ranks });
        v1::Group {
            team: team.to_string(),
            name,
            size,
            missing_ranks: missing,
            arrived: arrived.collect(),
            waited_ms: waited.as_millis() as u64,
        }
    }
}

impl From<v1::Group> for Attendance {
    fn from(
        v1::Group { name, size, missing_ranks, arrived, waited_ms, .. }: v1::Group,
    ) -> Attendance {
        let arrived = arrived.into_iter().map(|party| (party.node, party.ranks));
        Attendance {
            team: Team::DEFAULT,
            name,
            size,
            missing: missing_ranks,
            arrived: arrived.collect(),
            waited: Duration::from_millis(waited_ms),
        }
    }
}

impl From<Disagreement> for meet_response::Disagreement {
    fn from(Disagreement(sides): Disagreement) -> Self {
        let side = |(value, ranks)| meet_response::disagreement::Side { value, ranks };
        meet_response::Disagreement { sides: sides.into_iter().map(side).collect() }
    }
}

impl From<meet_response::Disagreement> for Disagreement {
    fn from(message: meet_response::Disagreement) -> Disagreement {
        Disagreement(message.sides.into_iter().map(|side| (side.value, side.ranks)).collect())
    }
}

impl From<Epoch> for v1::Epoch {
    fn from(Epoch { counter, id }: Epoch) -> v1::Epoch {
        v1::Epoch { counter, id }
    }
}

impl From<v1::Epoch> for Epoch {
    fn from(v1::Epoch { counter, id }: v1::Epoch) -> Epoch {
        Epoch { counter, id }
    }
}
