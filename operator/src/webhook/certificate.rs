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

/// A webhook's configuration, which comes with the installation.
pub struct Configuration {
    kind: Kind,
    object: Object,
}

impl Configuration {
    /// The configuration of the pods' webhook, which every version's installation has.
    pub async fn fetch(kubernetes: &Kubernetes, settings: &Settings) -> Result<Configuration> {
        Configuration::of_kind(Kind::MutatingWebhookConfiguration, kubernetes, &settings.name).await
    }

    async fn of_kind(kind: Kind, kubernetes: &Kubernetes, name: &str) -> Result<Configuration> {
        let place = kind.at("", name);
        let found = kubernetes.get(&place).await?;
        Ok(Configuration {
            kind,
            object: found.with_context(|| format!("{place} does not exist"))?,
        })
    }

    /// Makes this configuration an object's owner, so that the object is deleted with the
    /// installation.
    pub fn adopt(&self, manifest: &mut Manifest) {
        let Configuration { kind, object } = self;
        let owner = build::owner(*kind, &object.name_any(), &object.uid().unwrap_or_default());
        manifest.object.owner_references_mut().push(owner);
    }

    async fn trust(&self, kubernetes: &Kubernetes, authorities: &str) -> Result<()> {
        let mut webhooks = items(&self.object.data["webhooks"]).to_vec();
        for webhook in &mut webhooks {
            webhook["clientConfig"]["caBundle"] = json!(ByteString(authorities.into()));
        }
        if webhooks != items(&self.object.data["webhooks"]) {
            kubernetes.amend(self.kind, &self.object, json!({"webhooks": webhooks})).await?;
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
    // A refused rollback leaves RBAC rules that deny access to the validating configuration. The
    // pods' webhook must go on working, so a failure here is only logged.
    let guard = async {
        let guard = Configuration::of_kind(Kind::ValidatingWebhookConfiguration, kubernetes, name);
        guard.await?.trust(kubernetes, &trust.authorities).await
    };
    if let Err(error) = guard.await {
        tracing::warn!("the certificate of the guard against downgrades: {error:#}");
    }
    Ok(ServerConfig::builder_with_provider(tls::provider())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_cert_resolver(Arc::new(SingleCertAndKey::from(trust.certified_key()?))))
}
