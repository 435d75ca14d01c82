//! Which machines hold a cache's data, and how far their cleaning has come.

use std::collections::BTreeSet;

use crate::cache::Cache;
use crate::layout::Component;
use crate::observe::{Disk, Fleet};

#[derive(Debug, Default, PartialEq)]
pub struct Cleanup {
    /// Machines that need a cleaner and have none.
    pub start: Vec<String>,
    /// Machines that are up and not yet clean, or on which a node still runs.
    pub waiting: BTreeSet<String>,
    /// Machines that keep their data, because no cleaner can run there.
    pub skipped: Vec<String>,
}

/// The machines with data that the spec does not account for. `known` were found before.
pub fn other_machines(cache: &Cache, fleet: &Fleet, known: &[String]) -> BTreeSet<String> {
    let pods = fleet.members.iter().map(|member| &member.pod);
    let used = pods.filter(|pod| pod.disk == Disk::HostPath).filter_map(|pod| pod.host.as_ref());
    let by_spec = hosts_with_data(cache, fleet);
    let is_other = |name: &&String| fleet.machines.contains_key(*name) && !by_spec.contains(*name);
    used.chain(known).filter(is_other).cloned().collect()
}

pub fn plan(cache: &Cache, fleet: &Fleet, known: &[String]) -> Cleanup {
    let is_up = |name: &String| fleet.machines.get(name) == Some(&true);
    let mut uncleaned = &hosts_with_data(cache, fleet) | &other_machines(cache, fleet, known);
    let (mut has_cleaner, mut busy) = (BTreeSet::new(), BTreeSet::new());
    for pod in fleet.members.iter().map(|member| &member.pod) {
        let Some(host) = &pod.host else { continue };
        match pod.component {
            Component::Cleaner if pod.succeeded => uncleaned.remove(host),
            Component::Cleaner => has_cleaner.insert(host),
            Component::Host | Component::Stable => busy.insert(host.clone()),
        };
    }
    let (up, down): (Vec<String>, Vec<String>) = uncleaned.into_iter().partition(is_up);
    Cleanup {
        start: up.iter().filter(|host| !has_cleaner.contains(host)).cloned().collect(),
        waiting: busy.into_iter().filter(is_up).chain(up).collect(),
        skipped: down,
    }
}

fn hosts_with_data(cache: &Cache, fleet: &Fleet) -> BTreeSet<String> {
    match cache.disk(Component::Host) {
        Disk::HostPath => fleet.hosts.clone(),
        Disk::EmptyDir | Disk::Claim => BTreeSet::new(),
    }
}
