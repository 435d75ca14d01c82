//! `tpucache certs`: a CA, one certificate for all nodes, and the two tokens.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde_json::json;
use tpucache_core::Time;
use tpucache_proto::certs::{self, Authority};

use crate::files::draft_in;
use crate::output::{Form, line};
use crate::span::Span;

const SECRET: u32 = 0o600;
const PUBLIC: u32 = 0o644;

#[derive(Args)]
#[command(
    after_help = "Run it again on the same folder to renew tls.crt. The CA and the tokens stay.

Examples:
  tpucache certs secrets
  tpucache certs secrets --host cache.example.com --valid-for 90d"
)]
pub struct Certs {
    /// Gets ca.crt, ca.key, tls.crt, tls.key, token and read-token
    dir: PathBuf,
    /// A further name or IP address for the certificate, for gRPC clients that check one
    #[arg(long, value_name = "NAME")]
    host: Vec<String>,
    /// How long the certificate is valid
    #[arg(long, value_name = "TIME", default_value = "1year")]
    valid_for: Span,
    #[command(flatten)]
    form: Form,
}

impl Certs {
    pub fn run(self) -> Result<()> {
        let (dir, Span(valid_for)) = (&self.dir, self.valid_for);
        ensure!(
            valid_for <= Authority::LASTS,
            "--valid-for is over the ten years that the CA lasts"
        );
        fs::create_dir_all(dir).with_context(|| format!("cannot make {}", dir.display()))?;
        let now = SystemTime::now();
        let node = authority(dir)?.issue(&self.host, now, valid_for)?;
        write(dir, "tls.key", &node.key, SECRET)?;
        write(dir, "tls.crt", &node.certificate, PUBLIC)?;
        for name in ["token", "read-token"].into_iter().filter(|name| !dir.join(name).exists()) {
            write(dir, name, &format!("{}\n", certs::new_token()), SECRET)?;
        }
        let (dir, until) = (dir.display().to_string(), Time::from(now + valid_for));
        self.form.print(
            || json!({ "dir": dir, "valid_until_unix_ms": until.0 }),
            || {
                line(format!(
                    "Wrote {dir}. Nodes need all of it but ca.key; workers need ca.crt and a token."
                ))
            },
        )
    }
}

/// The folder's CA, which is made if it has none.
fn authority(dir: &Path) -> Result<Authority> {
    if !dir.join("ca.crt").exists() {
        let ca = Authority::create(SystemTime::now())?;
        write(dir, "ca.key", &ca.key, SECRET)?;
        write(dir, "ca.crt", &ca.certificate, PUBLIC)?;
    }
    let path = dir.join("ca.key");
    let read = || anyhow::Ok(Authority::from_key(&fs::read_to_string(&path)?)?);
    read().with_context(|| format!("cannot renew without the CA's key, {}", path.display()))
}

/// Replaces a file atomically, since a node may be reading the folder.
fn write(dir: &Path, name: &str, text: &str, mode: u32) -> Result<()> {
    let write = || {
        let mut draft = draft_in(dir, mode)?;
        draft.write_all(text.as_bytes())?;
        draft.as_file().sync_all()?;
        draft.persist(dir.join(name))?;
        anyhow::Ok(())
    };
    write().with_context(|| format!("cannot write {}", dir.join(name).display()))
}
