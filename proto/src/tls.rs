//! Whom to trust: whoever has a certificate from the cluster's CA for the name `tpucache`.
//!
//! Nodes are dialled by addresses that change hands, so all of them go by that one name.

use std::sync::Arc;

use rustls::client::{WantsClientCert, verify_server_name};
use rustls::crypto::{self, CryptoProvider};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, ConfigBuilder, Error, RootCertStore};

/// The name that makes a certificate a node's.
pub const NAME: &str = "tpucache";

pub fn server_name() -> ServerName<'static> {
    ServerName::try_from(NAME).expect("a valid DNS name")
}

/// The certificates in a PEM file, of which there must be some.
pub fn certificates(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, Error> {
    match CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>() {
        Ok(certificates) if certificates.is_empty() => {
            Err(Error::General("it holds no PEM certificate".into()))
        }
        result => result.map_err(|error| Error::General(error.to_string())),
    }
}

/// A CA file may hold several, so that a CA can be replaced without an outage.
pub fn authorities(pem: &[u8]) -> Result<Arc<RootCertStore>, Error> {
    let mut roots = RootCertStore::empty();
    certificates(pem)?.into_iter().try_for_each(|certificate| roots.add(certificate))?;
    Ok(Arc::new(roots))
}

#[expect(deprecated, reason = "ring has no post-quantum key exchange, but builds small and fast")]
pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(crypto::ring::default_provider())
}

pub fn client_trusting(
    roots: Arc<RootCertStore>,
) -> Result<ConfigBuilder<ClientConfig, WantsClientCert>, Error> {
    let builder =
        ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
    Ok(builder.with_root_certificates(roots))
}

/// Checks that a caller's certificate has the nodes' name. TLS itself checks only its signature.
pub fn check_is_of_a_node(chain: &[CertificateDer]) -> Result<(), Error> {
    let certificate = chain.first().ok_or(Error::NoCertificatesPresented)?;
    verify_server_name(&ParsedCertificate::try_from(certificate)?, &server_name())
}
