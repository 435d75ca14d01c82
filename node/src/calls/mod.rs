//! What a node does for its workers, whichever transport they came by.

mod activity;
mod claim;
mod counts;
mod fingerprints;
mod flush;
mod glance;
mod jobs;
mod meet;
mod prefetch;
mod read;
mod receive;
mod removals;
mod request;
mod sketches;
mod status;
mod why;
mod write;

pub use self::activity::Activity;
pub use self::claim::Claims;
pub(crate) use self::counts::HitCounts;
pub use self::fingerprints::Fingerprints;
pub use self::flush::Flusher;
pub use self::jobs::Jobs;
pub use self::meet::Meetings;
pub use self::prefetch::Prefetches;
pub use self::read::{InProcess, Opened, Parts, Reads};
pub use self::removals::Removals;
pub use self::request::{Caller, Origin, Responder};
pub(crate) use self::sketches::Sketches;
pub use self::status::{Figures, Status};
pub use self::why::Misses;
pub use self::write::{Put, Writes};
pub use crate::cluster::Recovery;

/// Each kind of call, with only the parts that it needs.
pub struct Calls {
    pub reads: Reads,
    pub writes: Writes,
    pub removals: Removals,
    pub claims: Claims,
    pub meetings: Meetings,
    pub fingerprints: Fingerprints,
    pub misses: Misses,
    pub jobs: Jobs,
    pub prefetches: Prefetches,
    pub activity: Activity,
    pub status: Status,
    pub flusher: Flusher,
    pub recovery: Recovery,
}
