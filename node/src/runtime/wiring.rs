//! Builds the parts of a node from the ground up, and gives each what it uses.

use std::sync::Arc;

use anyhow::{Context, Result};
use object_store::ObjectStore;
use tokio::sync::watch;
use tpucache_core::contacts::Contacts;
use tpucache_core::node::identity::{Identity, Origin, Wishes};
use tpucache_core::{Member, NodeId, PROTOCOL};

use crate::bucket::Bucket;
use crate::calls::{self, Calls, HitCounts};
use crate::cluster::{CatalogObserver, Epochs, Luggage, Moves, Recovery, damage};
use crate::config::Config;
use crate::data_dir::{DataDir, IDENTITY_FILE};
use crate::evictor::Evictor;
use crate::follower::Follower;
use crate::health::Health;
use crate::inventory::Inventory;
use crate::leader::{Leadership, Office, Uplinks};
use crate::listeners::PeerServer;
use crate::misses::MissLog;
use crate::peers::{Peers, Reach};
use crate::profile::{Profile, load_contacts};
use crate::raft::{CurrentRaft, RaftParts};
use crate::replica::Replica;
use crate::seams::clock::now;
use crate::seams::disk::Disk;
use crate::seams::network::Network;
use crate::seams::random;
use crate::settings::Settings;
use crate::store::Store;
use crate::tasks::Tasks;
use crate::transfers::{Sources, Transfers};
use crate::uplink::Uplink;
use crate::usage::Usage;

/// What a node runs on: a real machine, or a simulator's.
pub struct Machine {
    pub disk: Disk,
    pub network: Arc<dyn Network>,
    /// The objects under `--object-store`.
    pub bucket: Option<Arc<dyn ObjectStore>>,
    /// What other nodes dial. Empty for a node without ports.
    pub address: String,
}

/// The parts that the runtime itself starts and stops.
pub(super) struct Parts {
    pub tasks: Tasks,
    pub dir: Arc<DataDir>,
    pub health: Health,
    pub replica: Arc<Replica>,
    pub uplink: Arc<Uplink>,
    pub inventory: Arc<Inventory>,
    pub evictor: Arc<Evictor>,
    pub transfers: Arc<Transfers>,
    pub miss_log: Arc<MissLog>,
    pub hit_counts: HitCounts,
    pub profile: Arc<Profile>,
    pub leadership: Leadership,
    pub follower: Follower,
    pub moves: Moves,
    pub calls: Arc<Calls>,
    pub peer_server: Arc<PeerServer>,
}

/// Each field gets a clone of the variable of its name, unless it is given a value.
macro_rules! wire {
    ($($part:ident)::+ { $($field:ident $(: $value:expr)?),* $(,)? }) => {
        $($part)::+ { $($field: wire!(@ $field $(, $value)?)),* }
    };
    (@ $field:ident) => { $field.clone() };
    (@ $field:ident, $value:expr) => { $value };
}

/// Blocks.
pub(super) fn wire(config: &Config, machine: Machine) -> Result<Parts> {
    let Machine { disk, network, bucket, address } = machine;
    let bucket = config.object_store.clone().zip(bucket);
    let bucket =
        bucket.map(|(url, it)| Arc::new(Bucket::new(url, it, config.object_store_read_only)));
    let (tasks, health) = (Tasks::default(), Health::new(disk.clone()));

    // The store comes first, since what a crash left in it may be what fills the disk.
    let dir = Arc::new(DataDir::open(&config.data_dir, disk.clone())?);
    let store = Store::open(dir.clone(), config.capacity, config.keep_free);
    let store = Arc::new(store.context("cannot open the blob store")?);
    let replica = Arc::<Replica>::default();
    let uplink = Arc::new(Uplink::new(replica.clone(), health.clone()));
    let inventory = Arc::new(Inventory::new(store.clone(), replica.clone(), uplink.clone()));
    let evictor = Arc::new(Evictor::new(inventory.clone(), replica.clone(), uplink.clone()));
    let own = introduce(config, &dir, address)?;
    let profile = Arc::new(Profile::new(own, dir.clone(), replica.clone(), uplink.clone()));
    let (usage, miss_log) = (Arc::<Usage>::default(), Arc::new(MissLog::load(&dir)));
    Settings::remember(config, &dir);

    let peers = Arc::new(Peers::new(profile.clone(), network));
    let raft = Arc::<CurrentRaft>::default();
    let sources = wire!(Sources { uplink, peers, bucket, replica, inventory, evictor });
    let transfers = Arc::new(Transfers::new(sources, tasks.clone()));

    let (office, announced) = (Office::default(), watch::Sender::new(None));
    let Config { forget_after, time_to_live, .. } = config;
    let leadership = wire!(Leadership {
        office,
        raft,
        replica,
        uplink,
        peers,
        health,
        bucket,
        transfers,
        forget_after: *forget_after,
        time_to_live: *time_to_live,
        reads_on_demand: config.object_store_on_demand,
        wishes: Arc::default()
    });
    let uplinks = wire!(Uplinks { office, peers, tasks, own: uplink.clone() });
    let follower = wire!(Follower {
        uplink,
        peers,
        uplinks,
        raft,
        announced,
        replica,
        inventory,
        evictor,
        transfers,
        usage,
        miss_log,
        health
    });
    let observer = Arc::new(wire!(CatalogObserver { office, inventory, me: profile.me.id }));
    let parts = wire!(RaftParts { disk, health, peers, replica, observer });
    let epochs = Arc::new(wire!(Epochs {
        raft,
        profile,
        dir,
        uplink,
        tasks,
        parts: parts,
        switching: ().into()
    }));
    let luggage = wire!(Luggage { dir, store, replica, uplink, tasks });
    let moves = wire!(Moves { epochs, peers, office, luggage });
    let recovery = wire!(Recovery { epochs, peers });

    let hit_counts = wire!(HitCounts { usage, uplink, office });
    let node = &config.name;
    let jobs = wire!(calls::Jobs { replica, uplink, usage, bucket, node });
    let sketches = calls::Sketches::new(replica.clone(), transfers.clone());
    let misses = wire!(calls::Misses { jobs, sketches, replica, uplink, usage, miss_log, node });
    let reads = wire!(calls::Reads { replica, store, uplink, transfers, usage, misses });
    let calls = Arc::new(wire!(Calls {
        writes: wire!(calls::Writes { replica, uplink, inventory, evictor, health, tasks, node }),
        removals: wire!(calls::Removals {
            replica,
            uplink,
            inventory,
            has_bucket: bucket.is_some()
        }),
        claims: wire!(calls::Claims { reads, uplink, misses }),
        meetings: wire!(calls::Meetings { uplink }),
        fingerprints: wire!(calls::Fingerprints { replica, uplink }),
        activity: wire!(calls::Activity { replica, uplink, usage, misses }),
        status: wire!(calls::Status {
            profile,
            peers,
            raft,
            office,
            replica,
            uplink,
            inventory,
            evictor,
            transfers,
            usage,
            miss_log,
            health,
            reads_only: config.object_store_read_only
        }),
        flusher: wire!(calls::Flusher { replica, uplink, bucket, office, hit_counts }),
        prefetches: wire!(calls::Prefetches {
            jobs,
            reads,
            replica,
            uplink,
            transfers,
            me: profile.me.clone()
        }),
        reads,
        misses,
        jobs,
        recovery,
    }));
    let reach = Reach::new(peers.clone(), uplink.clone());
    let peer_server = Arc::new(wire!(PeerServer {
        peers,
        raft,
        replica,
        health,
        announced,
        uplinks,
        transfers,
        recovery,
        moves,
        reach: reach
    }));
    Ok(Parts {
        tasks,
        dir,
        health,
        replica,
        uplink,
        inventory,
        evictor,
        transfers,
        miss_log,
        hit_counts,
        profile,
        leadership,
        follower,
        moves,
        calls,
        peer_server,
    })
}

/// Finds out who the node is, makes it a new one if need be, and records this start.
fn introduce(
    config: &Config,
    dir: &DataDir,
    address: String,
) -> Result<(Member, Wishes, Identity, Contacts)> {
    let (contacts, wishes) = (load_contacts(dir), config.wishes());
    let known =
        damage::sound_identity(dir, |id| wishes.has_peers(&contacts, id, &config.name, &address))?;
    let origin = if config.ports.is_some() { Origin::Served } else { Origin::Run };
    let identity = known.unwrap_or_else(|| Identity::new(NodeId(random::number()), origin));
    let identity = identity.started(&contacts, &wishes, now())?;
    match dir.write(IDENTITY_FILE, &identity) {
        // A full disk must not keep the node from serving what it has.
        Err(error) if identity.epoch.is_some() => tracing::warn!("{error:#}"),
        written => written?,
    }
    let me = Member {
        id: identity.node,
        start: identity.start,
        name: config.name.clone(),
        address,
        failure_domain: config.failure_domain.clone(),
        stable: config.stable,
        capacity: config.capacity,
        protocol: PROTOCOL,
        has_bucket: config.object_store.is_some(),
        version: env!("CARGO_PKG_VERSION").into(),
    };
    Ok((me, wishes, identity, contacts))
}
