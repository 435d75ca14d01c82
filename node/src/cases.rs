//! The misses and inactive workers of this node: kept, passed on to the leader, and saved.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tpucache_core::uplink::Up;
use tpucache_core::why::{About, Casebook, Cases, Class};

use crate::data_dir::DataDir;
use crate::node::{Node, blocking, now};

const FILE: &str = "misses.json";
const SAVE_AFTER: Duration = Duration::from_secs(30);
const ROOM: NonZeroUsize = NonZeroUsize::new(512).unwrap();
/// What a new leader is told of the past. A thousand nodes tell it at once.
const REPLAYED: usize = 128;
/// Missed lookups can come by the thousand. Past so many, they wait for the next ping.
const PROMPT_LOOKUPS: usize = 16;

pub struct OwnCases {
    state: Mutex<State>,
    unsaved: Notify,
}

struct State {
    all: Casebook,
    untold: Casebook,
    /// Since the last ping.
    lookups: usize,
}

impl OwnCases {
    /// The file is only a help to people, so a damaged one is passed over.
    pub fn load(dir: &DataDir) -> OwnCases {
        let mut all = Casebook::new(ROOM);
        let saved = dir.read(FILE).inspect_err(|error| tracing::warn!("{error:#}"));
        all.file(saved.ok().flatten().unwrap_or_default());
        let state = State { all, untold: Casebook::new(ROOM), lookups: 0 };
        OwnCases { state: Mutex::new(state), unsaved: Notify::new() }
    }

    /// Returns what to tell the leader at once.
    pub fn file(&self, cases: Cases) -> Option<Up> {
        let mut state = self.state.lock();
        state.all.file(cases.clone());
        if !cases.inactive.is_empty() || cases.misses.iter().any(|it| it.class != Class::Lookup) {
            self.unsaved.notify_one();
            return Some(Up::Cases(cases));
        }
        state.lookups += 1;
        if state.lookups <= PROMPT_LOOKUPS {
            return Some(Up::Cases(cases));
        }
        state.untold.file(cases);
        None
    }

    /// What goes with a ping.
    pub fn report(&self) -> Option<Up> {
        let mut state = self.state.lock();
        (std::mem::take(&mut state.lookups) > PROMPT_LOOKUPS).then(|| {
            let untold = std::mem::replace(&mut state.untold, Casebook::new(ROOM));
            Up::Cases(untold.cases(&About::Everything, now()))
        })
    }

    /// What a new leader is told.
    pub fn replay(&self) -> Option<Up> {
        let mut cases = self.about(&About::Everything);
        cases.misses.sort_by_key(|miss| miss.class);
        cases.misses.truncate(REPLAYED);
        cases.inactive.truncate(REPLAYED);
        (cases != Cases::default()).then_some(Up::Cases(cases))
    }

    pub fn about(&self, about: &About) -> Cases {
        self.state.lock().all.cases(about, now())
    }

    pub fn inactive_workers(&self) -> u64 {
        self.state.lock().all.count_inactive(now()) as u64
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
