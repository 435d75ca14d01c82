//! The two jobs of the chart's hooks: making its cache, and clearing the way for its removal.

use std::time::Duration;

use anyhow::{Context, Result};
use kube::ResourceExt;
use tokio::time::{Instant, sleep};

use crate::control::election::{self, Election};
use crate::control::teardown::{self, GIVE_UP_AFTER};
use crate::control::{Memory, Operator};
use crate::kubernetes::{Kind, Kubernetes, Object, Place, refusal};
use crate::observe::World;
use crate::settings::Settings;

const RETRY_FOR: Duration = Duration::from_secs(60);
const LOOK_EVERY: Duration = Duration::from_millis(500);

/// Helm cannot make an object whose kind is defined in the same release.
pub async fn apply_cache(manifest: &str) -> Result<()> {
    let cache: Object = serde_json::from_str(manifest).context("the manifest is not JSON")?;
    cache.namespace().context("the manifest has no metadata.namespace")?;
    let (kubernetes, place) = (Kubernetes::connect().await?, Kind::Cache.place_of(&cache));
    persist(async || kubernetes.apply(&place, &cache).await).await?;
    tracing::info!("applied {place}");
    Ok(())
}

pub async fn uninstall(settings: Settings, own_cache: Option<String>) -> Result<()> {
    let kubernetes = Kubernetes::connect().await?;
    let caches = match kubernetes.api(Kind::Cache, "").list(&Default::default()).await {
        // The CRD was deleted first, and every cache with it.
        Err(kube::Error::Api(status)) if status.code == 404 => return Ok(()),
        listed => listed.context("cannot list the caches")?,
    };
    let operator = Operator { world: World::watch(&kubernetes).await, kubernetes, settings };
    let Operator { kubernetes, settings, .. } = &operator;
    // A leader would put the finalizers back. The Lease goes with the installation.
    let election = Election::new(kubernetes, settings);
    persist(async || election.seize(2 * GIVE_UP_AFTER).await).await?;
    sleep(election::LOOK_EVERY + LOOK_EVERY).await;

    if let Some(name) = own_cache {
        kubernetes.delete(&Kind::Cache.at(&settings.namespace, &name), None).await?;
    }
    for cache in caches {
        let (place, mut memory) = (Kind::Cache.place_of(&cache), Memory::default());
        while !persist(async || release(&operator, &place, &mut memory).await).await? {
            sleep(LOOK_EVERY).await;
        }
    }
    Ok(())
}

/// Says whether the cache no longer waits for the operator.
async fn release(operator: &Operator, place: &Place, memory: &mut Memory) -> Result<bool> {
    match operator.kubernetes.get(place).await? {
        Some(cache) if cache.metadata.deletion_timestamp.is_some() => {
            teardown::advance(operator, &cache, memory).await
        }
        Some(cache) => {
            teardown::set_finalizer(&operator.kubernetes, &cache, false).await.map(|()| true)
        }
        None => Ok(true),
    }
}

/// Tries again after whatever may pass: a kind that is not served yet, a race, a busy server.
async fn persist<T>(mut attempt: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    let deadline = Instant::now() + RETRY_FOR;
    loop {
        match attempt().await {
            Err(error) if may_pass(&error) && Instant::now() < deadline => {
                tracing::info!("trying again: {error:#}");
                sleep(LOOK_EVERY).await;
            }
            outcome => return outcome,
        }
    }
}

fn may_pass(error: &anyhow::Error) -> bool {
    matches!(refusal(error), Some(403 | 404 | 409 | 429 | 503))
}
