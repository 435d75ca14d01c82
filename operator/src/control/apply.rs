//! Keeps a cache's objects as their manifests say, and writes only when they are not. Fields that
//! others have added stay.

use anyhow::{Result, bail};
use kube::ResourceExt;
use kube::runtime::events::EventType;

use super::reconcile::Pass;
use crate::build::Manifest;
use crate::decide::drift::{self, Ownership};
use crate::kubernetes::{Kubernetes, Object, Place};

impl Pass<'_> {
    /// Reads one of the cache's objects from the API server. The watch may lag, and it misses an
    /// object that has lost its label.
    pub(super) async fn fetch(&self, place: &Place) -> Result<Option<Object>> {
        let kubernetes = &self.operator.kubernetes;
        let Some(live) = kubernetes.get(place).await? else { return Ok(None) };
        match drift::ownership(&live, &self.cache.uid) {
            Ownership::Ours => Ok(Some(live)),
            Ownership::Predecessor => kubernetes.delete(place, live.uid()).await.map(|()| None),
            Ownership::Stranger => {
                bail!("{place} exists and is not this cache's: delete it, or rename the cache")
            }
        }
    }

    pub(super) async fn keep(&mut self, Manifest { place, object }: Manifest) -> Result<Object> {
        let (kubernetes, wanted) = (&self.operator.kubernetes, drift::digest(&object));
        let last = self.memory.applied.get(&place).copied();
        let is_settled = |live: &Object| last == Some([wanted, drift::digest(live)]);
        if let Some(live) = self.operator.world.children.get(&place).filter(is_settled) {
            return Ok(live);
        }
        let live = match self.fetch(&place).await? {
            Some(live) if is_settled(&live) => return Ok(live),
            live => live,
        };
        let applied = kubernetes.apply(&place, &object).await?;
        let result = drift::digest(&applied);
        self.memory.applied.insert(place.clone(), [wanted, result]);
        let is_same_manifest = last.is_some_and(|[manifest, _]| manifest == wanted);
        if is_same_manifest && live.as_ref().map(drift::digest) != Some(result) {
            let note =
                format!("{place} was {}.", if live.is_some() { "edited" } else { "deleted" });
            self.announce(EventType::Warning, "Repaired", &note).await;
        }
        Ok(applied)
    }
}

/// Writes a Secret or a ConfigMap that holds state, unless it has changed since it was `seen`.
pub async fn swap(
    kubernetes: &Kubernetes,
    manifest: Manifest,
    seen: Option<&Object>,
) -> Result<()> {
    let Manifest { place, mut object } = manifest;
    let Some(seen) = seen else { return kubernetes.create(&place, &object).await.map(drop) };
    let mut data = object.data["data"].as_object().into_iter().flatten();
    let is_settled = data.all(|(key, value)| seen.data["data"][key] == *value)
        && object.labels().iter().all(|(key, value)| seen.labels().get(key) == Some(value))
        && object.owner_references().iter().all(|owner| seen.owner_references().contains(owner));
    if !is_settled {
        object.metadata.resource_version = seen.resource_version();
        kubernetes.apply(&place, &object).await?;
    }
    Ok(())
}
