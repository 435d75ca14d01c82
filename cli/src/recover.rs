//! `tpucache recover`: says what may be lost, asks, and starts a new epoch.

use std::io;

use anyhow::Result;
use clap::Args;
use serde_json::{Value, json};
use tpucache_client::Client;
use tpucache_client::v1::RecoverResponse;
use tpucache_core::Epoch;

use crate::output::{Form, age, confirm, line};

#[derive(Args)]
#[command(mut_arg("json", |json| json.requires("yes")))]
#[command(after_help = "Examples:
  tpucache recover
  tpucache recover --yes --json")]
pub struct Recover {
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    form: Form,
}

impl Recover {
    pub async fn run(self, client: &Client) -> Result<()> {
        if !self.yes {
            explain(&client.recover(true).await?)?;
            confirm(&mut io::stdout(), "Start a new epoch?")?;
        }
        let recovery = client.recover(false).await?;
        let epoch = Epoch::from(recovery.epoch.unwrap_or_default());
        self.form.print(|| as_json(&recovery, epoch), || {
            if self.yes {
                explain(&recovery)?;
            }
            line(format!(
                "Epoch {epoch} has begun, with {} entries. The other nodes join it by themselves.",
                recovery.entries
            ))
        })
    }
}

fn as_json(recovery: &RecoverResponse, epoch: Epoch) -> Value {
    json!({
        "epoch": epoch.to_string(),
        "source": recovery.source,
        "entries": recovery.entries,
        "fingerprints": recovery.fingerprints,
        "last_change_unix_ms": recovery.last_change_unix_ms,
        "silent_nodes": recovery.silent_nodes,
    })
}

fn explain(recovery: &RecoverResponse) -> io::Result<()> {
    let RecoverResponse { source, entries, fingerprints, .. } = recovery;
    line(format!(
        "The most advanced replica in reach is {source}'s: {entries} entries and {fingerprints} fingerprints."
    ))?;
    if recovery.last_change_unix_ms > 0 {
        line(format!("Its last change was made {} ago.", age(recovery.last_change_unix_ms)))?;
    }
    if !recovery.silent_nodes.is_empty() {
        line(format!("These nodes do not answer: {}.", recovery.silent_nodes.join(", ")))?;
    }
    line("Writes and removals that this replica has not seen are lost, and open rendezvous fail.")?;
    line("Programs that only the silent nodes hold are misses until those return.")
}
