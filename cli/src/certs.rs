//! `tpucache certs`: a CA, one certificate for all nodes, and the two tokens.

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use rcgen::{BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose};
use rcgen::{IsCa, Issuer, KeyPair, KeyUsagePurpose};
use time::OffsetDateTime;

use crate::output::{line, parse_duration};

const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
const CLOCK_SKEW: Duration = Duration::from_secs(3600);
const SECRET: u32 = 0o600;
const PUBLIC: u32 = 0o644;

#[derive(Args)]
#[command(
    after_help = "Run it again on the same folder to renew tls.crt. The CA and the tokens stay."
)]
pub struct Certs {
    /// Gets ca.crt, ca.key, tls.crt, tls.key, token and read-token
    dir: PathBuf,
    /// A further name or IP address for the certificate, for gRPC clients that check one
    #[arg(long, value_name = "NAME")]
    host: Vec<String>,
    /// How long the certificate is valid
    #[arg(long, value_name = "TIME", default_value = "1year", value_parser = parse_duration)]
    valid_for: Duration,
}

impl Certs {
    pub fn run(self) -> Result<()> {
        let dir = &self.dir;
        ensure!(self.valid_for <= 10 * YEAR, "--valid-for is over the ten years that the CA lasts");
        fs::create_dir_all(dir).with_context(|| format!("cannot make {}", dir.display()))?;
        let issuer = authority(dir)?;

        let names = ["tpucache", "localhost", "127.0.0.1", "::1"].map(String::from);
        let mut node =
            parameters("tpucache node", [&names[..], &self.host].concat(), self.valid_for)?;
        node.extended_key_usages =
            vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
        node.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        write(dir, "tls.key", &key.serialize_pem(), SECRET)?;
        write(dir, "tls.crt", &node.signed_by(&key, &issuer)?.pem(), PUBLIC)?;

        for name in ["token", "read-token"].into_iter().filter(|name| !dir.join(name).exists()) {
            write(
                dir,
                name,
                &format!("{:032x}{:032x}\n", rand::random::<u128>(), rand::random::<u128>()),
                SECRET,
            )?;
        }
        line(format!(
            "Wrote {}. Nodes need all of it but ca.key; workers need ca.crt and a token.",
            dir.display()
        ))?;
        Ok(())
    }
}

/// The folder's CA, which is made if it has none.
fn authority(dir: &Path) -> Result<Issuer<'static, KeyPair>> {
    let mut ca = parameters("tpucache CA", Vec::new(), 10 * YEAR)?;
    ca.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    ca.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    if dir.join("ca.crt").exists() {
        let path = dir.join("ca.key");
        let read = || anyhow::Ok(KeyPair::from_pem(&fs::read_to_string(&path)?)?);
        return Ok(Issuer::new(
            ca,
            read().with_context(|| {
                format!("cannot renew without the CA's key, {}", path.display())
            })?,
        ));
    }
    let key = KeyPair::generate()?;
    write(dir, "ca.key", &key.serialize_pem(), SECRET)?;
    write(dir, "ca.crt", &ca.self_signed(&key)?.pem(), PUBLIC)?;
    Ok(Issuer::new(ca, key))
}

fn parameters(subject: &str, names: Vec<String>, valid_for: Duration) -> Result<CertificateParams> {
    let mut parameters = CertificateParams::new(names)?;
    parameters.distinguished_name.push(DnType::CommonName, subject);
    parameters.not_before = OffsetDateTime::now_utc() - CLOCK_SKEW;
    parameters.not_after = OffsetDateTime::now_utc() + valid_for;
    Ok(parameters)
}

/// In one step, since a node may be reading the folder.
fn write(dir: &Path, name: &str, text: &str, mode: u32) -> Result<()> {
    let write = || {
        let mut draft = tempfile::Builder::new()
            .permissions(fs::Permissions::from_mode(mode))
            .tempfile_in(dir)?;
        draft.write_all(text.as_bytes())?;
        draft.as_file().sync_all()?;
        draft.persist(dir.join(name))?;
        anyhow::Ok(())
    };
    write().with_context(|| format!("cannot write {}", dir.join(name).display()))
}
