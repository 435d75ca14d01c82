//! One seed's run: a cluster is founded, and then struck and healed a few times.

use std::time::Duration;

use clap::ValueEnum;
use rand::seq::IndexedRandom;
use serde::{Deserialize, Serialize};

use crate::checks::{bucket_outlives_the_cluster, heal, nothing_is_lost};
use crate::faults::{Fault, Strike};
use crate::history::Promise;
use crate::world::{Shape, World, config};

const EPISODES: u32 = 3;
/// The workers get this long before each fault.
const CALM: Duration = Duration::from_secs(2);

#[derive(PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub calls: u64,
    pub simulated_seconds: u64,
    pub faults: Vec<Fault>,
    pub violations: Vec<(Promise, String)>,
    /// A hash of every call, its outcome and its duration.
    pub trace: String,
}

/// With `only`, every episode has that fault.
pub fn run(only: Option<Fault>) -> Report {
    let nodes = *[3, 3, 4, 5, 5, 7].choose(&mut rand::rng()).expect("there are sizes");
    let shape = Shape {
        nodes,
        stable: *[0, 1, 3, 5]
            .map(|stable| nodes.min(stable))
            .choose(&mut rand::rng())
            .expect("there are counts"),
        has_bucket: rand::random_bool(0.4) || only.is_some_and(Fault::needs_bucket),
        is_cramped: rand::random_bool(0.15) || only == Some(Fault::Greed),
        has_teams: only == Some(Fault::Greed),
        bootstraps: rand::random(),
    };
    tracing::info!(?shape);
    let (mut world, mut faults) = (World::new(shape), Vec::new());
    play(&mut world, only, &mut faults);
    let history = world.history.lock();
    let report = Report {
        calls: history.calls,
        simulated_seconds: world.sim.elapsed().as_secs(),
        faults,
        violations: history.violations.clone(),
        trace: history.trace.finalize().to_hex()[..16].into(),
    };
    drop(history);
    // The nodes' tasks may not be dropped outside their hosts.
    std::mem::forget(world);
    report
}

/// Stops at the first episode with a violation.
fn play(world: &mut World, only: Option<Fault>, faults: &mut Vec<Fault>) -> Option<()> {
    let shape = world.shape;
    world.history.lock().idle.extend(0..=shape.nodes);
    let mut roles = heal(world)?;
    // From now on the founder has `--join` too, as the manual says that it should.
    world.hosts[0].config.lock().join = config(shape, 1).join;
    let fits =
        |fault: &&Fault| !fault.must_be_asked_for() && (shape.has_bucket || !fault.needs_bucket());
    let possible = Vec::from_iter(Fault::value_variants().iter().filter(fits).copied());
    let mut backups = Vec::new();
    for episode in 1..=EPISODES {
        backups.push(Vec::from_iter(world.hosts.iter().map(|host| host.drive.image())));
        world.run_for(CALM);
        world.history.lock().episode = episode;
        world.run_for(CALM);
        faults.extend(only.or(possible.choose(&mut rand::rng()).copied()));
        let backups = backups.choose(&mut rand::rng())?;
        Strike { world, roles, backups }.strike(*faults.last()?);
        heal(world)?;
        nothing_is_lost(world);
        world.history.lock().at_risk = None;
        world.history.lock().is_split = false;
        roles = heal(world).filter(|_| world.history.lock().violations.is_empty())?;
    }
    if shape.has_bucket {
        bucket_outlives_the_cluster(world, roles.leader);
    }
    Some(())
}
