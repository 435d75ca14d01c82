//! The flags that say what a node keeps and where, which `serve` and `run` have in common.

use std::path::PathBuf;

use anyhow::Result;
use bytesize::ByteSize;
use clap::Args;
use tpucache_client::{Error, default_data_dir};
use tpucache_node::Config;

use crate::span::Span;

#[derive(Args)]
pub struct Storage {
    /// Where the node keeps its data [default: tpucache in the user's cache folder]
    #[arg(long, env = "TPUCACHE_DATA_DIR", value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// Space for programs, such as 500MB, 64MiB or 20Gi
    #[arg(long, env = "TPUCACHE_CAPACITY", value_name = "SIZE", value_parser = size)]
    #[arg(default_value_t = ByteSize(Config::DEFAULT_CAPACITY))]
    capacity: ByteSize,
    /// While this node leads, it removes entries that go unused for this long; 0 is never
    #[arg(long, env = "TPUCACHE_TIME_TO_LIVE", value_name = "TIME")]
    #[arg(default_value_t = Span(Config::DEFAULT_TIME_TO_LIVE))]
    time_to_live: Span,
    /// Keeps entries and fingerprints beyond the cluster's life: gs://…, s3://… or file://…
    ///
    /// Give every node the same one. It is reached with the store's usual AWS_* or GOOGLE_* variables.
    #[arg(long, env = "TPUCACHE_OBJECT_STORE", value_name = "URL")]
    object_store: Option<String>,
}

impl Storage {
    /// For a node of this name that has no ports.
    pub fn into_config(self, name: String) -> Result<Config> {
        let data_dir = self.data_dir.map_or_else(default_data_dir, Ok)?;
        let url = self.object_store.filter(|url| !url.is_empty()).map(|url| url.parse());
        let mut config = Config::new(data_dir, name);
        config.capacity = self.capacity.0;
        config.time_to_live = Some(self.time_to_live.0).filter(|span| !span.is_zero());
        config.object_store =
            url.transpose().map_err(|error| Error::invalid(format!("--object-store: {error}")))?;
        Ok(config)
    }
}

fn size(text: &str) -> Result<ByteSize, String> {
    text.trim()
        .parse()
        .map_err(|_| "expected a size such as 500MB, 64MiB or 20Gi, or a number of bytes".into())
}
