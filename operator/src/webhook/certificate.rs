//! The webhook's certificate: made and renewed in a Secret, and made known to the API server.
//!
//! Every replica does this, by compare-and-swap, so the webhook does not wait for an election.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use k8s_openapi::ByteString;
use kube::ResourceExt;
use rustls::ServerConfig;
use rustls::sign::SingleCertAndKey;
use serde_json::json;
use tokio::sync::watch;
use tpucache_proto::tls;

use crate::build::{self, Manifest};
use crate::control::{Operator, swap};
use crate::decide::credentials::Trust;
use crate::kubernetes::{Kind, Kubernetes, Object};
use crate::observe::{items, secret_data};
use crate::settings::Settings;

const CHECK_EVERY: Duration = Duration::from_secs(5);
const RETRY_AFTER: Duration = Duration::from_secs(1);
const KIND: Kind = Kind::MutatingWebhookConfiguration;

/// The webhook's configuration, which comes with the installation.
pub struct Configuration(Object);

impl Configuration {
    pub async fn fetch(kubernetes: &Kubernetes, settings: &Settings) -> Result<Configuration> {
        let place = KIND.at("", &settings.name);
        let found = kubernetes.get(&place).await?;
        found.map(Configuration).with_context(|| format!("{place} does not exist"))
    }

    /// Has an object deleted when the installation is.
    pub fn adopt(&self, manifest: &mut Manifest) {
        let owner = build::owner(KIND, &self.0.name_any(), &self.0.uid().unwrap_or_default());
        manifest.object.owner_references_mut().push(owner);
    }

    async fn trust(&self, kubernetes: &Kubernetes, authorities: &str) -> Result<()> {
        let mut webhooks = items(&self.0.data["webhooks"]).to_vec();
        for webhook in &mut webhooks {
            webhook["clientConfig"]["caBundle"] = json!(ByteString(authorities.into()));
        }
        if webhooks != items(&self.0.data["webhooks"]) {
            kubernetes.amend(KIND, &self.0, json!({"webhooks": webhooks})).await?;
        }
        Ok(())
    }
}

pub async fn keep(operator: &Operator, current: watch::Sender<Option<Arc<ServerConfig>>>) {
    loop {
        match renew(operator).await {
            Ok(config) => {
                current.send_replace(Some(Arc::new(config)));
                tokio::time::sleep(CHECK_EVERY).await;
            }
            Err(error) => {
                tracing::warn!("the webhook's certificate: {error:#}");
                tokio::time::sleep(RETRY_AFTER).await;
            }
        }
    }
}

async fn renew(Operator { kubernetes, settings, .. }: &Operator) -> Result<ServerConfig> {
    let Settings { name, namespace, .. } = settings;
    let configuration = Configuration::fetch(kubernetes, settings).await?;
    let place = Kind::Secret.at(namespace, &format!("{name}-webhook"));
    let seen = kubernetes.get(&place).await?;
    let data = secret_data(seen.as_ref());
    let trust =
        Trust::renew(&data, &data, &[format!("{name}.{namespace}.svc")], SystemTime::now())?;

    let mut secret = build::data::webhook_secret(place, &trust);
    configuration.adopt(&mut secret);
    swap(kubernetes, secret, seen.as_ref()).await?;
    configuration.trust(kubernetes, &trust.authorities).await?;
    Ok(ServerConfig::builder_with_provider(tls::provider())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_cert_resolver(Arc::new(SingleCertAndKey::from(trust.certified_key()?))))
}
