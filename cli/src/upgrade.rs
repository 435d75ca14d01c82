//! `tpucache commit-upgrade`: ends the week in which upgraded nodes can still go back.

use anyhow::Result;
use clap::Args;
use serde_json::json;
use tpucache_client::Client;

use crate::output::{Form, line};

#[derive(Args)]
#[command(after_help = "Examples:
  tpucache commit-upgrade")]
pub struct CommitUpgrade {
    #[command(flatten)]
    form: Form,
}

impl CommitUpgrade {
    pub async fn run(self, client: &Client) -> Result<()> {
        let protocol = client.commit_upgrade().await?;
        let text =
            format!("the cluster is committed to protocol {protocol}, and refuses older nodes");
        self.form.print(|| json!({ "protocol": protocol }), || line(text))
    }
}
