//! `tpucache barrier`.

use std::time::Duration;

use anyhow::Result;
use clap::Args;
use tpucache_client::{Client, Meeting};

use crate::output::parse_duration;

#[derive(Args)]
#[command(
    after_help = "Example:\n  tpucache barrier data-ready --rank $TPU_WORKER_ID --size 16 --timeout 10m"
)]
pub struct Barrier {
    name: String,
    /// This member's place, from 0. All members give one, or none does
    #[arg(long)]
    rank: Option<u32>,
    /// How many members there are
    #[arg(long)]
    size: u32,
    /// Give up after this long, and name the ranks that are missing
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    timeout: Option<Duration>,
    /// Name the ranks that are missing after this long
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = parse_duration)]
    warn_after: Duration,
}

impl Barrier {
    pub async fn run(self, client: &Client) -> Result<()> {
        let mut meeting = Meeting::new(self.name, self.rank, self.size);
        meeting.timeout = self.timeout;
        meeting.warn_after = Some(self.warn_after);
        Ok(client.barrier(meeting).await?)
    }
}
