//! Which certificates to keep, and which to make anew.
//!
//! Pods see a changed Secret up to a minute apart, so whatever is new must work beside the old.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::Result;
use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{PrivateKeyDer, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::CertifiedKey;
use tpucache_proto::certs::{Authority, Certified};
use tpucache_proto::tls;

const DAY: Duration = Duration::from_secs(24 * 3600);
const CERTIFICATE_LASTS: Duration = DAY.saturating_mul(365);
const RENEW_BEFORE: Duration = DAY.saturating_mul(120);
const PEM_END: &str = "-----END CERTIFICATE-----\n";

/// The keys of a Secret.
pub type Data = BTreeMap<String, String>;

/// A CA, and the one certificate that it has signed.
#[derive(Clone, PartialEq)]
pub struct Trust {
    /// The present CA, then the one before it.
    pub authorities: String,
    pub authority_key: String,
    /// When the CA is replaced, in RFC 3339.
    pub authority_until: String,
    pub certificate: String,
    pub key: String,
}

impl Trust {
    /// Keeps the CA and the certificate from their Secrets while they are valid, and makes new ones
    /// otherwise.
    pub fn renew(ca: &Data, server: &Data, hosts: &[String], now: SystemTime) -> Result<Trust> {
        let text = |data: &Data, key: &str| data.get(key).cloned().unwrap_or_default();
        let mut trust = Trust {
            authorities: text(ca, "ca.crt"),
            authority_key: text(ca, "ca.key"),
            authority_until: text(ca, "replace-at"),
            certificate: text(server, "tls.crt"),
            key: text(server, "tls.key"),
        };
        let is_young = humantime::parse_rfc3339(&trust.authority_until).is_ok_and(|end| now < end);
        if !is_young || trust.reissued(hosts, now).and_then(|trial| trial.verify(now)).is_err() {
            // The old CA stays trusted, so the certificate that it signed serves until its own
            // renewal.
            let old = text(server, "ca.crt");
            let old = old.split_inclusive(PEM_END).next().unwrap_or_default();
            let old = if tls::authorities(old.as_bytes()).is_ok() { old } else { "" };
            let Certified { certificate, key } = Authority::create(now)?;
            let until = now + Authority::LASTS - 2 * CERTIFICATE_LASTS;
            (trust.authorities, trust.authority_key) = (certificate + old, key);
            trust.authority_until = humantime::format_rfc3339_seconds(until).to_string();
        }
        match trust.verify(now + RENEW_BEFORE) {
            Ok(()) => Ok(trust),
            Err(_) => trust.reissued(hosts, now),
        }
    }

    /// Whether the certificate fits its key, and will be trusted at that time.
    pub fn verify(&self, at: SystemTime) -> Result<()> {
        let certified = self.certified_key()?;
        Ok(verify_server_cert_signed_by_trust_anchor(
            &ParsedCertificate::try_from(certified.end_entity_cert()?)?,
            &*tls::authorities(self.authorities.as_bytes())?,
            &[],
            UnixTime::since_unix_epoch(at.duration_since(UNIX_EPOCH)?),
            tls::provider().signature_verification_algorithms.all,
        )?)
    }

    pub fn certified_key(&self) -> Result<CertifiedKey> {
        let chain = tls::certificates(self.certificate.as_bytes())?;
        let key = PrivateKeyDer::from_pem_slice(self.key.as_bytes())?;
        Ok(CertifiedKey::from_der(chain, key, &tls::provider())?)
    }

    pub fn of_authority(&self) -> [(&str, &str); 3] {
        let Trust { authorities, authority_key, authority_until, .. } = self;
        [("ca.crt", authorities), ("ca.key", authority_key), ("replace-at", authority_until)]
    }

    pub fn of_server(&self) -> [(&str, &str); 3] {
        [("ca.crt", &self.authorities), ("tls.crt", &self.certificate), ("tls.key", &self.key)]
    }

    fn reissued(&self, hosts: &[String], now: SystemTime) -> Result<Trust> {
        let authority = Authority::from_key(&self.authority_key)?;
        let Certified { certificate, key } = authority.issue(hosts, now, CERTIFICATE_LASTS)?;
        Ok(Trust { certificate, key, ..self.clone() })
    }
}
