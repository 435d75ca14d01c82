//! Certificates and tokens, reread so that they rotate without a restart.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use parking_lot::{Mutex, RwLock, RwLockReadGuard};
use rustls::ServerConfig;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use rustls::server::WebPkiClientVerifier;
use tokio_rustls::{TlsAcceptor, TlsConnector};
use tpucache_core::Digest;
use tpucache_core::access::{Access, Keyring};
use tpucache_proto::{tls, token};

use crate::teams_file::TeamsFile;

/// Where a node's secrets are.
#[derive(Clone, Debug, Default)]
pub struct SecretFiles {
    pub tls_dir: Option<PathBuf>,
    pub tokens: Option<PathBuf>,
    pub read_tokens: Option<PathBuf>,
    pub teams: Option<PathBuf>,
}

pub struct Secrets {
    files: SecretFiles,
    last_good: Mutex<LastGood>,
    keyring: RwLock<Keyring>,
    tls: RwLock<Option<Arc<Tls>>>,
}

/// What the keyring was made of.
#[derive(Default)]
struct LastGood {
    /// The hashes of the write tokens, and of the read tokens.
    tokens: [Vec<Digest>; 2],
    teams: TeamsFile,
    teams_text: Option<Digest>,
}

pub struct Tls {
    pub workers: TlsAcceptor,
    pub peers: TlsAcceptor,
    pub dialer: TlsConnector,
    files: [Digest; 3],
}

impl SecretFiles {
    pub fn has_tokens(&self) -> bool {
        self.tokens.is_some() || self.read_tokens.is_some() || self.teams.is_some()
    }
}

impl Secrets {
    pub fn load(files: SecretFiles) -> Result<Secrets> {
        let keyring = if files.has_tokens() { Keyring::locked() } else { Keyring::default() };
        let (last_good, tls) = Default::default();
        let secrets = Secrets { files, last_good, keyring: keyring.into(), tls };
        secrets.read().map(|()| secrets)
    }

    pub fn tls(&self) -> Option<Arc<Tls>> {
        self.tls.read().clone()
    }

    pub fn keyring(&self) -> RwLockReadGuard<'_, Keyring> {
        self.keyring.read()
    }

    /// A file that is missing or half written leaves its last good contents in force, and does
    /// not keep the others from being read. Blocks.
    pub fn read(&self) -> Result<()> {
        let mut good = self.last_good.lock();
        let SecretFiles { tokens, read_tokens, teams, .. } = &self.files;
        let mut outcome = self.read_tls();
        for (place, path) in [tokens, read_tokens].into_iter().enumerate() {
            outcome =
                outcome.and(path.iter().try_for_each(|it| self.read_tokens(it, place, &mut good)));
        }
        outcome.and(teams.iter().try_for_each(|path| self.read_teams(path, &mut good)))
    }

    fn read_tokens(&self, path: &Path, place: usize, good: &mut LastGood) -> Result<()> {
        let (text, path) = (String::from_utf8_lossy(&read(path)?).into_owned(), path.display());
        ensure!(token::parse(&text).next().is_some(), "{path} holds no token");
        ensure!(token::parse(&text).all(token::is_valid), "{path} is not plain ASCII text");
        let mut tokens = good.tokens.clone();
        tokens[place] = token::parse(&text).map(|token| Digest::of(token.as_bytes())).collect();
        if tokens != good.tokens {
            let clash = || format!("{path} has a token of the teams file");
            self.take_up(&good.teams, &tokens).with_context(clash)?;
            good.tokens = tokens;
        }
        Ok(())
    }

    fn read_teams(&self, path: &Path, good: &mut LastGood) -> Result<()> {
        let text = read(path)?;
        let hash = Some(Digest::of(&text));
        if good.teams_text == hash {
            return Ok(());
        }
        let teams = TeamsFile::parse(&String::from_utf8_lossy(&text))
            .and_then(|teams| self.take_up(&teams, &good.tokens).map(|()| teams));
        good.teams =
            teams.with_context(|| format!("cannot use the teams file {}", path.display()))?;
        if std::mem::replace(&mut good.teams_text, hash).is_some() {
            tracing::info!("took up a new teams file");
        }
        Ok(())
    }

    fn take_up(&self, teams: &TeamsFile, [write, read]: &[Vec<Digest>; 2]) -> Result<()> {
        let write = write.iter().map(|&hash| (hash, Access::Write));
        let of_default = Vec::from_iter(write.chain(read.iter().map(|&it| (it, Access::Read))));
        teams.keyring(&of_default).map(|keyring| *self.keyring.write() = keyring)
    }

    fn read_tls(&self) -> Result<()> {
        let Some(dir) = &self.files.tls_dir else { return Ok(()) };
        let [ca, certificate, key] =
            ["ca.crt", "tls.crt", "tls.key"].map(|name| read(&dir.join(name)));
        let pems = [ca?, certificate?, key?];
        let files = pems.each_ref().map(|pem| Digest::of(pem));
        if self.tls().is_none_or(|tls| tls.files != files) {
            let tls = Tls::new(&pems, files)
                .with_context(|| format!("cannot use the TLS files in {}", dir.display()))?;
            if self.tls.write().replace(Arc::new(tls)).is_some() {
                tracing::info!("took up new TLS files");
            }
        }
        Ok(())
    }
}

impl Tls {
    fn new([ca, certificate, key]: &[Vec<u8>; 3], files: [Digest; 3]) -> Result<Tls> {
        let roots = tls::authorities(ca).context("ca.crt")?;
        let chain = tls::certificates(certificate).context("tls.crt")?;
        tls::check_is_of_a_node(&chain)
            .with_context(|| format!("tls.crt must be for the DNS name {:?}", tls::NAME))?;
        // The parser's own error could quote the key.
        let key =
            PrivateKeyDer::from_pem_slice(key).ok().context("tls.key holds no PEM private key")?;

        let server = ServerConfig::builder_with_provider(tls::provider())
            .with_safe_default_protocol_versions()?;
        let mut workers = server
            .clone()
            .with_no_client_auth()
            .with_single_cert(chain.clone(), key.clone_key())
            .context("tls.key does not fit tls.crt")?;
        workers.alpn_protocols = vec![b"h2".into()];
        let peers = server
            .with_client_cert_verifier(
                WebPkiClientVerifier::builder_with_provider(roots.clone(), tls::provider())
                    .build()?,
            )
            .with_single_cert(chain.clone(), key.clone_key())?;
        let dialer = tls::client_trusting(roots)?.with_client_auth_cert(chain, key)?;
        Ok(Tls {
            workers: Arc::new(workers).into(),
            peers: Arc::new(peers).into(),
            dialer: Arc::new(dialer).into(),
            files,
        })
    }
}

fn read(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}
