//! Whether the addresses lead to nodes, and what the token may do there.

use futures::future::join_all;
use tpucache_client::{Client, Error, Options, Result, default_address};

use super::finding::{Check, Finding};

const ADDRESS: Check = Check("address");
const TOKEN: Check = Check("token");

const GIVE_A_TOKEN: &str =
    "set TPUCACHE_TOKEN or TPUCACHE_TOKEN_FILE to a line of the node's --token-file";

/// One finding for each address. One that fails is only a warning while another answers.
pub async fn addresses(options: &Options) -> Result<Vec<Finding>> {
    let list = options.addr.clone().map_or_else(default_address, Ok)?;
    let mut addresses: Vec<&str> = list.split(',').map(str::trim).collect();
    addresses.retain(|address| !address.is_empty());
    if let Err(malformed) = Client::new(options.clone()) {
        return Ok(vec![ADDRESS.error(malformed.to_string(), "correct TPUCACHE_ADDR or --addr")]);
    }
    let answers = join_all(addresses.iter().map(|address| ping(address, options))).await;
    let trouble = if answers.iter().any(Result::is_ok) { Check::warning } else { Check::error };
    let remedy = match options.addr {
        Some(_) => "start the node there, or correct TPUCACHE_ADDR or --addr",
        None => {
            "set TPUCACHE_ADDR to your node, or start jobs with `tpucache run --`, which brings one"
        }
    };
    let finding = |(address, answer): (&str, Result<()>)| match answer {
        Ok(()) => ADDRESS.ok(format!("a node answers at {address}")),
        Err(error) => trouble(ADDRESS, error.to_string(), remedy),
    };
    Ok(addresses.into_iter().zip(answers).map(finding).collect())
}

/// Whether a node answers, even with a refusal. No token is sent, since that has its own check.
async fn ping(address: &str, options: &Options) -> Result<()> {
    let mut options = options.clone();
    (options.addr, options.token, options.token_file) = (Some(address.into()), None, None);
    match Client::new(options)?.status().await {
        Ok(_) | Err(Error::PermissionDenied(_)) => Ok(()),
        Err(error) => Err(error),
    }
}

/// For a node that has answered a ping, but will not give its status.
pub fn refused(error: Error) -> Finding {
    match error {
        Error::PermissionDenied(why) => TOKEN.error(why, GIVE_A_TOKEN),
        error => ADDRESS.error(error.to_string(), "see the node's log, and try again"),
    }
}

/// Tries a write that changes nothing: it unpins a key that nobody has.
pub async fn token(client: &Client, options: &Options, has_leader: bool) -> Finding {
    let given = options.token.is_some() || options.token_file.is_some();
    if !has_leader {
        return TOKEN
            .ok("the node lets this client read; a write cannot be tried without a leader");
    }
    match client.unpin(&format!("tpucache doctor {:?}", std::time::SystemTime::now()).into()).await
    {
        Ok(_) if given => TOKEN.ok("it may read and write"),
        Ok(_) => TOKEN.ok("the node asks for none"),
        Err(Error::PermissionDenied(_)) => TOKEN.warning(
            "it may only read, so jobs store nothing",
            format!("if they should, {GIVE_A_TOKEN}"),
        ),
        Err(error) => {
            Check("quorum").error(format!("a write failed: {error}"), "see the leader's log")
        }
    }
}
