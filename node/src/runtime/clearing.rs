//! Notices that somebody has cleared the cache by deleting the node's files.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::data_dir::{DataDir, IDENTITY_FILE};
use crate::profile::Profile;
use crate::seams::clock::beat;
use crate::seams::threads::blocking;
use crate::tasks::{Ending, Tasks};

const LOOK_EVERY: Duration = Duration::from_secs(1);
/// A new start must not meet a directory that is still being deleted.
const DELETION_WITHIN: Duration = Duration::from_secs(30);

pub async fn keep_watch(dir: Arc<DataDir>, socket: PathBuf, profile: Arc<Profile>, tasks: Tasks) {
    let is = |test: fn(&DataDir, &PathBuf) -> bool| {
        let (dir, socket) = (dir.clone(), socket.clone());
        blocking(move || test(&dir, &socket))
    };
    let mut looks = beat(LOOK_EVERY);
    while !is(|dir, socket| dir.is_cleared() || dir.disk.is_absent(socket)).await {
        looks.tick().await;
    }
    sleep(LOOK_EVERY).await;
    if !is(|dir, _| dir.is_cleared()).await {
        tracing::warn!("the socket has been deleted, so the node starts again");
        return tasks.end(Ending::Restart);
    }
    tracing::warn!("the data directory has been deleted, so the node starts again as a new one");
    let deadline = Instant::now() + DELETION_WITHIN;
    while Instant::now() < deadline && !is(|dir, _| dir.lacks(IDENTITY_FILE)).await {
        sleep(LOOK_EVERY / 10).await;
    }
    tasks.end(Ending::Cleared(profile.identity().cluster));
}
