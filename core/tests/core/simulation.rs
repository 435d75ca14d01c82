//! 1,024 hosts whose slices are preempted at random. A failure prints its seed, and
//! `TPUCACHE_SEED=N cargo test -p tpucache-core simulation` runs that one.

use std::collections::BTreeSet;

use rand::RngExt;
use rand::seq::IteratorRandom;

use crate::fleet::Fleet;

const SLICES: usize = 64;
const HOSTS_PER_SLICE: usize = 16;
/// Of a fifth of a second each.
const STORMY_TICKS: usize = 600;
const CALM_TICKS: usize = 400;

#[test]
fn a_fleet_of_preemptible_hosts_mends_itself() {
    let tally = simulate(1, 0).tally;
    assert!(
        tally["elections"] >= 3 && tally["reseatings"] >= 5,
        "the voters were hardly tried: {tally:?}"
    );
}

#[test]
fn stable_nodes_keep_the_votes_through_every_preemption() {
    let fleet = simulate(2, 3);
    assert!(fleet.voters.iter().all(|voter| fleet.hosts[&voter.0].member.stable));
    assert_eq!(fleet.tally.get("elections"), None);
}

fn simulate(usual_seed: u64, stable_nodes: u64) -> Fleet {
    let seed = std::env::var("TPUCACHE_SEED").map_or(usual_seed, |seed| seed.parse().unwrap());
    println!("seed {seed}");
    let mut fleet = Fleet::new(seed, stable_nodes);
    let slices: Vec<String> = (0..SLICES).map(|slice| format!("slice-{slice}")).collect();
    slices.iter().for_each(|slice| bring_up(&mut fleet, slice));
    let mut away = BTreeSet::new();
    for _ in 0..STORMY_TICKS {
        let slice = &slices[fleet.random.random_range(0..SLICES)];
        match fleet.random.random_range(0..100) {
            0..10 => drop(away.insert(slice.clone())),
            // By chance alone, the few slices that matter most would hardly ever be hit.
            10..13 => {
                let voter = fleet
                    .voters
                    .iter()
                    .filter_map(|voter| fleet.hosts.get(&voter.0))
                    .choose(&mut fleet.random);
                away.extend(
                    voter
                        .filter(|host| !host.member.stable)
                        .map(|host| host.member.failure_domain.clone()),
                );
            }
            13..30 => away.pop_first().into_iter().for_each(|slice| bring_up(&mut fleet, &slice)),
            _ => {
                let program = format!("program-{}", fleet.random.random_range(0..60));
                fleet.start_job(slice, &program);
            }
        }
        away.iter().for_each(|slice| fleet.preempt(slice));
        fleet.tick();
    }
    (0..CALM_TICKS).for_each(|_| fleet.tick());
    println!("{:?}", fleet.tally);
    check_at_rest(&fleet);
    fleet
}

fn bring_up(fleet: &mut Fleet, slice: &str) {
    (0..HOSTS_PER_SLICE).for_each(|host| fleet.add_host(&format!("{slice}-{host}"), slice, false));
}

fn check_at_rest(fleet: &Fleet) {
    assert!(
        fleet.tally["preemptions"] >= 40 && fleet.tally["downloads"] >= 1000,
        "too little happened"
    );
    for (node, host) in &fleet.hosts {
        assert_eq!(host.asks.values().next(), None, "an ask of node {node} was never answered");
    }
    let domain =
        |node: u64| &fleet.hosts.get(&node).expect("a voter is dead").member.failure_domain;
    assert_eq!(fleet.voters.iter().map(|voter| domain(voter.0)).collect::<BTreeSet<_>>().len(), 3);
    for entry in fleet.world.catalog.entries().iter().map(|listing| &listing.entry) {
        let holders = fleet
            .hosts
            .values()
            .filter(|host| entry.blobs().all(|blob| host.blobs.contains(&blob)));
        let domains: BTreeSet<_> = holders.map(|host| &host.member.failure_domain).collect();
        assert_ne!(domains.len(), 1, "{} has no second copy", entry.key);
    }
}
