//! Waits for the object store after the command has ended, and names what did not arrive.

use std::time::Duration;

use tpucache_client::v1::{FlushRequest, FlushResponse};
use tpucache_client::{Client, Error};
use tpucache_core::Time;

use crate::output::{count, note};
use crate::progress;

const FINAL_STATUS_WITHIN: Duration = Duration::from_secs(2);

/// `restart` brings a node back that was ended along with the command, as by a scheduler.
pub async fn wait(
    client: &Client,
    bucket: &str,
    started: Time,
    restart: impl FnOnce(),
    interrupted: impl Future<Output = ()>,
) {
    let flush = |no_wait| client.flush(FlushRequest { no_wait, since_unix_ms: Some(started.0) });
    let patiently = async {
        match flush(false).await {
            Err(Error::Unavailable(_)) => restart(),
            outcome => return outcome,
        }
        flush(false).await
    };
    let spinner = progress::spinner("waiting for the object store (Ctrl-C gives up)");
    let outcome = tokio::select! {
        outcome = patiently => outcome,
        () = interrupted => tokio::time::timeout(FINAL_STATUS_WITHIN, flush(true))
            .await
            .unwrap_or_else(|_| Err(Error::unavailable("the node does not answer"))),
    };
    drop(spinner);
    match outcome {
        Ok(response) => report_missing(bucket, &response),
        Err(error) => note(format!("cannot tell what has reached {bucket}: {error}")),
    }
}

fn report_missing(bucket: &str, response: &FlushResponse) {
    if let Some(problem) = &response.problem {
        note(format!("the object store {bucket} has a problem: {problem}"));
    }
    let kinds = [
        (response.missing_removals, "removal", "removals"),
        (response.missing_fingerprints, "fingerprint", "fingerprints"),
        (response.missing_entries, "entry", "entries"),
    ];
    for (number, one, many) in kinds.into_iter().filter(|&(number, ..)| number > 0) {
        note(format!("{} did not reach {bucket}", count(number, one, many)));
    }
    response.missing_keys.iter().for_each(|key| note(format!("  {key}")));
    match response.missing_entries.saturating_sub(response.missing_keys.len() as u64) {
        0 => {}
        more => note(format!("  and {more} more")),
    }
}
