//! What the listeners for workers serve, and to whom.

use std::sync::Arc;
use std::time::Duration;

use rustix::process::{Resource, getrlimit};
use tpucache_core::access::Access;
use tpucache_core::{Digest, Result};

use crate::calls::{Caller, Calls, Origin};
use crate::health::Health;
use crate::secrets::Secrets;
use crate::tasks::Tasks;

/// A connection that says nothing is dropped after this long.
pub const SPEAK_WITHIN: Duration = Duration::from_secs(10);

/// For each listener. A leader has about one from every node, and a host one from every worker.
const CONNECTIONS: u64 = 16_384;
/// So that no listener takes the descriptors of another, or of the blobs.
const DESCRIPTORS_PER_CONNECTION: u64 = 6;

pub struct Served {
    pub calls: Arc<Calls>,
    pub health: Health,
    pub tasks: Tasks,
    pub secrets: Arc<Secrets>,
    /// Whether workers must be of the node's own user, or root, since nothing else vouches for them.
    pub is_private: bool,
}

impl Served {
    /// `acts_for` is the team that the caller names, if it names one.
    pub fn authorize(
        &self,
        (token, acts_for): (&str, Option<&str>),
        origin: Origin,
        needed: Access,
    ) -> Result<Caller> {
        let grant = self.secrets.keyring().authorize(token, acts_for, needed)?;
        if !grant.team.is_default() || !grant.reads.is_empty() {
            grant.check_protocol(self.calls.status.protocol())?;
        }
        // Only calls that change something are logged.
        let is_named = needed > Access::Read && !token.is_empty();
        let token = is_named.then(|| Digest::of(token.as_bytes()));
        Ok(Caller { grant, token, origin, ..Caller::default() })
    }
}

pub fn most_connections() -> usize {
    let share = getrlimit(Resource::Nofile).current.map(|most| most / DESCRIPTORS_PER_CONNECTION);
    share.unwrap_or(CONNECTIONS).min(CONNECTIONS) as usize
}
