//! The flags that say what a node keeps and where, which `serve` and `run` have in common.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use bytesize::ByteSize;
use clap::Args;
use clap::builder::BoolishValueParser;
use serde::{Deserialize, Serialize};
use tpucache_client::Error;
use tpucache_node::{BucketUrl, KeepFree, Settings};

use crate::span::Span;

const NO_OBJECT_STORE: &str = "none";

#[derive(Args)]
pub struct Storage {
    /// Where the node keeps its data [default: tpucache in the user's cache folder]
    #[arg(long, env = "TPUCACHE_DATA_DIR", value_name = "DIR")]
    pub data_dir: Option<PathBuf>,
    /// Space for programs, such as 500MB, 64MiB or 20Gi [default: 20GiB]
    #[arg(long, env = "TPUCACHE_CAPACITY", value_name = "SIZE", value_parser = size)]
    capacity: Option<u64>,
    /// Evict to leave this much of the disk free, such as 10GiB or 20% [default: 64MiB, for the log]
    #[arg(long, env = "TPUCACHE_KEEP_FREE", value_name = "SIZE|PERCENT", value_parser = keep_free)]
    keep_free: Option<KeepFree>,
    /// While this node leads, it removes entries that go unused for this long; 0 is never [default: 30d]
    #[arg(long, env = "TPUCACHE_TIME_TO_LIVE", value_name = "TIME")]
    time_to_live: Option<Span>,
    /// Keeps entries and fingerprints beyond the cluster's life: gs://…, s3://…, file://… or none
    ///
    /// Give every node the same one. It is reached with the store's usual AWS_* or GOOGLE_* variables.
    #[arg(long, env = "TPUCACHE_OBJECT_STORE", value_name = "URL")]
    object_store: Option<String>,
    /// Only read from the object store: write, expire and repair nothing there
    #[arg(long, env = "TPUCACHE_OBJECT_STORE_READ_ONLY", value_parser = BoolishValueParser::new())]
    object_store_read_only: bool,
}

/// The settings that the user gave as flags. One that was left out is `None`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Wishes {
    capacity: Option<u64>,
    keep_free: Option<KeepFree>,
    time_to_live: Option<Duration>,
    object_store: Option<String>,
    #[serde(default)]
    object_store_read_only: bool,
}

impl Storage {
    pub fn wishes(&self) -> Result<Wishes> {
        let object_store = match self.object_store.as_deref() {
            None | Some("") => None,
            Some(NO_OBJECT_STORE) => Some(NO_OBJECT_STORE.into()),
            Some(url) => {
                let malformed = |error| Error::invalid(format!("--object-store: {error}"));
                Some(url.parse::<BucketUrl>().map_err(malformed)?.as_str().into())
            }
        };
        let time_to_live = self.time_to_live.map(|span| span.0);
        Ok(Wishes {
            capacity: self.capacity,
            keep_free: self.keep_free,
            time_to_live,
            object_store,
            object_store_read_only: self.object_store_read_only,
        })
    }
}

impl Wishes {
    /// `base`, with the settings that were given in place of its own.
    pub fn over(&self, base: Settings) -> Settings {
        // A store that is named anew is written to, unless the flag is given anew too.
        let stays_read_only = self.object_store.is_none() && base.object_store_read_only;
        let object_store = self.object_store.clone().or(base.object_store);
        Settings {
            capacity: self.capacity.unwrap_or(base.capacity),
            keep_free: self.keep_free.unwrap_or(base.keep_free),
            time_to_live: self.time_to_live.or(base.time_to_live).filter(|span| !span.is_zero()),
            object_store: object_store.filter(|url| url != NO_OBJECT_STORE),
            object_store_read_only: self.object_store_read_only || stays_read_only,
        }
    }
}

fn size(text: &str) -> Result<u64, &'static str> {
    match text.trim().parse() {
        Ok(ByteSize(0)) => Err("it must be more than zero"),
        Ok(ByteSize(bytes)) => Ok(bytes),
        Err(_) => Err("expected a size such as 500MB, 64MiB or 20Gi, or a number of bytes"),
    }
}

fn keep_free(text: &str) -> Result<KeepFree, &'static str> {
    let parsed = match text.trim().strip_suffix('%').map(|number| number.trim().parse()) {
        Some(Ok(0.0)) => Some(KeepFree::default()),
        Some(percent) => percent.ok().filter(|it| (0.0..100.0).contains(it)).map(KeepFree::Percent),
        None => text.trim().parse().ok().map(|ByteSize(bytes)| KeepFree::Bytes(bytes)),
    };
    parsed.ok_or("expected a size such as 10GiB, or a percentage under 100 such as 20%")
}
