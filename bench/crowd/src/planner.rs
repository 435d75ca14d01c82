//! The real leader, with one blob on host 0.

use std::sync::Arc;
use std::time::Duration;

use tpucache_core::catalog::Command;
use tpucache_core::uplink::{Answer, Ask, Down, Pace, Up};
use tpucache_core::{
    Blob, BlobIds, Digest, Entry, Key, NodeId, Programs, RequestId, Result, Time, Uid,
};

use crate::lead::Lead;
use crate::member;

/// A host has one ask at a time.
const ASK: RequestId = RequestId([1; 16]);

pub struct Planner {
    lead: Lead,
    blob: Blob,
    /// Readers and their new sources, since this was last emptied.
    pub directions: Vec<(usize, usize)>,
}

impl Planner {
    pub fn new(hosts: usize, size: u64) -> Result<Planner> {
        let blob = Blob { digest: Digest::of(b"blob"), size };
        let mut planner = Planner { lead: Lead::default(), blob, directions: Vec::new() };
        for host in 0..hosts {
            planner.lead.step(|leader, step| leader.connected(member(host, ""), step))?;
            planner.hear(host, Up::Replayed);
        }
        let entry = Entry {
            uid: Uid(1),
            key: Key::plain("key")?,
            programs: Programs::single(blob),
            notes: Default::default(),
            created: Time(0),
            host: None,
        };
        let put = Command::Put { entry: Arc::new(entry), replaces: Vec::new() };
        planner.hear(0, Up::Ask(ASK, Ask::Change(put)));
        Ok(planner)
    }

    pub fn set_clock(&mut self, elapsed: Duration) {
        self.lead.now = Time(0) + elapsed;
    }

    pub fn ask_for_source(&mut self, host: usize) {
        let ask = Ask::Source { digest: self.blob.digest, avoid: Vec::new(), reading: None };
        self.hear(host, Up::Ask(ASK, ask));
    }

    pub fn report(&mut self, host: usize, pace: Pace) {
        self.hear(host, Up::Progress(ASK, pace));
    }

    pub fn finish(&mut self, host: usize) {
        let gained = self.lead.catalog.blobs().id_of(self.blob.digest).into_iter().collect();
        self.hear(host, Up::Holdings { gained, lost: BlobIds::new() });
        self.hear(host, Up::Withdraw(ASK));
    }

    fn hear(&mut self, host: usize, message: Up) {
        self.lead.hear(NodeId(host as u64), message);
        for (reader, message) in self.lead.mail.drain(..) {
            if let Down::Answer(_, Answer::Source(source)) = message {
                self.directions.push((reader.0 as usize, source.id.0 as usize));
            }
        }
    }
}
