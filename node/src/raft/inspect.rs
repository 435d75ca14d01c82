//! Checks an epoch's files against their checksums and against each other.

use std::path::Path;
use std::{io, thread};

use openraft::LogIdOptionExt;

use super::log_file::LogFiles;
use super::snapshot::Snapshots;
use crate::encoding::damaged;
use crate::seams::disk::Disk;

/// redb may panic on a damaged file, so a panic in the thread of this name is only a finding.
pub const INSPECTING_THREAD: &str = "inspect";

/// Damage is `InvalidData`. Blocks.
pub fn inspect(disk: &Disk, folder: &Path) -> io::Result<()> {
    let (disk, folder) = (disk.clone(), folder.to_owned());
    let inspecting = thread::Builder::new()
        .name(INSPECTING_THREAD.into())
        .spawn(move || check(&disk, &folder))?;
    inspecting.join().unwrap_or_else(|_| Err(damaged("the log is unreadable")))
}

fn check(disk: &Disk, folder: &Path) -> io::Result<()> {
    let (_, log) = LogFiles::open(disk, folder)?;
    let snapshot =
        Snapshots::new(disk, folder).load()?.and_then(|snapshot| snapshot.meta.last_log_id);
    let first = log.entries.keys().next().copied().unwrap_or(log.purged.next_index());
    let end = log.entries.keys().next_back().map_or(first, |last| last + 1);
    if first > snapshot.next_index() {
        return Err(damaged("the snapshot is missing, or older than the log"));
    }
    // redb drops a last transaction that is damaged, as it would one that was cut short.
    if log.committed.next_index() > end.max(snapshot.next_index()) {
        return Err(damaged("the log lacks changes that were committed"));
    }
    Ok(())
}
