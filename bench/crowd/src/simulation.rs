//! Chunks on their way over equal links, event by event.
//!
//! A host sends one chunk at a time, to its readers in turn, and only a chunk that it has whole.
//! Cores, disks and the leader's answers take no time.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::time::Duration;

use anyhow::{Result, ensure};
use serde::Serialize;
use tpucache_core::chunks::{CHUNK_BYTES, chunk_count};
use tpucache_core::uplink::{PACE_EVERY, Pace};

use crate::planner::Planner;

#[derive(clap::Args)]
pub struct Scenario {
    /// With the one that has the blob.
    #[arg(long)]
    hosts: usize,
    #[arg(long)]
    blob_bytes: u64,
    /// What a link carries, less the packets' headers.
    #[arg(long)]
    bytes_per_second: f64,
}

#[derive(Serialize)]
pub struct Outcome {
    /// Until the last host has the blob.
    seconds: f64,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    Sent { source: usize, reader: usize, chunk: usize },
    ReportsAreDue,
}

#[derive(Clone, Default)]
struct Host {
    chunks: usize,
    chunks_at_last_report: usize,
    source: Option<usize>,
    readers: VecDeque<usize>,
    sending: bool,
}

struct Simulation {
    planner: Planner,
    hosts: Vec<Host>,
    chunks: usize,
    per_chunk: Duration,
    now: Duration,
    events: BinaryHeap<Reverse<(Duration, Event)>>,
}

pub fn run(&Scenario { hosts, blob_bytes, bytes_per_second }: &Scenario) -> Result<Outcome> {
    ensure!(hosts > 1 && blob_bytes > 0, "there must be a blob, and a host that lacks it");
    let chunks = chunk_count(blob_bytes);
    let mut simulation = Simulation {
        planner: Planner::new(hosts, blob_bytes)?,
        hosts: vec![Host::default(); hosts],
        chunks,
        per_chunk: Duration::try_from_secs_f64(blob_bytes as f64 / bytes_per_second)?
            / chunks as u32,
        now: Duration::ZERO,
        events: BinaryHeap::from([Reverse((PACE_EVERY, Event::ReportsAreDue))]),
    };
    simulation.hosts[0].chunks = chunks;
    (1..hosts).for_each(|host| simulation.planner.ask_for_source(host));
    simulation.follow_directions();
    let mut last_arrival = Duration::ZERO;
    while let Some(Reverse((at, event))) = simulation.events.pop() {
        simulation.now = at;
        simulation.planner.set_clock(at);
        match event {
            Event::Sent { source, reader, chunk } => {
                simulation.deliver(source, reader, chunk);
                last_arrival = at;
            }
            Event::ReportsAreDue => simulation.report(),
        }
        simulation.follow_directions();
    }
    let stranded = simulation.hosts.iter().filter(|host| host.chunks < chunks).count();
    ensure!(stranded == 0, "{stranded} hosts never got the blob");
    Ok(Outcome { seconds: last_arrival.as_secs_f64() })
}

impl Simulation {
    fn follow_directions(&mut self) {
        for (reader, source) in std::mem::take(&mut self.planner.directions) {
            self.leave_source(reader);
            self.hosts[reader].source = Some(source);
            self.hosts[source].readers.push_back(reader);
            self.send_next(source);
        }
    }

    fn leave_source(&mut self, reader: usize) {
        if let Some(source) = self.hosts[reader].source.take() {
            self.hosts[source].readers.retain(|&other| other != reader);
        }
    }

    fn send_next(&mut self, source: usize) {
        let Host { chunks, readers, sending, .. } = &self.hosts[source];
        let behind = readers.iter().position(|&reader| self.hosts[reader].chunks < *chunks);
        let Some(place) = behind.filter(|_| !sending) else { return };
        let reader = readers[place];
        let sent = Event::Sent { source, reader, chunk: self.hosts[reader].chunks };
        self.events.push(Reverse((self.now + self.per_chunk, sent)));
        self.hosts[source].readers.rotate_left(place + 1);
        self.hosts[source].sending = true;
    }

    fn deliver(&mut self, source: usize, reader: usize, chunk: usize) {
        self.hosts[source].sending = false;
        // A reader that has moved on has hung up.
        if self.hosts[reader].source == Some(source) {
            self.hosts[reader].chunks = chunk + 1;
            if chunk + 1 == self.chunks {
                self.leave_source(reader);
                self.planner.finish(reader);
            }
            self.send_next(reader);
        }
        self.send_next(source);
    }

    fn report(&mut self) {
        let reading = self.hosts.iter_mut().enumerate().filter(|(_, host)| host.source.is_some());
        for (number, host) in reading {
            let new = host.chunks - std::mem::replace(&mut host.chunks_at_last_report, host.chunks);
            let bytes_per_second = ((new * CHUNK_BYTES) as f64 / PACE_EVERY.as_secs_f64()) as u64;
            self.planner.report(number, Pace { chunks: host.chunks as u64, bytes_per_second });
        }
        if !self.events.is_empty() {
            self.events.push(Reverse((self.now + PACE_EVERY, Event::ReportsAreDue)));
        }
    }
}
