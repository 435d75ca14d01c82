//! `tpucache fingerprint`.

use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::num::ParseIntError;
use std::os::unix::ffi::OsStringExt;

use anyhow::Result;
use clap::Subcommand;
use tpucache_client::{Client, Error};

use crate::output::line;

/// Keys and intermediates are unsigned 64-bit numbers, in decimal or with 0x in hexadecimal.
#[derive(Subcommand)]
pub enum Fingerprint {
    /// Pair a key with an intermediate. The first key for an intermediate stays
    RegisterKey {
        #[arg(value_parser = number)]
        key: u64,
        #[arg(value_parser = number)]
        intermediate: u64,
    },
    /// Give an intermediate's key its value, and print whether that made a new pair
    RegisterValue {
        #[arg(value_parser = number)]
        intermediate: u64,
        value: OsString,
    },
    /// Print a key's value
    Lookup {
        #[arg(value_parser = number)]
        key: u64,
    },
    /// Print the number of complete pairs
    Count,
}

impl Fingerprint {
    pub async fn run(self, client: &Client) -> Result<()> {
        let table = client.fingerprints();
        match self {
            Fingerprint::RegisterKey { key, intermediate } => {
                table.register_key(key, intermediate).await?
            }
            Fingerprint::RegisterValue { intermediate, value } => {
                line(
                    table.register_value(intermediate, value.into_vec().into()).await?.to_string(),
                )?;
            }
            Fingerprint::Lookup { key } => {
                let value = table
                    .lookup(key)
                    .await?
                    .ok_or_else(|| Error::NotFound(format!("no fingerprint for key {key}")))?;
                match io::stdout().is_terminal() {
                    true => line(value.escape_ascii().to_string())?,
                    false => io::stdout().write_all(&[&value, &b"\n"[..]].concat())?,
                }
            }
            Fingerprint::Count => line(table.count().await?.to_string())?,
        }
        Ok(())
    }
}

fn number(text: &str) -> Result<u64, ParseIntError> {
    match text.strip_prefix("0x").or(text.strip_prefix("0X")) {
        Some(hex) => u64::from_str_radix(hex, 16),
        None => text.parse(),
    }
}
