//! The misses and inactive workers of this node: kept, passed on to the leader, and saved.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;
use tpucache_core::Scope;
use tpucache_core::uplink::Up;
use tpucache_core::why::{About, MissReports, OwnMisses};

use crate::data_dir::{DataDir, HintFile};
use crate::seams::clock::now;
use crate::seams::threads::blocking;

const FILE: &str = "misses.json";
const SAVE_AFTER: Duration = Duration::from_secs(30);
const TRANSIENT_SAVE_AFTER: Duration = Duration::from_millis(100);

pub struct MissLog {
    own: Mutex<OwnMisses>,
    unsaved: Notify,
    saved: HintFile,
}

impl MissLog {
    pub fn load(dir: &DataDir) -> MissLog {
        let (saved, reports) = dir.open_hint(FILE);
        let own = OwnMisses::new(reports.unwrap_or_default());
        MissLog { own: Mutex::new(own), unsaved: Notify::new(), saved }
    }

    pub fn file(&self, reports: MissReports) -> Option<Up> {
        let worth_saving = !reports.are_only_lookups();
        let news = self.own.lock().file(reports);
        if worth_saving {
            self.unsaved.notify_one();
        }
        news.map(Up::Misses)
    }

    pub fn report(&self) -> Option<Up> {
        self.own.lock().report(now()).map(Up::Misses)
    }

    pub fn replay(&self) -> Option<Up> {
        self.own.lock().replay(now()).map(Up::Misses)
    }

    pub fn about(&self, scope: Scope, about: &About) -> MissReports {
        self.own.lock().all().reports(scope, about, now())
    }

    pub fn inactive_workers(&self, scope: Scope) -> u64 {
        self.own.lock().all().count_inactive(scope, now()) as u64
    }

    /// Outlasts the signal to stop, so that the latest are saved too.
    pub async fn keep_saved(self: Arc<Self>, is_transient: bool, stopped: CancellationToken) {
        let delay = if is_transient { TRANSIENT_SAVE_AFTER } else { SAVE_AFTER };
        loop {
            tokio::select! {
                biased;
                () = self.unsaved.notified() => {}
                () = stopped.cancelled() => return,
            }
            stopped.run_until_cancelled(tokio::time::sleep(delay)).await;
            let log = self.clone();
            blocking(move || log.saved.write(&log.about(Scope::All, &About::Everything))).await;
        }
    }
}
