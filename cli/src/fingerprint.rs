//! `tpucache fingerprint`.

use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::num::ParseIntError;
use std::os::unix::ffi::OsStringExt;

use anyhow::Result;
use clap::Subcommand;
use serde_json::json;
use tpucache_client::{Client, Error};

use crate::output::{Form, line};

#[derive(Subcommand)]
#[command(after_help = "\
Keys and intermediates are unsigned 64-bit numbers, in decimal or with 0x in hexadecimal.

Examples:
  tpucache fingerprint register-key 42 0xf00d
  tpucache fingerprint register-value 0xf00d abc123
  tpucache fingerprint lookup 42")]
pub enum Fingerprint {
    /// Pair a key with an intermediate. The first key for an intermediate stays
    #[command(after_help = "Examples:\n  tpucache fingerprint register-key 42 0xf00d")]
    RegisterKey {
        #[arg(value_parser = number)]
        key: u64,
        #[arg(value_parser = number)]
        intermediate: u64,
    },
    /// Give an intermediate's key its value, and print whether that made a new pair
    #[command(after_help = "Examples:\n  tpucache fingerprint register-value 0xf00d abc123")]
    RegisterValue {
        #[arg(value_parser = number)]
        intermediate: u64,
        value: OsString,
        #[command(flatten)]
        form: Form,
    },
    /// Print a key's value
    #[command(after_help = "Examples:\n  tpucache fingerprint lookup 42")]
    Lookup {
        #[arg(value_parser = number)]
        key: u64,
        #[command(flatten)]
        form: Form,
    },
    /// Print the number of complete pairs
    #[command(after_help = "Examples:\n  tpucache fingerprint count")]
    Count {
        #[command(flatten)]
        form: Form,
    },
}

impl Fingerprint {
    pub async fn run(self, client: &Client) -> Result<()> {
        let table = client.fingerprints();
        match self {
            Fingerprint::RegisterKey { key, intermediate } => {
                Ok(table.register_key(key, intermediate).await?)
            }
            Fingerprint::RegisterValue { intermediate, value, form } => {
                let new = table.register_value(intermediate, value.into_vec().into()).await?;
                form.print(|| json!({ "registered": new }), || line(new.to_string()))
            }
            Fingerprint::Lookup { key, form } => {
                let missing = || Error::NotFound(format!("no fingerprint for key {key}"));
                let value = table.lookup(key).await?.ok_or_else(missing)?;
                form.print(
                    || json!({ "text": str::from_utf8(&value).ok(), "hex": format!("{value:x}") }),
                    || match io::stdout().is_terminal() {
                        true => line(value.escape_ascii().to_string()),
                        false => io::stdout().write_all(&[&value, &b"\n"[..]].concat()),
                    },
                )
            }
            Fingerprint::Count { form } => {
                let count = table.count().await?;
                form.print(|| json!({ "count": count }), || line(count.to_string()))
            }
        }
    }
}

fn number(text: &str) -> Result<u64, ParseIntError> {
    match text.strip_prefix("0x").or(text.strip_prefix("0X")) {
        Some(hex) => u64::from_str_radix(hex, 16),
        None => text.parse(),
    }
}
