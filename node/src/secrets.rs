//! Certificates and tokens, reread so that they rotate without a restart.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use parking_lot::RwLock;
use rustls::ServerConfig;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use rustls::server::WebPkiClientVerifier;
use tokio_rustls::{TlsAcceptor, TlsConnector};
use tpucache_core::{Digest, Error};
use tpucache_proto::{tls, token};

use crate::config::Config;
use crate::node::{Node, beat, blocking};

const REREAD_EVERY: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    Read,
    Write,
}

pub struct Secrets {
    token_files: Vec<TokenFile>,
    tls: RwLock<Option<Arc<Tls>>>,
}

struct TokenFile {
    path: PathBuf,
    grants: Access,
    /// Hashes, so that the time of a look-up says nothing about a token.
    tokens: RwLock<HashSet<Digest>>,
}

pub struct Tls {
    pub workers: TlsAcceptor,
    pub peers: TlsAcceptor,
    pub dialer: TlsConnector,
    files: [Digest; 3],
}

impl Secrets {
    pub fn load(config: &Config) -> Result<Secrets> {
        let files = [(&config.token_file, Access::Write), (&config.read_token_file, Access::Read)];
        let token_files = files.into_iter().filter_map(|(path, grants)| {
            Some(TokenFile { path: path.clone()?, grants, tokens: RwLock::default() })
        });
        let secrets = Secrets { token_files: token_files.collect(), tls: RwLock::default() };
        secrets.read(config).map(|()| secrets)
    }

    pub fn tls(&self) -> Option<Arc<Tls>> {
        self.tls.read().clone()
    }

    pub fn authorize(&self, token: &str, needed: Access) -> Result<(), Error> {
        if self.token_files.is_empty() {
            return Ok(());
        }
        let hash = Digest::of(token.as_bytes());
        let files = self.token_files.iter().filter(|file| file.tokens.read().contains(&hash));
        let why = match files.map(|file| file.grants).max() {
            Some(access) if access >= needed => return Ok(()),
            Some(_) => "this call changes something, and the token is only for reading",
            None if token.is_empty() => {
                "this node needs a token: set TPUCACHE_TOKEN or TPUCACHE_TOKEN_FILE"
            }
            None => "this node does not know the token",
        };
        Err(Error::PermissionDenied(why.into()))
    }

    /// A file that fails does not keep the others from being read.
    fn read(&self, config: &Config) -> Result<()> {
        self.token_files.iter().map(TokenFile::read).fold(self.read_tls(config), Result::and)
    }

    fn read_tls(&self, config: &Config) -> Result<()> {
        let Some(dir) = &config.tls_dir else { return Ok(()) };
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

impl TokenFile {
    fn read(&self) -> Result<()> {
        let (path, text) =
            (self.path.display(), String::from_utf8_lossy(&read(&self.path)?).into_owned());
        ensure!(token::parse(&text).next().is_some(), "{path} holds no token");
        ensure!(token::parse(&text).all(token::is_valid), "{path} is not plain ASCII text");
        *self.tokens.write() =
            token::parse(&text).map(|token| Digest::of(token.as_bytes())).collect();
        Ok(())
    }
}

impl Tls {
    fn new([ca, certificate, key]: &[Vec<u8>; 3], files: [Digest; 3]) -> Result<Tls> {
        let roots = tls::authorities(ca).context("ca.crt")?;
        let chain = tls::certificates(certificate).context("tls.crt")?;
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

/// Files that are missing or half written leave the last good ones in force.
pub async fn rotate(node: Arc<Node>) {
    let (mut complaint, mut rereads) = (None, beat(REREAD_EVERY));
    while node.config.has_tokens() || node.config.tls_dir.is_some() {
        rereads.tick().await;
        let node = node.clone();
        let reread = blocking(move || node.secrets.read(&node.config));
        let error = reread.await.err().map(|error| format!("{error:#}"));
        if let Some(error) = error.as_ref().filter(|_| error != complaint) {
            tracing::warn!("keeping the secrets that were read before: {error}");
        }
        complaint = error;
    }
}
