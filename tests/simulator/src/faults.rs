//! The faults. Each strikes a whole cluster, and is still in force when its function returns.

use std::sync::atomic::Ordering;
use std::time::Duration;

use clap::ValueEnum;
use futures::future::join_all;
use rand::seq::{IndexedRandom, IteratorRandom};
use serde::{Deserialize, Serialize};
use tokio::time::sleep;
use tpucache_core::ClusterId;
use tpucache_core::catalog::Command;
use tpucache_core::node::link::Patience;
use tpucache_proto::v1::RecoverRequest;

use crate::bucket::Service;
use crate::checks::{Roles, writes_resume};
use crate::disk::Image;
use crate::greed;
use crate::history::Promise;
use crate::worker::request_id;
use crate::world::World;

/// A crawling bucket takes 20 s for this.
const LARGE_BYTES: usize = 20 << 16;
const DAY_MS: i64 = 86_400_000;
/// The leader compares the bucket's listing with the catalog at least this often.
const AUDIT_WITHIN: Duration = Duration::from_secs(25);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum, Serialize, Deserialize)]
pub enum Fault {
    Kill,
    PowerCut,
    Sigterm,
    Wipe,
    WipedFounder,
    Restore,
    Clone,
    RestoreDrill,
    Recovery,
    Partition,
    OneWayPartition,
    ClosedPort,
    SwiftSuccession,
    HungDisk,
    FullDisk,
    BitRot,
    WrongClock,
    FailingBucket,
    CrawlingBucket,
    VanishingObjects,
    Neighbour,
    Rush,
    Greed,
}

impl Fault {
    /// A rush takes seconds, and greed needs a cluster with teams.
    pub fn must_be_asked_for(self) -> bool {
        matches!(self, Fault::Rush | Fault::Greed)
    }

    pub fn needs_bucket(self) -> bool {
        use Fault::*;
        matches!(self, FailingBucket | CrawlingBucket | VanishingObjects | Neighbour)
    }
}

pub struct Strike<'a> {
    pub world: &'a mut World,
    pub roles: Roles,
    /// Of each node's disk, from before the last fault.
    pub backups: &'a [Image],
}

impl Strike<'_> {
    pub fn strike(&mut self, fault: Fault) {
        // The leader is the most telling victim.
        let victim = if rand::random() { self.roles.leader } else { any(&self.world.nodes()) };
        tracing::info!(?fault, victim, voters = ?self.roles.voters, "striking");
        match fault {
            Fault::Kill => self.some(victim).into_iter().for_each(|host| self.world.kill(host)),
            Fault::PowerCut => self.power_cut(victim),
            Fault::Sigterm => self.sigterm(victim),
            Fault::Wipe => self.replace_disk(victim, &Image::empty()),
            Fault::WipedFounder => self.wiped_founder(victim),
            Fault::Restore => self.replace_disk(victim, &self.backups[victim]),
            Fault::Clone => {
                let image = self.world.hosts[any(&self.world.others(&[victim]))].drive.image();
                self.replace_disk(victim, &image);
            }
            Fault::RestoreDrill => self.restore_drill(victim),
            Fault::Recovery => self.recovery(),
            Fault::Partition => {
                let side = self.some(victim);
                self.world.isolate(&side);
            }
            Fault::OneWayPartition => {
                let (one, some) = ([victim], Vec::from_iter(self.some(victim).into_iter().skip(1)));
                if rand::random() {
                    self.world.sever(&one, &some)
                } else {
                    self.world.sever(&some, &one)
                }
            }
            Fault::ClosedPort => {
                self.world.hosts[victim].port_is_closed.store(true, Ordering::Relaxed);
                self.others_go_on(victim);
            }
            Fault::SwiftSuccession => self.swift_succession(),
            Fault::HungDisk => {
                self.world.hosts[victim].drive.condition.lock().is_hung = true;
                self.others_go_on(victim);
                self.world.run_for(Duration::from_secs(8));
            }
            Fault::FullDisk => {
                self.world.hosts[victim].drive.condition.lock().is_full = true;
                self.blobs_at_risk(victim);
            }
            Fault::BitRot => {
                self.world.hosts[victim].drive.rot(10);
                self.blobs_at_risk(victim);
            }
            Fault::WrongClock => self.wrong_clock(),
            Fault::FailingBucket => self.serve_bucket(any(&[Service::Flaky, Service::Down])),
            Fault::CrawlingBucket => self.crawling_bucket(victim),
            Fault::VanishingObjects => {
                let is_spared = |path: &str| path.starts_with("removed/") || rand::random();
                self.world.objects.lock().by_path.retain(|path, _| is_spared(path.as_ref()));
                self.world.run_for(AUDIT_WITHIN);
            }
            Fault::Neighbour => self.neighbour(),
            Fault::Rush => self.rush(),
            Fault::Greed => greed::strike(self.world),
        }
        self.world.run_for(Duration::from_millis(rand::random_range(0..8000)));
    }

    /// The victim first, and any number of other nodes.
    fn some(&self, victim: usize) -> Vec<usize> {
        let others = self.world.others(&[victim]);
        let count = rand::random_range(0..=others.len());
        [victim].into_iter().chain(others.into_iter().sample(&mut rand::rng(), count)).collect()
    }

    fn others_go_on(&mut self, victim: usize) {
        let sound = self.world.others(&[victim]);
        writes_resume(self.world, &sound);
    }

    /// The power fails in the middle of some write, and perhaps again during the next start.
    fn power_cut(&mut self, victim: usize) {
        let victims = self.some(victim);
        for _ in 0..rand::random_range(1..=2) {
            victims.iter().for_each(|&host| self.world.start(host));
            self.world.run_for(Duration::from_millis(10));
            for &host in &victims {
                self.world.hosts[host].drive.condition.lock().fuse =
                    Some(rand::random_range(0..40));
            }
            self.world.run_until(Duration::from_secs(2), |world| {
                !victims.iter().any(|&it| world.is_running(it))
            });
            for &host in &victims {
                self.world.kill(host);
                self.world.hosts[host].drive.lose_power();
            }
        }
        // A host without power does not even refuse a connection.
        victims.iter().for_each(|&host| self.world.isolate(&[host]));
    }

    fn sigterm(&mut self, victim: usize) {
        let mut victims = self.some(victim);
        victims.truncate(self.world.shape.nodes - 1);
        for &host in &victims {
            self.world.hosts[host].process.lock().iter().for_each(|it| it.sigterm.notify_one());
        }
        self.world.run_until(Duration::from_secs(15), |world| {
            !victims.iter().any(|&it| world.is_running(it))
        });
        victims.iter().for_each(|&host| self.world.kill(host));
        let sound = self.world.others(&victims);
        writes_resume(self.world, &sound);
    }

    /// No worker calls the node until the cluster has taken it in again.
    fn replace_disk(&mut self, host: usize, image: &Image) {
        self.world.kill(host);
        self.world.hosts[host].drive.load(image);
        self.world.history.lock().disk_lost(host);
        self.world.history.lock().idle.insert(host);
        self.world.run_for(Duration::from_millis(rand::random_range(0..3000)));
        self.world.start(host);
    }

    /// The host keeps its disk, and may lose any blob on it.
    fn blobs_at_risk(&mut self, host: usize) {
        self.world.history.lock().disk_lost(host);
        self.world.history.lock().at_risk = Some(host);
    }

    /// The node starts empty and without `--join`, and so founds a rival under the cluster's id.
    fn wiped_founder(&mut self, host: usize) {
        let usual = self.world.hosts[host].config.lock().clone();
        let config = || self.world.hosts[host].config.lock();
        (config().join, config().bootstrap_expect) = (Vec::new(), None);
        self.replace_disk(host, &Image::empty());
        self.world.run_for(Duration::from_secs(3));
        *self.world.hosts[host].config.lock() = usual;
    }

    /// An old copy of a node is recovered out of the others' reach, which it then comes within.
    fn restore_drill(&mut self, host: usize) {
        self.world.isolate(&[host]);
        *self.world.hosts[host].bucket.service.lock() = Service::Down;
        self.replace_disk(host, &self.backups[host]);
        self.world.run_for(Duration::from_secs(4));
        self.recover_on(host);
    }

    /// A majority of the voters is lost. The founder of the next epoch may be lost at once too.
    fn recovery(&mut self) {
        self.world.history.lock().is_split = true;
        let voters = &self.roles.voters;
        let lost = voters.iter().copied().sample(&mut rand::rng(), voters.len() / 2 + 1);
        lost.iter().for_each(|&host| self.world.kill(host));
        let survivors = self.world.others(&lost);
        let founder = any(&survivors);
        let others = Vec::from_iter(survivors.into_iter().filter(|&host| host != founder));
        self.world.run_for(Duration::from_secs(3));
        self.recover_on(founder);
        if !others.is_empty() && rand::random() {
            self.world.run_for(Duration::from_millis(rand::random_range(0..300)));
            self.world.kill(founder);
            self.world.hosts[founder].drive.load(&Image::empty());
            self.world.history.lock().disk_lost(founder);
            self.world.run_for(Duration::from_secs(4));
            self.recover_on(any(&others));
        }
        self.world.history.lock().forget_this_episode();
    }

    /// A recovery is refused while a quorum answers, which is no violation.
    fn recover_on(&mut self, host: usize) {
        let outcome = self
            .world
            .ask(host, async |it| it.calls.recovery.recover(RecoverRequest::default()).await);
        tracing::info!(host, ?outcome, "recovered");
    }

    /// A voter that is ready to stand gets the vote of one that has just restarted, while the old
    /// leader still trusts that one's promise.
    fn swift_succession(&mut self) {
        let (leader, restarted) = (self.roles.leader, self.roles.voters[1]);
        let successors = self.world.others(&[leader, restarted]);
        // A voter whose log is behind cannot win, so nothing is written meanwhile.
        self.world.history.lock().idle.extend(self.world.nodes());
        self.world.run_for(Duration::from_secs(2));
        self.world.sever(&[leader], &successors);
        self.world.run_for(Duration::from_millis(rand::random_range(3200..4000)));
        let pause = || sleep(Duration::from_millis(20));
        self.world.spawn(self.roles.voters[2], async move |worker| {
            for _ in 0..5 {
                drop(worker.register().await);
            }
        });
        self.world.spawn(leader, async move |worker| {
            for _ in 0..40 {
                tokio::join!(worker.look_up_latest(), pause());
            }
        });
        self.world.isolate(&[leader]);
        self.world.kill(restarted);
        self.world.start(restarted);
    }

    /// One voter's clock jumps, and the leader is restarted so that this voter may come to lead.
    fn wrong_clock(&mut self) {
        *self.world.hosts[any(&self.roles.voters)].clock_ahead_ms.lock() =
            any(&[40, 40, -40]) * DAY_MS;
        self.world.kill(self.roles.leader);
        self.world.run_for(Duration::from_millis(rand::random_range(0..2000)));
        self.world.start(self.roles.leader);
        self.world.run_for(Duration::from_secs(8));
    }

    fn serve_bucket(&mut self, service: Service) {
        self.world.hosts.iter().for_each(|host| *host.bucket.service.lock() = service);
    }

    /// A job wants a large program that only the bucket has.
    fn crawling_bucket(&mut self, host: usize) {
        let key = format!("large-{}", self.world.history.lock().episode);
        let wanted = key.clone();
        self.world.ask(host, async move |worker| drop(worker.put(&key, LARGE_BYTES, true).await));
        self.world.run_for(Duration::from_secs(2));
        self.world.hosts.iter().for_each(|host| host.drive.delete_blobs_of(LARGE_BYTES));
        self.serve_bucket(Service::Crawling);
        self.world.ask(any(&self.world.nodes()), async move |worker| worker.job(&wanted).await);
    }

    /// Another cluster with a short time to live comes to share the bucket.
    fn neighbour(&mut self) {
        let spare = self.world.shape.nodes;
        {
            let mut config = self.world.hosts[spare].config.lock();
            (config.join, config.bootstrap_expect) = (Vec::new(), None);
            config.cluster_id = Some(ClusterId("neighbour".into()));
            config.time_to_live = Some(Duration::from_secs(3));
        }
        self.world.hosts[spare].drive.load(&Image::empty());
        self.world.start(spare);
        self.world.run_for(Duration::from_secs(12));
        self.world.kill(spare);
    }

    /// A call is retried after more changes than a busy cluster commits while that call stands.
    fn rush(&mut self) {
        let retried = self.world.ask(self.roles.leader, async |worker| {
            let (table, id, key) =
                (&worker.calls.fingerprints, request_id(), rand::random::<u64>());
            let intermediate = worker.team.own(key);
            table.register_key(request_id(), key, intermediate).await?;
            let first = table.register_value(id, intermediate, &key.to_le_bytes()).await?;
            for _ in 0..60 {
                let nothing = |_| {
                    worker.calls.removals.commit(
                        request_id(),
                        Command::Abandon(Vec::new()),
                        Patience::Normal,
                    )
                };
                join_all((0..1000).map(nothing)).await;
            }
            table
                .register_value(id, intermediate, &key.to_le_bytes())
                .await
                .map(|second| (first, second))
        });
        if retried != Some(Ok((true, true))) {
            self.world.violate(
                Promise::HostsAreDisposable,
                format!("a call and its retry said {retried:?}"),
            );
        }
    }
}

fn any<T: Copy>(choices: &[T]) -> T {
    *choices.choose(&mut rand::rng()).expect("there is a choice")
}
