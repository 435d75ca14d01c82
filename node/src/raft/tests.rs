//! openraft's own suite, run against the log and the machine on a real disk.

use std::sync::Arc;

use openraft::StorageError;
use openraft::testing::log::{StoreBuilder, Suite};
use tempfile::TempDir;

use super::machine::Unobserved;
use super::{Log, Machine, Types, create_log};

struct OnDisk;

impl StoreBuilder<Types, Log, Machine, TempDir> for OnDisk {
    async fn build(&self) -> Result<(TempDir, Log, Machine), StorageError<Types>> {
        let folder = TempDir::new().unwrap();
        create_log(folder.path()).unwrap();
        let log = Log::open(folder.path()).unwrap();
        let machine =
            Machine::open(folder.path(), &log, Arc::default(), Arc::new(Unobserved)).unwrap();
        Ok((folder, log, machine))
    }
}

#[tokio::test]
async fn the_storage_passes_the_suite_of_openraft() {
    Suite::test_all(OnDisk).await.unwrap();
}
