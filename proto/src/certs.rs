//! Makes a CA, the certificates that it signs, and tokens.

use std::time::{Duration, SystemTime};

use rcgen::{BasicConstraints, CertificateParams, DnType, Error, ExtendedKeyUsagePurpose};
use rcgen::{IsCa, Issuer, KeyPair, KeyUsagePurpose, PKCS_ECDSA_P256_SHA256};

use crate::tls;

const CLOCK_SKEW: Duration = Duration::from_secs(3600);

/// Both as PEM.
pub struct Certified {
    pub certificate: String,
    pub key: String,
}

pub struct Authority(Issuer<'static, KeyPair>);

impl Authority {
    pub const LASTS: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

    pub fn create(now: SystemTime) -> Result<Certified, Error> {
        let key = new_key()?;
        let certificate = authority_parameters(now)?.self_signed(&key)?.pem();
        Ok(Certified { certificate, key: key.serialize_pem() })
    }

    /// The key is enough, since every CA made here has the same subject.
    pub fn from_key(pem: &str) -> Result<Authority, Error> {
        let parameters = authority_parameters(SystemTime::now())?;
        Ok(Authority(Issuer::new(parameters, KeyPair::from_pem(pem)?)))
    }

    /// A certificate for servers and clients, under the usual names and those in `hosts`.
    pub fn issue(
        &self,
        hosts: &[String],
        now: SystemTime,
        valid_for: Duration,
    ) -> Result<Certified, Error> {
        let usual = [tls::NAME, "localhost", "127.0.0.1", "::1"].map(String::from);
        let mut node = parameters("tpucache node", [&usual[..], hosts].concat(), now, valid_for)?;
        node.extended_key_usages =
            vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
        node.use_authority_key_identifier_extension = true;
        let key = new_key()?;
        let certificate = node.signed_by(&key, &self.0)?.pem();
        Ok(Certified { certificate, key: key.serialize_pem() })
    }
}

pub fn new_token() -> String {
    format!("{:032x}{:032x}", rand::random::<u128>(), rand::random::<u128>())
}

/// rcgen's default is P-384, whose handshakes are slow enough to swamp a cluster that seeks its leader.
fn new_key() -> Result<KeyPair, Error> {
    KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)
}

fn authority_parameters(now: SystemTime) -> Result<CertificateParams, Error> {
    let mut ca = parameters("tpucache CA", Vec::new(), now, Authority::LASTS)?;
    ca.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    ca.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    Ok(ca)
}

fn parameters(
    subject: &str,
    names: Vec<String>,
    now: SystemTime,
    valid_for: Duration,
) -> Result<CertificateParams, Error> {
    let mut parameters = CertificateParams::new(names)?;
    parameters.distinguished_name.push(DnType::CommonName, subject);
    parameters.not_before = (now - CLOCK_SKEW).into();
    parameters.not_after = (now + valid_for).into();
    Ok(parameters)
}
