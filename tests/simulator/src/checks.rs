//! What must hold of the whole cluster: once it has healed, and while only some nodes are struck.

use std::time::Duration;

use futures::{StreamExt, stream};
use rand::seq::IndexedRandom;
use tpucache_core::{Digest, Error, Scope};
use tpucache_proto::v1::{FlushRequest, Role, StatusResponse};

use crate::bucket::Service;
use crate::disk::Image;
use crate::history::Promise;
use crate::world::{World, config};

const HEALS_WITHIN: Duration = Duration::from_secs(90);
const WRITES_RESUME_WITHIN: Duration = Duration::from_secs(15);
const LOOK_EVERY: Duration = Duration::from_millis(300);
const READ_AT_ONCE: usize = 32;

/// The hosts by their roles.
pub struct Roles {
    pub leader: usize,
    /// The leader is the first.
    pub voters: Vec<usize>,
}

/// Ends every fault, starts every node, and waits until the cluster is whole.
pub fn heal(world: &mut World) -> Option<Roles> {
    world.mend_network();
    for host in world.hosts {
        let mut disk = host.drive.condition.lock();
        (disk.is_full, disk.is_hung, disk.fuse) = (false, false, None);
        (*host.bucket.service.lock(), *host.clock_ahead_ms.lock()) = (Service::Good, 0);
    }
    let (deadline, mut verdict) = (world.sim.elapsed() + HEALS_WITHIN, Err(String::new()));
    while verdict.is_err() && world.sim.elapsed() < deadline {
        world.nodes().into_iter().for_each(|host| world.start(host));
        world.run_for(LOOK_EVERY);
        verdict = roles_if_whole(world);
    }
    let mut history = world.history.lock();
    let not_whole = |why| format!("{HEALS_WITHIN:?} after its last fault, {why}");
    let roles = verdict
        .map_err(|why| history.violate(Promise::HealedClustersServe, not_whole(why)))
        .ok()?;
    history.idle.retain(|&host| host >= world.shape.nodes);
    history.kept.values_mut().for_each(|kept| kept.only_on = None);
    Some(roles)
}

fn roles_if_whole(world: &mut World) -> Result<Roles, String> {
    let mut all: Vec<StatusResponse> = Vec::new();
    for host in world.nodes() {
        let status = world.status(host).ok_or(format!("host {host} does not serve"))?;
        let leader = status.leader().ok_or(format!("host {host} has no leader"))?.id;
        if all.first().is_some_and(|first| {
            (first.epoch, first.leader().map(|it| it.id)) != (status.epoch, Some(leader))
        }) {
            return Err(format!("hosts 0 and {host} have different leaders"));
        }
        all.push(status);
    }
    let (view, shape) = (&all[all.len() - 1], world.shape);
    let mut voters = Vec::new();
    for (host, own) in all.iter().enumerate() {
        let node = view.nodes.iter().find(|node| node.id == own.id && node.up && node.caught_up);
        let node = node.ok_or(format!("the leader does not count on host {host}"))?;
        if node.last_copies > 0 && !shape.is_cramped {
            return Err(format!("host {host} has {} last copies", node.last_copies));
        }
        match node.role() {
            Role::Leader => voters.insert(0, host),
            Role::Voter => voters.push(host),
            _ => {}
        }
    }
    let wanted = if shape.stable >= 5 { 5 } else { 3 };
    if voters.len() != wanted || view.nodes.iter().filter(|node| node.votes()).count() != wanted {
        return Err(format!("of the voters only {voters:?} are up"));
    } else if let Some(bucket) =
        view.object_store.as_ref().filter(|it| !it.loaded || it.problem.is_some())
    {
        return Err(format!("the bucket is not in use: {bucket:?}"));
    }
    Ok(Roles { leader: voters[0], voters })
}

/// Every one of these hosts must be able to write soon, while the fault goes on.
pub fn writes_resume(world: &mut World, sound: &[usize]) {
    let deadline = world.sim.elapsed() + WRITES_RESUME_WITHIN;
    for &host in sound {
        while let outcome @ (None | Some(Err(_))) = world.ask(host, async |it| it.register().await)
        {
            if world.sim.elapsed() > deadline {
                let what =
                    format!("host {host} cannot write after {WRITES_RESUME_WITHIN:?}: {outcome:?}");
                return world.violate(Promise::HostsAreDisposable, what);
            }
            world.run_for(LOOK_EVERY);
        }
    }
}

/// Reads back all that the workers were told is stored, and all that they were told is removed.
pub fn nothing_is_lost(world: &mut World) {
    // Reading through a host whose blobs may be damaged also mends them.
    let through = world.history.lock().at_risk;
    let host =
        through.or(world.nodes().choose(&mut rand::rng()).copied()).expect("there are nodes");
    // Full stores may evict anything that is not in the bucket yet.
    let keeps_entries = !world.shape.is_cramped;
    let checked = world.ask(host, async move |worker| {
        let (kept, removed, fingerprints) = {
            let history = worker.history.lock();
            let kept = history.kept.keys().filter(|_| keeps_entries).cloned();
            (
                Vec::from_iter(kept),
                Vec::from_iter(history.removed.keys().cloned()),
                history.fingerprints.clone(),
            )
        };
        let worker = &worker;
        let lose = |what| worker.history.lock().violate(Promise::HostsAreDisposable, what);
        let read = |key: String| async move {
            if let Err(error) = worker.get(&key, None).await
                && worker.history.lock().kept.contains_key(&key)
            {
                lose(format!("{key} is lost to host {host}: {error}"));
            }
        };
        let miss = |key: String| async move {
            if !matches!(worker.get(&key, None).await, Err(Error::NotFound(_))) {
                lose(format!("{key} was removed, and host {host} does not miss it"));
            }
        };
        let look_up = |(key, _)| async move {
            if worker.look_up(key).await != Ok(true) {
                lose(format!("the fingerprint {key} is lost to host {host}"));
            }
        };
        worker.register().await?;
        // A count waits until this replica has every removal.
        worker.calls.fingerprints.count(worker.team).await?;
        stream::iter(kept).for_each_concurrent(READ_AT_ONCE, read).await;
        stream::iter(removed).for_each_concurrent(READ_AT_ONCE, miss).await;
        stream::iter(fingerprints).for_each_concurrent(READ_AT_ONCE, look_up).await;
        Ok::<_, Error>(())
    });
    if checked != Some(Ok(())) {
        world.violate(Promise::HealedClustersServe, format!("host {host} says {checked:?}"));
    }
    let deleted = std::mem::take(&mut world.objects.lock().deleted);
    let is_deleted =
        |key: &&String| deleted.contains(&format!("entries/{}", Digest::of(key.as_bytes())).into());
    let victim = world.history.lock().kept.keys().find(is_deleted).cloned();
    victim.into_iter().for_each(|key| {
        world.violate(Promise::HostsAreDisposable, format!("{key} was deleted from the bucket"))
    });
}

/// Loses every disk, and founds a new cluster on the bucket.
pub fn bucket_outlives_the_cluster(world: &mut World, leader: usize) {
    world.history.lock().idle.extend(world.nodes());
    // A call that is under way would miss the flush.
    world.run_for(Duration::from_secs(3));
    let flushed = world
        .ask(leader, async |it| it.calls.flusher.flush(Scope::All, FlushRequest::default()).await);
    if !matches!(&flushed, Some(Ok(it)) if it.missing_fingerprints + it.missing_removals == 0) {
        return world
            .violate(Promise::HostsAreDisposable, format!("the bucket stays behind: {flushed:?}"));
    }
    for host in world.nodes() {
        world.kill(host);
        world.hosts[host].drive.load(&Image::empty());
        *world.hosts[host].config.lock() = config(world.shape, host);
    }
    if heal(world).is_some() {
        nothing_is_lost(world);
    }
}
