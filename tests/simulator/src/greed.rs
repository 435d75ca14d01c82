//! One team takes all the room and pins that it can get, while another keeps within its share.

use std::time::Duration;

use tpucache_core::sharing::Wishes;
use tpucache_core::{Result, Team, notes};
use tpucache_proto::v1::PinRequest;

use crate::history::Promise;
use crate::worker::{Worker, plain};
use crate::world::{SMALL_STORE_BYTES, World};

/// No larger than a modest program, which would otherwise fit in the room that these leave.
const GREEDY_BYTES: usize = MODEST_BYTES;
/// Together they take half of the modest team's part of one node.
const MODEST_KEYS: usize = 20;
const MODEST_BYTES: usize = SMALL_STORE_BYTES as usize / 3 / 2 / MODEST_KEYS;

pub fn wishes() -> Wishes {
    [Team::DEFAULT, team("greedy"), team("modest")].map(|team| (team, None)).into()
}

pub fn strike(world: &mut World) {
    let keys = Vec::from_iter((0..MODEST_KEYS).map(|number| format!("modest-{number}")));
    let (earlier, later) = keys.split_at(MODEST_KEYS / 2);
    let put = |world: &mut World, key: &String| {
        modestly(world, key, async |it, key| it.put(&key, MODEST_BYTES, true).await.map(drop));
    };
    earlier.iter().for_each(|key| put(world, key));
    let floods = Vec::from_iter(world.nodes().into_iter().flat_map(|it| world.spawn(it, flood)));
    for key in later {
        world.run_for(Duration::from_millis(300));
        put(world, key);
    }
    world.run_until(Duration::from_secs(120), |_| floods.iter().all(|it| it.is_finished()));
    for key in &keys {
        modestly(world, key, async |it, key| it.get(&key, None).await);
    }
}

/// More than a node holds. Each program is worth far more than a modest one.
async fn flood(worker: Worker) {
    let notes = [(notes::COMPILE_SECONDS.into(), "36000".into())].into();
    let worker = Worker { team: team("greedy"), notes, ..worker };
    for _ in 0..130 {
        let key = format!("greedy-{:016x}", rand::random::<u64>());
        drop(worker.put(&key, GREEDY_BYTES, false).await);
        let key_to_pin = Some((&plain(&key)).into());
        let pin = PinRequest { key: key_to_pin, pinned: true, ..PinRequest::default() };
        drop(worker.calls.removals.pin(&worker.caller(), pin).await);
        drop(worker.get(&key, None).await);
    }
}

/// Makes a call of the modest team on any host. It must succeed.
fn modestly<F>(world: &mut World, key: &str, call: impl FnOnce(Worker, String) -> F)
where
    F: Future<Output = Result<()>> + Send + 'static,
{
    let host = rand::random_range(0..world.shape.nodes);
    let outcome = world.ask(host, |it| call(Worker { team: team("modest"), ..it }, key.into()));
    if outcome != Some(Ok(())) {
        let what = format!("a call for {key} on host {host} said {outcome:?}");
        world.violate(Promise::SharesHold, what);
    }
}

fn team(name: &str) -> Team {
    Team::named(name).expect("the name is plain")
}
