//! The misses and inactive workers of this node: kept, passed on to the leader, and saved.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tpucache_core::uplink::Up;
use tpucache_core::why::{About, Cases, Own};

use crate::data_dir::DataDir;
use crate::node::{Node, blocking, now};

const FILE: &str = "misses.json";
const SAVE_AFTER: Duration = Duration::from_secs(30);

pub struct OwnCases {
    own: Mutex<Own>,
    unsaved: Notify,
}

impl OwnCases {
    /// The file is only a help to people, so a damaged one is passed over.
    pub fn load(dir: &DataDir) -> OwnCases {
        let saved = dir.read(FILE).inspect_err(|error| tracing::warn!("{error:#}"));
        let own = Own::new(saved.ok().flatten().unwrap_or_default());
        OwnCases { own: Mutex::new(own), unsaved: Notify::new() }
    }

    pub fn file(&self, cases: Cases) -> Option<Up> {
        let worth_saving = !cases.are_only_lookups();
        let news = self.own.lock().file(cases);
        if worth_saving {
            self.unsaved.notify_one();
        }
        news.map(Up::Cases)
    }

    pub fn report(&self) -> Option<Up> {
        self.own.lock().report(now()).map(Up::Cases)
    }

    pub fn replay(&self) -> Option<Up> {
        self.own.lock().replay(now()).map(Up::Cases)
    }

    pub fn about(&self, about: &About) -> Cases {
        self.own.lock().book().cases(about, now())
    }

    pub fn inactive_workers(&self) -> u64 {
        self.own.lock().book().count_inactive(now()) as u64
    }
}

/// Outlasts the signal to stop, since the node of `tpucache run` ends with its job.
pub async fn save(node: Arc<Node>) {
    loop {
        tokio::select! {
            biased;
            () = node.cases.unsaved.notified() => {}
            () = node.stopped.cancelled() => return,
        }
        node.stopped.run_until_cancelled(tokio::time::sleep(SAVE_AFTER)).await;
        let (writer, cases) = (node.clone(), node.cases.about(&About::Everything));
        if let Err(error) = blocking(move || writer.dir.write(FILE, &cases)).await {
            tracing::warn!("{error:#}");
        }
    }
}
