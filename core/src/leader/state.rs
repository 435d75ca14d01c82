//! The parts of the leader's live state, and how a tenure begins.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroUsize;
use std::time::Duration;

use super::bucket_lookups::BucketLookups;
use super::copies::Copies;
use super::division::Division;
use super::hits::Hits;
use super::holdings::Holdings;
use super::leases::Leases;
use super::meetings::Meetings;
use super::recorder::Recorder;
use super::retention::Retention;
use super::roles::RoleTable;
use super::roster::Roster;
use super::sources::Sources;
use super::step::Step;
use super::upgrade::Upgrade;
use crate::contacts::Contacts;
use crate::uplink::Ask;
use crate::why::RecentMisses;
use crate::{AskId, BlobId, BlobIds, Key, NodeId, Time};

/// How long a new leader waits for the nodes that were up, before it calls anything missing.
pub(super) const GRACE: Duration = Duration::from_secs(3);
/// The last leader is waited for only briefly: it has most likely died, or else is back at once.
const GRACE_FOR_PREDECESSOR: Duration = Duration::from_millis(300);

const RECENT_MISSES: NonZeroUsize = NonZeroUsize::new(2048).unwrap();

/// What a node knows when it becomes the leader.
pub struct Succession {
    pub me: NodeId,
    pub predecessor: Option<NodeId>,
    pub contacts: Contacts,
    pub voters: BTreeSet<NodeId>,
    /// A node that stays away for this long is forgotten, unless it votes.
    pub forget_after: Duration,
    /// An entry that goes unused for this long is removed, unless it is pinned.
    pub time_to_live: Option<Duration>,
}

pub struct Leader {
    pub(super) me: NodeId,
    pub(super) began: Time,
    pub(super) roster: Roster,
    pub(super) holdings: Holdings,
    pub(super) roles: RoleTable,
    pub(super) copies: Copies,
    /// The blobs that nodes are waiting to evict.
    pub(super) evictions: BTreeMap<AskId, BlobIds>,
    pub(super) sources: Sources,
    pub(super) leases: Leases,
    pub(super) meetings: Meetings,
    pub(super) retention: Retention,
    pub(super) bucket_lookups: BucketLookups,
    pub(super) hits: Hits,
    pub(super) recorder: Recorder,
    pub(super) recent_misses: RecentMisses,
    /// Why the bucket does not follow the catalog.
    pub(super) bucket_problem: Option<String>,
    pub(super) standing: BTreeMap<AskId, Standing>,
    /// The nodes whose replay is awaited, each until when.
    pub(super) expected: BTreeMap<NodeId, Time>,
    /// Asks that cannot be answered while any node is expected, or the bucket is being asked.
    pub(super) deferred: BTreeMap<AskId, Ask>,
    pub(super) upgrade: Upgrade,
    pub(super) division: Division,
    /// Whether a change of the voters is under way. Until it ends, any node may be needed for it.
    pub(super) changing_voters: bool,
}

/// Where an ask that still stands is kept, so that it can be withdrawn.
pub(super) enum Standing {
    Claim(Key),
    Source(BlobId),
    Durable,
    Eviction,
    Arrival,
    Leave,
}

impl Leader {
    pub fn new(succession: Succession, step: &Step) -> Leader {
        let Succession { me, predecessor, contacts, voters, forget_after, time_to_live } =
            succession;
        let roster = Roster::new(&contacts, voters, forget_after, step.now);
        let were_up = contacts.iter().filter(|contact| contact.up).map(|contact| contact.member.id);
        let expected = were_up.chain([me]).map(|node| {
            let succeeded = Some(node) == predecessor && node != me;
            (node, step.now + if succeeded { GRACE_FOR_PREDECESSOR } else { GRACE })
        });
        Leader {
            me,
            began: step.now,
            expected: expected.collect(),
            retention: Retention::new(time_to_live, &roster, step),
            bucket_lookups: BucketLookups::default(),
            hits: Hits::new(step.now),
            recorder: Recorder::new(step),
            recent_misses: RecentMisses::new(RECENT_MISSES),
            bucket_problem: None,
            roster,
            holdings: Holdings::default(),
            roles: RoleTable::default(),
            copies: Copies::default(),
            evictions: BTreeMap::new(),
            sources: Sources::default(),
            leases: Leases::default(),
            meetings: Meetings::new(step),
            standing: BTreeMap::new(),
            deferred: BTreeMap::new(),
            upgrade: Upgrade::default(),
            division: Division::default(),
            changing_voters: false,
        }
    }

    /// Whether the leader still waits for a node that was up to replay its holdings and asks.
    pub(super) fn in_grace(&self) -> bool {
        !self.expected.is_empty()
    }
}
