//! A leader with its catalog, a log that commits when told to, and the mail for each node.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use tpucache_core::catalog::{BlobChanges, Catalog, Change, Command, Image};
use tpucache_core::contacts::Contact;
use tpucache_core::leader::{Effect, Leader, Step, Succession, TICK};
use tpucache_core::uplink::{Answer, Ask, Down, Up};
use tpucache_core::*;

pub const CAPACITY: u64 = 1 << 30;
pub const FORGET_AFTER: Duration = Duration::from_secs(60);
pub const TIME_TO_LIVE: Duration = Duration::from_secs(3600);

pub struct World {
    pub catalog: Catalog,
    pub leader: Leader,
    pub now: Time,
    pub uncommitted: VecDeque<Change>,
    pub mail: VecDeque<(NodeId, Down)>,
    /// The keys that the leader wants looked for in the bucket.
    pub bucket_lookups: Vec<Key>,
    pub members: BTreeMap<NodeId, Member>,
    requests: u128,
}

pub fn member(id: u64) -> Member {
    Member {
        id: NodeId(id),
        start: 1,
        name: format!("n{id}"),
        address: format!("n{id}:7701"),
        failure_domain: format!("n{id}"),
        stable: false,
        capacity: CAPACITY,
        protocol: PROTOCOL,
        has_bucket: true,
        version: "1.2.3".into(),
    }
}

pub fn in_domain(id: u64, domain: &str) -> Member {
    Member { failure_domain: domain.into(), ..member(id) }
}

pub fn stable(id: u64) -> Member {
    Member { stable: true, ..member(id) }
}

pub fn nodes(ids: impl IntoIterator<Item = u64>) -> BTreeSet<NodeId> {
    ids.into_iter().map(NodeId).collect()
}

pub fn key(text: &str) -> Key {
    Key::plain(text).unwrap()
}

/// A name or a number of the default team.
pub fn own<T>(name: T) -> InTeam<T> {
    Team::DEFAULT.own(name)
}

pub fn team(name: &str) -> Team {
    Team::named(name).unwrap()
}

pub fn blob(name: &str) -> Blob {
    Blob { digest: Digest::of(name.as_bytes()), size: 1 << 20 }
}

pub fn ping(room: u64) -> Up {
    Up::Ping { room, lookups: Default::default() }
}

pub fn put(key: Key, uid: u64, blob: Blob) -> Command {
    let entry = Entry {
        uid: Uid(uid),
        key,
        programs: Programs::single(blob),
        notes: Notes::new().into(),
        created: Time(uid),
        host: None,
    };
    Command::Put { entry: Arc::new(entry), replaces: Vec::new() }
}

pub fn through_a_snapshot(catalog: &Catalog) -> Catalog {
    let stored = rmp_serde::to_vec_named(&Image::from(catalog)).unwrap();
    rmp_serde::from_slice::<Image>(&stored).unwrap().into()
}

impl World {
    /// The first member leads, as the only voter, and all are linked to it.
    pub fn of(members: impl IntoIterator<Item = Member>) -> World {
        let members: Vec<Member> = members.into_iter().collect();
        let (catalog, now, me) = (Catalog::default(), Time(1_000_000), members[0].id);
        let succession = Succession {
            me,
            predecessor: None,
            contacts: Default::default(),
            voters: [me].into(),
            forget_after: FORGET_AFTER,
            time_to_live: Some(TIME_TO_LIVE),
        };
        let leader = Leader::new(succession, &Step::new(&catalog, now));
        let mut world = World {
            catalog,
            leader,
            now,
            uncommitted: VecDeque::new(),
            mail: VecDeque::new(),
            bucket_lookups: Vec::new(),
            members: BTreeMap::new(),
            requests: 0,
        };
        members.into_iter().for_each(|member| world.link(member, []));
        world
    }

    pub fn with_nodes(count: u64) -> World {
        World::of((1..=count).map(member))
    }

    pub fn step<T>(&mut self, event: impl FnOnce(&mut Leader, &mut Step) -> T) -> T {
        let mut step = Step::new(&self.catalog, self.now);
        let result = event(&mut self.leader, &mut step);
        for effect in step.into_effects() {
            match effect {
                Effect::Send(node, message) => self.mail.push_back((node, message)),
                Effect::LookInBucket(key) => self.bucket_lookups.push(key),
                Effect::Propose(change) => self.uncommitted.push_back(change),
            }
        }
        result
    }

    pub fn link(&mut self, member: Member, blobs: impl IntoIterator<Item = Blob>) {
        self.replay(member, blobs, []);
    }

    pub fn replay(
        &mut self,
        member: Member,
        blobs: impl IntoIterator<Item = Blob>,
        asks: impl IntoIterator<Item = (RequestId, Ask)>,
    ) {
        let node = member.id;
        self.members.insert(node, member.clone());
        self.step(|leader, step| leader.connected(member, step)).unwrap();
        self.say(node.0, ping(CAPACITY));
        self.gain(node.0, blobs);
        asks.into_iter().for_each(|(id, ask)| self.say(node.0, Up::Ask(id, ask)));
        self.say(node.0, Up::Replayed);
    }

    pub fn lose(&mut self, node: u64) {
        self.members.remove(&NodeId(node));
        self.step(|leader, step| leader.disconnected(NodeId(node), step));
    }

    /// A new leader takes over. What was not committed is lost, and no node has replayed yet.
    pub fn fail_over(&mut self, from: u64, to: u64, voters: BTreeSet<NodeId>) {
        let contact = |member: &Member| Contact {
            member: member.clone(),
            up: true,
            voter: voters.contains(&member.id),
        };
        let contacts = self.members.values().map(contact).collect();
        let succession = Succession {
            me: NodeId(to),
            predecessor: Some(NodeId(from)),
            contacts,
            voters,
            forget_after: FORGET_AFTER,
            time_to_live: Some(TIME_TO_LIVE),
        };
        self.leader = Leader::new(succession, &Step::new(&self.catalog, self.now));
        self.members.remove(&NodeId(from));
        self.uncommitted.clear();
        self.mail.clear();
    }

    pub fn say(&mut self, node: u64, message: Up) {
        self.step(|leader, step| leader.received(NodeId(node), message, step));
    }

    pub fn gain(&mut self, node: u64, blobs: impl IntoIterator<Item = Blob>) {
        let gained =
            blobs.into_iter().filter_map(|blob| self.catalog.blobs().id_of(blob.digest)).collect();
        self.say(node, Up::Holdings { gained, lost: BlobIds::new() });
    }

    pub fn new_id(&mut self) -> RequestId {
        self.requests += 1;
        RequestId(self.requests.to_be_bytes())
    }

    pub fn ask(&mut self, node: u64, ask: Ask) -> RequestId {
        let id = self.new_id();
        self.say(node, Up::Ask(id, ask));
        id
    }

    /// Asks, commits, and returns the answer.
    pub fn call(&mut self, node: u64, ask: Ask) -> Option<Answer> {
        let id = self.ask(node, ask);
        self.commit();
        self.answer(id)
    }

    pub fn put(&mut self, node: u64, name: &str, uid: u64) -> Option<Answer> {
        self.call(node, Ask::Change(put(key(name), uid, blob(&format!("{name}/{uid}")))))
    }

    pub fn commit(&mut self) {
        while let Some(change) = self.uncommitted.pop_front() {
            let mut blob_changes = BlobChanges::default();
            let outcome = self.catalog.apply(&change, &mut blob_changes);
            self.step(|leader, step| leader.applied(&change, outcome, &blob_changes, step));
        }
    }

    pub fn pass(&mut self, span: Duration) {
        let until = self.now + span;
        while self.now < until {
            self.now = self.now + TICK;
            self.step(Leader::tick);
        }
    }

    /// Lets time pass with a log that commits at once.
    pub fn run_for(&mut self, span: Duration) {
        for _ in 0..span.as_millis() / TICK.as_millis() {
            self.pass(TICK);
            self.commit();
        }
    }

    /// Commits a command of the leader's own.
    pub fn apply(&mut self, command: Command) {
        self.uncommitted.push_back(Change::new(None, self.now, command));
        self.commit();
    }

    pub fn keys(&self) -> Vec<&str> {
        self.catalog
            .entries()
            .with_prefix(Scope::All, "")
            .map(|listing| listing.entry.key.prefix())
            .collect()
    }

    /// Takes the mail that `pick` wants.
    pub fn take<T>(&mut self, mut pick: impl FnMut(u64, &Down) -> Option<T>) -> Vec<T> {
        let mut taken = Vec::new();
        self.mail.retain(|(node, message)| {
            pick(node.0, message).map(|picked| taken.push(picked)).is_none()
        });
        taken
    }

    /// The latest answer to an ask that has not been taken yet.
    pub fn answer(&mut self, id: RequestId) -> Option<Answer> {
        let answers = self.take(|_, message| match message {
            Down::Answer(to, answer) if *to == id => Some(answer.clone()),
            _ => None,
        });
        answers.into_iter().next_back()
    }
}

pub fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}
