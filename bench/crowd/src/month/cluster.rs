//! The real leader, and hosts that choose by the real rules. Transfers take no time.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tpucache_core::catalog::Command;
use tpucache_core::eviction::{Appraiser, Contents, Roles, Scale, Space};
use tpucache_core::jobs::{Process, Report};
use tpucache_core::leader::{Leader, TICK};
use tpucache_core::uplink::{Answer, Ask, Down, Up};
use tpucache_core::{
    Blob, BlobIds, Digest, Entry, Key, Locator, Member, Notes, Programs, RequestId, Time, Uid,
    notes,
};

use super::Policy;
use super::trace::{HOSTS, STABLE, Trace, failure_domain};
use crate::lead::Lead;
use crate::member;

pub struct Cluster<'a> {
    trace: &'a Trace,
    capacity: u64,
    lead: Lead,
    hosts: Vec<Host>,
    began: Instant,
    /// The last number that a node, an ask or an entry was given.
    serial: u64,
    moved_bytes: u64,
}

struct Host {
    member: Member,
    contents: Contents<()>,
    roles: Roles,
    /// What it has asked to evict.
    evicting: Option<(RequestId, Vec<Blob>)>,
}

impl Cluster<'_> {
    pub fn new(trace: &Trace, capacity: u64) -> Cluster<'_> {
        let (lead, hosts, began) = (Lead::default(), Vec::new(), Instant::now());
        let mut cluster =
            Cluster { trace, capacity, lead, hosts, began, serial: 0, moved_bytes: 0 };
        (0..HOSTS).for_each(|host| cluster.boot(host));
        cluster
    }

    fn boot(&mut self, host: usize) {
        let member = Member {
            name: format!("host-{host}"),
            failure_domain: failure_domain(host).to_string(),
            stable: host < STABLE,
            capacity: self.capacity,
            ..member(self.serial as usize, &host.to_string())
        };
        self.serial += 1;
        let (contents, roles) = (Contents::new(self.capacity), Roles::default());
        let new = Host { member: member.clone(), contents, roles, evicting: None };
        self.hosts.splice(host..self.hosts.len().min(host + 1), [new]);
        self.lead.step(|leader, step| leader.connected(member, step)).expect("there is room");
        self.tell_prices(host);
        self.say(host, Up::Replayed);
    }

    fn say(&mut self, host: usize, message: Up) {
        self.lead.hear(self.hosts[host].member.id, message);
    }

    fn ask(&mut self, host: usize, ask: Ask) -> RequestId {
        self.serial += 1;
        let id = RequestId(u128::from(self.serial).to_be_bytes());
        self.say(host, Up::Ask(id, ask));
        id
    }

    fn now(&self) -> Instant {
        self.began + self.lead.now.since(Time(0))
    }

    fn appraise<T>(&mut self, host: usize, look: impl FnOnce(&mut Contents<()>, Scale) -> T) -> T {
        let (now, Host { contents, roles, .. }) = (self.now(), &mut self.hosts[host]);
        let appraiser = Appraiser { catalog: &self.lead.catalog, age: self.lead.now };
        look(contents, Scale { appraiser, roles, now })
    }

    fn tell_prices(&mut self, host: usize) {
        let prices = self.appraise(host, |contents, scale| contents.prices(scale));
        self.say(host, Up::Prices { room: self.hosts[host].contents.room(), prices });
    }

    fn ids(&self, blobs: &[Blob]) -> BlobIds {
        blobs.iter().filter_map(|blob| self.lead.catalog.blobs().id_of(blob.digest)).collect()
    }

    fn download(&mut self, host: usize, blob: Blob) {
        self.moved_bytes += blob.size;
        if blob.size <= self.capacity {
            self.hosts[host].contents.insert(blob, ());
            self.say(host, Up::Holdings { gained: self.ids(&[blob]), lost: BlobIds::new() });
        }
    }

    fn tidy(&mut self, host: usize) {
        let victims = self.appraise(host, |contents, scale| {
            contents.victims(Space::of_bytes(contents.excess()), 1, scale)
        });
        if self.hosts[host].evicting.is_none() && !victims.is_empty() {
            let id = self.ask(host, Ask::Evict { blobs: self.ids(&victims), insist: false });
            self.hosts[host].evicting = Some((id, victims));
        }
        self.tell_prices(host);
    }

    fn deliver_mail(&mut self) {
        while let Some((node, message)) = self.lead.mail.pop_front() {
            let Some(host) = self.hosts.iter().position(|it| it.member.id == node) else {
                continue;
            };
            match message {
                Down::Roles(roles) => self.hosts[host].roles = roles,
                Down::Copy { blob, repair, role } => {
                    let capacity = self.capacity;
                    let has_place = self.appraise(host, |it, scale| {
                        let shortage = (it.used() + blob.size).saturating_sub(capacity);
                        it.has_place_for((blob, role, repair), shortage, scale)
                    });
                    if has_place {
                        self.download(host, blob);
                    } else {
                        self.say(host, Up::CopyFailed(blob.digest));
                    }
                    self.tidy(host);
                }
                Down::Answer(id, answer) => {
                    let Host { evicting, contents, .. } = &mut self.hosts[host];
                    if let Some((_, victims)) = evicting.take_if(|(asked, _)| *asked == id) {
                        let allowed = victims.iter().filter(|_| answer == Answer::Done);
                        allowed.for_each(|blob| _ = contents.remove(blob.digest));
                        self.tidy(host);
                    }
                }
                _ => {}
            }
        }
    }

    fn tick(&mut self) {
        self.lead.now = self.lead.now + TICK;
        self.lead.step(Leader::tick);
        self.deliver_mail();
    }

    fn program(&self, number: usize) -> (Key, Blob) {
        let (name, size) = (number.to_string(), self.trace.programs[number].size);
        (
            Key::plain(&name).expect("it is short"),
            Blob { digest: Digest::of(name.as_bytes()), size },
        )
    }
}

impl Policy for Cluster<'_> {
    /// Nothing is due between two events but what the first has set off.
    fn advance(&mut self, at: f64) {
        let then = Time(0) + Duration::from_secs_f64(at);
        for _ in 0..2 {
            self.lead.now = self.lead.now.max(then.min(self.lead.now + Duration::from_secs(2)));
            let before = self.lead.now;
            self.tick();
            self.lead.now = before;
        }
        self.lead.now = self.lead.now.max(then);
        (0..HOSTS).for_each(|host| self.tell_prices(host));
    }

    fn get(&mut self, host: usize, program: usize) -> bool {
        let (key, blob) = self.program(program);
        let holds = |host: &Host| host.contents.size(blob.digest).is_some();
        let found = self.lead.catalog.entries().find(&Locator::Key(key)).map(|entry| entry.uid);
        let Some(uid) = found.filter(|_| self.hosts.iter().any(holds)) else { return false };
        if !holds(&self.hosts[host]) {
            self.download(host, blob);
        }
        let now = self.now();
        self.hosts[host].contents.note_read(blob.digest, now);
        self.tidy(host);
        self.deliver_mail();
        self.say(host, Up::Hits(vec![(uid, 1)]));
        self.deliver_mail();
        true
    }

    fn put(&mut self, host: usize, program: usize, job: usize) {
        let (key, blob) = self.program(program);
        if blob.size > self.capacity {
            return;
        }
        let seconds = self.trace.programs[program].compile_seconds.to_string();
        let entry = Entry {
            uid: Uid(self.serial),
            key,
            programs: Programs::single(blob),
            notes: Notes::from([
                (notes::COMPILE_SECONDS.into(), seconds),
                (notes::JOB.into(), job.to_string()),
            ])
            .into(),
            created: self.lead.now,
            host: None,
        };
        let contents = &mut self.hosts[host].contents;
        contents.insert(blob, ());
        contents.hold(blob.digest);
        contents.settle(blob.digest);
        self.ask(host, Ask::Change(Command::Put { entry: Arc::new(entry), replaces: Vec::new() }));
        self.say(host, Up::Holdings { gained: self.ids(&[blob]), lost: BlobIds::new() });
        self.tidy(host);
        self.deliver_mail();
        self.hosts[host].contents.release(blob.digest, true);
    }

    fn ran(&mut self, host: usize, job: usize, compiles: u64) {
        self.serial += 1;
        let process = Process { compiles, ..Process::default() };
        let report = Report {
            job: job.to_string(),
            run: self.serial,
            ranks: 1,
            process,
            ..Report::default()
        };
        self.say(host, Up::Run(report.into()));
    }

    fn preempt(&mut self, hosts: &[usize], warned: bool) {
        for &host in hosts.iter().filter(|_| warned) {
            self.ask(host, Ask::Leave);
        }
        self.deliver_mail();
        for &host in hosts {
            let node = self.hosts[host].member.id;
            self.lead.step(|leader, step| leader.disconnected(node, step));
        }
        hosts.iter().for_each(|&host| self.boot(host));
        self.deliver_mail();
    }

    fn moved_bytes(&self) -> u64 {
        self.moved_bytes
    }
}
