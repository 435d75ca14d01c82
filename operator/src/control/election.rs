//! Elects the one replica that reconciles, by a Lease.
//!
//! Clocks are not compared: a Lease has run out once it has been seen unchanged for its term. The
//! libraries for this compare them, and let no Job take the Lease away, as an uninstall must.

use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use tokio::time::{Instant, sleep, timeout_at};

use crate::build::Manifest;
use crate::kubernetes::{Kind, Kubernetes, Object, Place};
use crate::settings::{Settings, replica_name};
use crate::webhook::certificate::Configuration;

pub const LOOK_EVERY: Duration = Duration::from_secs(2);
const TERM: Duration = Duration::from_secs(15);
/// A leader that cannot renew stops well before another may start.
const RENEW_WITHIN: Duration = Duration::from_secs(10);

pub struct Election<'a> {
    kubernetes: &'a Kubernetes,
    settings: &'a Settings,
    place: Place,
    me: String,
}

impl<'a> Election<'a> {
    pub fn new(kubernetes: &'a Kubernetes, settings: &'a Settings) -> Election<'a> {
        let place = Kind::Lease.at(&settings.namespace, &settings.name);
        Election { kubernetes, settings, place, me: replica_name() }
    }

    /// Returns once this replica leads.
    pub async fn win(&self) {
        let mut unchanged = (None, Instant::now());
        loop {
            let is_free = |lease: &Object| {
                if unchanged.0 != lease.resource_version() {
                    unchanged = (lease.resource_version(), Instant::now());
                }
                let term = lease.data["spec"]["leaseDurationSeconds"].as_u64().unwrap_or_default();
                holder(lease).is_empty()
                    || self.holds(lease)
                    || unchanged.1.elapsed().as_secs() >= term
            };
            match self.write(&self.me, TERM, is_free).await {
                Ok(true) => return,
                Ok(false) => {}
                Err(error) => tracing::warn!("{error:#}"),
            }
            sleep(LOOK_EVERY).await;
        }
    }

    /// Returns once this replica no longer leads.
    pub async fn hold(&self) {
        let mut deadline = Instant::now() + RENEW_WITHIN;
        while Instant::now() < deadline {
            sleep(LOOK_EVERY).await;
            let asked = Instant::now();
            match timeout_at(deadline, self.write(&self.me, TERM, |it| self.holds(it))).await {
                Ok(Ok(true)) => deadline = asked + RENEW_WITHIN,
                Ok(Err(error)) => tracing::warn!("{error:#}"),
                Ok(Ok(false)) | Err(_) => return,
            }
        }
    }

    /// Lets another replica lead at once.
    pub async fn resign(&self) -> Result<()> {
        self.write("", TERM, |lease| self.holds(lease)).await.map(drop)
    }

    /// Unseats the leader, which notices within [`LOOK_EVERY`].
    pub async fn seize(&self, term: Duration) -> Result<()> {
        self.write(&self.me, term, |_| true).await.map(drop)
    }

    fn holds(&self, lease: &Object) -> bool {
        holder(lease) == self.me
    }

    async fn write(
        &self,
        to: &str,
        term: Duration,
        may: impl FnOnce(&Object) -> bool,
    ) -> Result<bool> {
        let (kubernetes, place) = (self.kubernetes, &self.place);
        let spec = LeaseSpec {
            holder_identity: Some(to.into()),
            lease_duration_seconds: Some(term.as_secs() as i32),
            renew_time: Some(MicroTime(Timestamp::now())),
            ..LeaseSpec::default()
        };
        let mut lease =
            Manifest::new(place.clone(), Lease { spec: Some(spec), ..Lease::default() });
        match kubernetes.get(place).await? {
            Some(old) if !may(&old) => return Ok(false),
            Some(old) => kubernetes.replace(place, &old.data(lease.object.data)).await?,
            None => {
                Configuration::fetch(kubernetes, self.settings).await?.adopt(&mut lease);
                kubernetes.create(place, &lease.object).await?
            }
        };
        Ok(true)
    }
}

fn holder(lease: &Object) -> &str {
    lease.data["spec"]["holderIdentity"].as_str().unwrap_or_default()
}
