//! Whether a drain or the autoscaler may evict a stable node now.
//!
//! A replacement is Ready long before it holds the copies that the last eviction took away.

use std::time::Duration;

use super::rollout::risk_of_wiping;
use crate::cache::Cache;
use crate::layout::Component;
use crate::observe::{Disk, Fleet, Member, Overview};

/// A cache that is full, or all on one machine, never gives every program a second copy. So the wait
/// ends once their number has not fallen for this long, and a node that is evicted hands them over.
const COPIES_STALL_AFTER: Duration = Duration::from_secs(120);

/// How the copying has gone since the stable pods last changed.
#[derive(Default)]
pub struct Drains {
    pods: Vec<String>,
    /// The fewest last copies that they have held, and when that was first seen.
    fewest: Option<(u64, Duration)>,
}

impl Drains {
    /// `now` is on any clock that only runs forward.
    pub fn one_may_go(
        &mut self,
        cache: &Cache,
        fleet: &Fleet,
        overview: Option<&Overview>,
        now: Duration,
    ) -> bool {
        let pods = Vec::from_iter(fleet.stable().map(|member| member.pod.uid.clone()));
        if pods != self.pods {
            *self = Drains { pods, fewest: None };
        }
        let Some(overview) = overview else { return false };
        let settled = |member: &Member| {
            overview
                .node_in(&member.pod)
                .filter(|it| member.serves() && it.caught_up && !it.leaving)
        };
        let Some(nodes) = fleet.stable().map(settled).collect::<Option<Vec<_>>>() else {
            return false;
        };
        if nodes.len() < fleet.stateful_set.desired
            || overview.voters().any(|it| !it.up || !it.caught_up)
        {
            return false;
        }
        if cache.disk(Component::Stable) == Disk::Claim {
            return true;
        }
        let last_copies = nodes.iter().map(|node| node.last_copies).sum();
        let fewest = self.fewest.filter(|&(fewest, _)| fewest <= last_copies);
        let (_, since) = *self.fewest.insert(fewest.unwrap_or((last_copies, now)));
        let has_company = overview.nodes.iter().filter(|node| node.up).count() > 1;
        nodes.iter().all(|node| risk_of_wiping(node, overview).is_none())
            || (has_company && now - since >= COPIES_STALL_AFTER)
    }
}
