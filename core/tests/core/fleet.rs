//! Simulated hosts around the real leader: their stores, their workers' asks, and a model of Raft
//! that commits while a majority of the voters lives. Each message is checked as it is delivered.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use tpucache_core::leader::{Reseating, TICK};
use tpucache_core::meeting::{Kind, Verdict};
use tpucache_core::uplink::{Answer, Ask, Down, Up};
use tpucache_core::{Blob, Member, NodeId, RequestId};

use crate::leases::claim;
use crate::meetings::arrival;
use crate::world::{World, blob, key, member, put};

pub struct Fleet {
    pub world: World,
    pub random: StdRng,
    pub hosts: BTreeMap<u64, Host>,
    pub voters: BTreeSet<NodeId>,
    pub leader: u64,
    pub tally: BTreeMap<&'static str, u64>,
    /// Whether the nodes are linked to `leader`.
    linked: bool,
    next_node: u64,
}

pub struct Host {
    pub member: Member,
    pub blobs: Vec<Blob>,
    pub asks: BTreeMap<RequestId, Ask>,
    /// The blob that each download is for, and the node that it reads from.
    downloads: BTreeMap<RequestId, (Blob, Option<u64>)>,
}

impl Fleet {
    pub fn new(seed: u64, stable_nodes: u64) -> Fleet {
        let founder = Member { stable: stable_nodes > 0, ..member(0) };
        let mut fleet = Fleet {
            world: World::of([founder.clone()]),
            random: StdRng::seed_from_u64(seed),
            hosts: BTreeMap::from([(0, Host::new(founder))]),
            voters: BTreeSet::from([NodeId(0)]),
            leader: 0,
            tally: BTreeMap::new(),
            linked: true,
            next_node: 1,
        };
        (1..stable_nodes).for_each(|index| {
            fleet.add_host(&format!("stable-{index}"), &format!("stable-{index}"), true)
        });
        fleet
    }

    /// An empty host: a new node, perhaps under an old name.
    pub fn add_host(&mut self, name: &str, domain: &str, stable: bool) {
        let member = Member {
            name: name.into(),
            failure_domain: domain.into(),
            stable,
            ..member(self.next_node)
        };
        self.hosts.insert(self.next_node, Host::new(member.clone()));
        self.next_node += 1;
        if self.linked {
            self.world.link(member, []);
        }
    }

    pub fn in_domain(&self, domain: &str) -> Vec<u64> {
        self.hosts
            .iter()
            .filter(|(_, host)| host.member.failure_domain == domain)
            .map(|(&node, _)| node)
            .collect()
    }

    pub fn preempt(&mut self, domain: &str) {
        let victims = self.in_domain(domain);
        if victims.is_empty() {
            return;
        }
        self.hosts.retain(|node, _| !victims.contains(node));
        self.linked &= !victims.contains(&self.leader) && self.is_majority(&self.voters);
        victims.into_iter().filter(|_| self.linked).for_each(|node| self.world.lose(node));
        self.count("preemptions");
    }

    /// Every host of a slice asks for a program, and meets the others at a barrier.
    pub fn start_job(&mut self, domain: &str, program: &str) {
        let (nodes, group) = (self.in_domain(domain), format!("{:?}", self.world.new_id()));
        for (rank, &node) in (0..).zip(&nodes) {
            self.ask(node, claim(program, false));
            self.ask(node, Ask::Arrive(arrival(&group, Kind::Barrier, rank, nodes.len() as u32)));
        }
    }

    pub fn tick(&mut self) {
        if !self.linked {
            self.elect();
        }
        self.world.pass(TICK);
        self.reseat();
        if self.linked {
            self.work();
            while !self.world.mail.is_empty() || !self.world.uncommitted.is_empty() {
                self.world.commit();
                while let Some((node, message)) = self.world.mail.pop_front() {
                    self.deliver(node.0, message);
                }
            }
            self.check_leases();
        }
    }

    fn elect(&mut self) {
        if !self.is_majority(&self.voters) {
            self.voters = self.hosts.keys().take(1).map(|&node| NodeId(node)).collect();
            self.count("recoveries");
        }
        let live =
            self.voters.iter().map(|voter| voter.0).filter(|voter| self.hosts.contains_key(voter));
        let successor = live
            .clone()
            .find(|&voter| voter == self.leader)
            .or(live.min())
            .expect("a majority lives");
        self.world.fail_over(self.leader, successor, self.voters.clone());
        (self.leader, self.linked) = (successor, true);
        self.count("elections");

        let mut order: Vec<u64> = self.hosts.keys().copied().collect();
        order.shuffle(&mut self.random);
        self.world.members.clear();
        for node in order {
            let host = &self.hosts[&node];
            let asks = host.asks.iter().map(|(&id, ask)| (id, ask.replayed(TICK)));
            self.world.replay(host.member.clone(), host.blobs.clone(), asks);
        }
    }

    fn reseat(&mut self) {
        match self.world.leader.reseating(self.world.now) {
            Some(Reseating::Voters(next)) => {
                assert!([1, 3, 5].contains(&next.len()), "{} voters", next.len());
                assert!(self.is_majority(&next), "the new voters have no quorum");
                let most_changes = if next.len() == self.voters.len() { 1 } else { 2 };
                assert!(
                    next.difference(&self.voters).count() <= most_changes,
                    "more than one change at a time"
                );
                self.voters = next.clone();
                self.world.step(|leader, step| leader.voters_changed(next, step));
                self.count("reseatings");
            }
            Some(Reseating::HandOver(successor)) => {
                assert!(self.voters.contains(&successor) && self.hosts.contains_key(&successor.0));
                (self.leader, self.linked) = (successor.0, false);
            }
            None => {}
        }
    }

    /// Some compiles and some downloads finish.
    fn work(&mut self) {
        let busy: Vec<u64> = self
            .hosts
            .iter()
            .filter(|(_, host)| !host.asks.is_empty())
            .map(|(&node, _)| node)
            .collect();
        for node in busy {
            for (id, ask) in self.hosts[&node].asks.clone() {
                match (ask, self.hosts[&node].downloads.get(&id).copied()) {
                    (Ask::Claim(claim), _) if claim.granted && self.random.random_bool(0.1) => {
                        let uid = self.random.random();
                        let program = blob(&format!("{}/{uid}", claim.key));
                        self.host(node).blobs.push(program);
                        self.ask(node, Ask::Change(put(key(claim.key.prefix()), uid, program)));
                        self.count("compiles");
                    }
                    (_, Some((blob, Some(source)))) => self.download(node, id, blob, source),
                    _ => {}
                }
            }
        }
    }

    fn download(&mut self, node: u64, id: RequestId, blob: Blob, source: u64) {
        match self.hosts.get(&source) {
            Some(source) if source.blobs.contains(&blob) => {
                let host = self.host(node);
                host.blobs.push(blob);
                host.downloads.remove(&id);
                host.asks.remove(&id);
                self.world.gain(node, [blob]);
                self.world.say(node, Up::Withdraw(id));
                self.count("downloads");
            }
            Some(source) if source.reading(blob).is_some() => {}
            _ => {
                let again =
                    Ask::Source { digest: blob.digest, avoid: vec![NodeId(source)], reading: None };
                self.host(node).downloads.insert(id, (blob, None));
                self.host(node).asks.insert(id, again.clone());
                self.world.say(node, Up::Ask(id, again));
            }
        }
    }

    fn deliver(&mut self, node: u64, message: Down) {
        let Some(host) = self.hosts.get_mut(&node) else { return };
        let (id, answer) = match message {
            Down::Answer(id, answer) if host.asks.contains_key(&id) => (id, answer),
            Down::Copy { blob, .. } => return self.fetch(node, blob),
            Down::Contacts(list) => {
                let votes = list.iter().any(|contact| contact.voter && contact.member.id.0 == node);
                return assert!(
                    votes || list.len() <= 40,
                    "a mirror was sent {} contacts",
                    list.len()
                );
            }
            _ => return,
        };
        host.asks.entry(id).and_modify(|ask| ask.note(&answer));
        if answer.is_final() {
            host.asks.remove(&id);
        }
        match answer {
            Answer::Found(uid) => {
                let entry = self
                    .world
                    .catalog
                    .entries()
                    .get(uid)
                    .expect("a found entry is in the catalog")
                    .clone();
                entry.blobs().for_each(|blob| self.fetch(node, blob));
            }
            Answer::Source(source) => {
                host.downloads.entry(id).and_modify(|(_, reading)| *reading = Some(source.id.0));
                let blob = host.downloads[&id].0;
                self.check_no_cycle(node, blob);
            }
            Answer::Missing => {
                if let Some((blob, _)) = host.downloads.remove(&id) {
                    self.world.say(node, Up::CopyFailed(blob.digest));
                }
            }
            Answer::Met(Verdict::Passed(_)) => self.count("barriers passed"),
            Answer::Met(verdict) => {
                panic!("a barrier of hosts that live and die together ended with {verdict:?}")
            }
            Answer::Refused(error) => panic!("{error}"),
            _ => {}
        }
    }

    fn fetch(&mut self, node: u64, blob: Blob) {
        if self.hosts[&node].blobs.contains(&blob) {
            self.world.gain(node, [blob]);
        } else if self.hosts[&node].reading(blob).is_none() {
            let id = self
                .ask(node, Ask::Source { digest: blob.digest, avoid: Vec::new(), reading: None });
            self.host(node).downloads.insert(id, (blob, None));
        }
    }

    fn check_no_cycle(&self, node: u64, blob: Blob) {
        let upstream = |node: &u64| self.hosts.get(node)?.reading(blob)?;
        assert!(
            std::iter::successors(upstream(&node), upstream).all(|source| source != node),
            "downloads wait in a circle"
        );
    }

    fn check_leases(&self) {
        let mut holders = HashMap::new();
        for (node, host) in &self.hosts {
            for ask in host.asks.values() {
                if let Ask::Claim(claim) = ask
                    && claim.granted
                {
                    assert_eq!(
                        holders.insert(&claim.key, node),
                        None,
                        "two hosts compile {}",
                        claim.key
                    );
                }
            }
        }
    }

    fn ask(&mut self, node: u64, ask: Ask) -> RequestId {
        let id = self.world.new_id();
        self.host(node).asks.insert(id, ask.clone());
        if self.linked {
            self.world.say(node, Up::Ask(id, ask));
        }
        id
    }

    fn host(&mut self, node: u64) -> &mut Host {
        self.hosts.get_mut(&node).expect("a live host")
    }

    fn is_majority(&self, voters: &BTreeSet<NodeId>) -> bool {
        voters.iter().filter(|voter| self.hosts.contains_key(&voter.0)).count() * 2 > voters.len()
    }

    fn count(&mut self, event: &'static str) {
        *self.tally.entry(event).or_default() += 1;
    }
}

impl Host {
    fn new(member: Member) -> Host {
        Host { member, blobs: Vec::new(), asks: BTreeMap::new(), downloads: BTreeMap::new() }
    }

    /// `Some` while it downloads the blob, with its source once it has one.
    fn reading(&self, blob: Blob) -> Option<Option<u64>> {
        self.downloads.values().find(|(wanted, _)| *wanted == blob).map(|&(_, source)| source)
    }
}
