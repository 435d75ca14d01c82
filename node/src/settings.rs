//! What a data directory remembers of the last node that ran on it.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tpucache_core::eviction::KeepFree;

use crate::config::Config;
use crate::data_dir::{DataDir, read_json};
use crate::seams::disk::Disk;
use crate::seams::local_disk::LocalDisk;

const FILE: &str = "settings.json";

/// The settings that decide what is kept.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    pub capacity: u64,
    #[serde(default)]
    pub keep_free: KeepFree,
    pub time_to_live: Option<Duration>,
    pub object_store: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub object_store_read_only: bool,
}

impl Default for Settings {
    fn default() -> Settings {
        Settings {
            capacity: Config::DEFAULT_CAPACITY,
            keep_free: KeepFree::default(),
            time_to_live: Some(Config::DEFAULT_TIME_TO_LIVE),
            object_store: None,
            object_store_read_only: false,
        }
    }
}

impl Settings {
    /// The defaults, if no node has left any there.
    pub fn remembered_in(data_dir: &Path) -> Result<Settings> {
        Ok(read_json(&Disk::new(Arc::<LocalDisk>::default()), &data_dir.join(FILE))?
            .unwrap_or_default())
    }

    pub fn apply_to(self, config: &mut Config) -> Result<()> {
        config.object_store = self.object_store.map(|url| url.parse()).transpose()?;
        (config.capacity, config.time_to_live) = (self.capacity, self.time_to_live);
        (config.keep_free, config.object_store_read_only) =
            (self.keep_free, self.object_store_read_only);
        Ok(())
    }

    /// A full disk must not keep the node from serving what it has. Blocks.
    pub(crate) fn remember(config: &Config, dir: &DataDir) {
        let settings = Settings {
            capacity: config.capacity,
            keep_free: config.keep_free,
            time_to_live: config.time_to_live,
            object_store: config.object_store.as_ref().map(|url| url.as_str().into()),
            object_store_read_only: config.object_store_read_only,
        };
        if dir.read(FILE).ok().flatten().as_ref() != Some(&settings)
            && let Err(error) = dir.write(FILE, &settings)
        {
            tracing::warn!("{error:#}");
        }
    }
}
