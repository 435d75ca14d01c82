//! openraft's own suite, run against the log and the machine on a real disk.

use std::sync::Arc;

use openraft::testing::log::{StoreBuilder, Suite};
use openraft::{RaftLogReader, StorageError};
use tempfile::TempDir;

use super::log::Log;
use super::log_file::create;
use super::machine::{Machine, Unobserved};
use super::types::Types;
use crate::seams::disk::Disk;
use crate::seams::local_disk::LocalDisk;

struct OnDisk;

impl StoreBuilder<Types, Log, Machine, TempDir> for OnDisk {
    async fn build(&self) -> Result<(TempDir, Log, Machine), StorageError<Types>> {
        let folder = TempDir::new().unwrap();
        let disk = &Disk::new(Arc::<LocalDisk>::default());
        create(disk, folder.path()).unwrap();
        let log = Log::open(disk, folder.path(), Arc::default()).unwrap();
        let machine =
            Machine::open(disk, folder.path(), &log, Arc::default(), Arc::new(Unobserved)).unwrap();
        Ok((folder, log, machine))
    }
}

#[tokio::test]
async fn the_storage_passes_the_suite_of_openraft() {
    Suite::test_all(OnDisk).await.unwrap();
}

#[tokio::test]
async fn entries_that_the_log_lacks_are_an_error_and_never_an_empty_batch() {
    let (_folder, mut log, _) = OnDisk.build().await.unwrap();
    assert!(log.limited_get_log_entries(3, 5).await.is_err());
    assert!(log.limited_get_log_entries(3, 3).await.unwrap().is_empty());
}
