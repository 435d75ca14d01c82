//! Whether this node is fit to take part: watches its disk, and tells the parts that depend on it.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::sync::watch;
use tokio::task::JoinHandle;
use tpucache_core::Error;
use tpucache_core::node::health::Fitness;

use crate::seams::clock::{beat, instant};
use crate::seams::disk::{Disk, Mode};
use crate::seams::threads::blocking;
use crate::tasks::until;

const LOOK_EVERY: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Health {
    disk: Disk,
    fitness: watch::Sender<Fitness>,
    /// Whether the node has started, and is not stopping.
    serving: watch::Sender<bool>,
}

impl Health {
    pub fn new(disk: Disk) -> Health {
        Health { disk, fitness: watch::Sender::default(), serving: watch::Sender::default() }
    }

    pub fn set_serving(&self, serving: bool) {
        self.serving.send_replace(serving);
    }

    pub fn is_serving(&self) -> bool {
        *self.serving.borrow()
    }

    pub async fn serves(&self) {
        until(&self.serving, |serving| serving.then_some(())).await;
    }

    pub fn set_log_failure(&self, failure: Option<Error>) {
        self.fitness.send_modify(|fitness| fitness.log_failure = failure);
    }

    pub fn hindrance(&self) -> Option<Error> {
        self.fitness.borrow().hindrance()
    }

    pub fn changes(&self) -> watch::Receiver<Fitness> {
        self.fitness.subscribe()
    }

    pub fn disk_is_hung(&self) -> bool {
        self.fitness.borrow().hung_disk().is_some()
    }

    pub fn disk_is_slow(&self) -> bool {
        self.disk.is_slow()
    }

    pub async fn disk_hangs(&self) -> Error {
        until(&self.fitness, Fitness::hung_disk).await
    }

    pub async fn disk_works(&self) {
        until(&self.fitness, |fitness| fitness.hung_disk().is_none().then_some(())).await;
    }

    /// `scratch` is a folder for probes.
    pub async fn watch_disk(self, scratch: PathBuf) {
        let (mut looks, mut second_look) = (beat(LOOK_EVERY), None::<JoinHandle<_>>);
        let probe = || {
            let (disk, file) = (self.disk.clone(), scratch.join(".tmp-probe"));
            // An error is an answer too, and whoever meets it next reports it.
            blocking(move || drop(probe(&disk, &file)))
        };
        loop {
            looks.tick().await;
            let (started, mut probe_took) = (instant(), None);
            if self.fitness.borrow().needs_probe(self.disk.has_overdue()) {
                probe().await;
                probe_took = Some(instant() - started);
            } else if self.disk.is_slow()
                && second_look.as_ref().is_none_or(JoinHandle::is_finished)
            {
                // A slow disk is given no copies, so without this it might never sync again.
                second_look = Some(tokio::spawn(probe()));
            }
            let has_overdue = self.disk.has_overdue();
            if self.fitness.send_if_modified(|it| it.judge_disk(has_overdue, probe_took)) {
                match self.fitness.borrow().hung_disk() {
                    Some(error) => tracing::warn!("serving only local hits: {error}"),
                    None => tracing::info!("the disk works again"),
                }
            }
        }
    }
}

fn probe(disk: &Disk, path: &Path) -> io::Result<()> {
    let file = disk.open(path, Mode::Replace)?;
    disk.remove(path)?;
    file.write_all_at(b"probe", 0).and_then(|()| file.sync(0))
}
