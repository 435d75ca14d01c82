//! `tpucache barrier`.

use anyhow::Result;
use clap::Args;
use tpucache_client::{Client, Meeting};

use crate::span::Span;

#[derive(Args)]
#[command(after_help = "Examples:
  tpucache barrier data-ready --size 16
  tpucache barrier data-ready --rank 3 --size 16 --timeout 10m")]
pub struct Barrier {
    /// What the members meet under
    name: String,
    /// This member's place, from 0. All members give one, or none does
    #[arg(long)]
    rank: Option<u32>,
    /// How many members there are
    #[arg(long)]
    size: u32,
    /// Give up after this long, and name the ranks that are missing
    #[arg(long, value_name = "TIME")]
    timeout: Option<Span>,
    /// Name the ranks that are missing after this long
    #[arg(long, value_name = "TIME", default_value = "30s")]
    warn_after: Span,
}

impl Barrier {
    pub async fn run(self, client: &Client) -> Result<()> {
        let mut meeting = Meeting::new(self.name, self.rank, self.size);
        meeting.timeout = self.timeout.map(|span| span.0);
        meeting.warn_after = Some(self.warn_after.0);
        Ok(client.barrier(meeting).await?)
    }
}
