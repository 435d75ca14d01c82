//! `tpucache doctor`: goes through what a job depends on, and says how to mend what is wrong.

mod access;
mod cluster;
mod finding;
mod python;

use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use serde_json::{Value, json};
use tpucache_client::{Client, Options};

use self::finding::{Finding, Level};
use crate::exit_status::FAILURE;
use crate::output::{self, Form};
use crate::progress;

#[derive(Args)]
#[command(after_help = "\
Run it as the job runs: with its user, its variables and its Python.

Examples:
  tpucache doctor
  tpucache run -- tpucache doctor
  tpucache doctor --python /opt/venv/bin/python --strict --json")]
pub struct Doctor {
    /// The job's interpreter [default: python on PATH, or else python3]
    #[arg(long, value_name = "PROGRAM")]
    python: Option<String>,
    /// Fail on a warning too, and not only on an error
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    form: Form,
}

impl Doctor {
    pub async fn run(self, options: Options) -> Result<ExitCode> {
        let spinner = progress::spinner("checking");
        let (node, python) = tokio::join!(check_node(options), python::check(self.python));
        drop(spinner);
        let findings: Vec<Finding> = node?.into_iter().chain(python).collect();
        let sound = findings.iter().all(|finding| match finding.level {
            Level::Ok => true,
            Level::Warning => !self.strict,
            Level::Error => false,
        });
        let as_json = findings.iter().map(Finding::as_json);
        self.form.print(
            || json!({ "ok": sound, "findings": as_json.collect::<Value>() }),
            || output::columns(findings.iter().flat_map(Finding::as_rows)),
        )?;
        Ok(if sound { ExitCode::SUCCESS } else { FAILURE.into() })
    }
}

/// The checks stop early if no address answers, or the node refuses its status.
async fn check_node(options: Options) -> Result<Vec<Finding>> {
    let mut findings = access::addresses(&options).await?;
    if findings.iter().all(|finding| finding.level != Level::Ok) {
        return Ok(findings);
    }
    let client = Client::new(options.clone())?.impatient();
    match client.status().await {
        Err(error) => findings.push(access::refused(error)),
        Ok(status) => {
            findings.push(access::token(&client, &options, status.leader().is_some()).await);
            findings.extend(cluster::check(&status));
            let inactive = client.activity().await.unwrap_or_default().inactive_workers;
            findings.extend(cluster::workers(&inactive));
        }
    }
    Ok(findings)
}
