//! The jobs of the chart's hooks: checking an upgrade's image, making the release's cache, and
//! clearing the way for the operator's removal.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use kube::ResourceExt;
use tokio::time::{Instant, sleep};
use tpucache_core::PROTOCOL;

use crate::build::data;
use crate::cache::Cache;
use crate::control::election::{self, Election};
use crate::control::teardown::{self, GIVE_UP_AFTER};
use crate::control::{Memory, Operator};
use crate::decide::downgrade;
use crate::kubernetes::{Kind, Kubernetes, Object, Place, refusal};
use crate::observe::World;
use crate::settings::Settings;

const RETRY_FOR: Duration = Duration::from_secs(60);
const LOOK_EVERY: Duration = Duration::from_millis(500);

/// Fails if a cache would refuse the nodes of this image.
pub async fn check_image() -> Result<()> {
    let kubernetes = Kubernetes::connect().await?;
    let mut ledgers = Vec::new();
    for resource in list_caches(&kubernetes).await?.unwrap_or_default() {
        let Ok(cache) = Cache::validate(&resource) else { continue };
        let config_map = match kubernetes.get(&data::ledger_place(&cache)).await {
            // The cache is in a namespace that the operator does not serve.
            Err(error) if refusal(&error) == Some(403) => continue,
            found => found?,
        };
        let ledger = config_map.as_ref().and_then(data::ledger_in);
        ledgers.extend(ledger.map(|ledger| (Kind::Cache.place_of(&resource), ledger)));
    }
    if let Some(reason) = downgrade::of_version(PROTOCOL, &ledgers) {
        bail!(reason);
    }
    Ok(())
}

/// Applies the release's cache. Helm cannot, because the cache's CRD is in the same release.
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
    let Some(caches) = list_caches(&kubernetes).await? else { return Ok(()) };
    let operator =
        Operator { world: World::watch(&kubernetes, &settings).await, kubernetes, settings };
    let Operator { kubernetes, settings, .. } = &operator;
    // A leading replica would put the finalizers back, so this Job takes the Lease. It need not
    // resign, since the Lease is deleted with the installation.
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

/// Returns `None` if the CRD was deleted, and every cache with it.
async fn list_caches(kubernetes: &Kubernetes) -> Result<Option<Vec<Object>>> {
    match kubernetes.api(Kind::Cache, "").list(&Default::default()).await {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
        listed => Ok(Some(listed.context("cannot list the caches")?.items)),
    }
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

/// Retries after a transient refusal: a kind that is not served yet, a race, or a busy server.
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
