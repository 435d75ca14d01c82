//! Deletes what owner references cannot: a cache's files on hosts, and its Secrets in other
//! namespaces.

use std::time::Duration;

use anyhow::Result;
use kube::ResourceExt;
use kube::runtime::events::EventType;
use serde_json::json;

use super::{Memory, Operator, report};
use crate::build::{self, Manifest};
use crate::cache::Cache;
use crate::decide::{cleanup, listed};
use crate::kubernetes::{Kind, Kubernetes, Object, refusal};
use crate::layout::FINALIZER;

/// How long a deletion waits for hosts to be cleaned. Kubernetes notices a host that is down
/// sooner.
pub const GIVE_UP_AFTER: Duration = Duration::from_secs(90);

pub async fn set_finalizer(kubernetes: &Kubernetes, resource: &Object, wanted: bool) -> Result<()> {
    if has_finalizer(resource) != wanted {
        let mut finalizers = resource.finalizers().to_vec();
        finalizers.retain(|finalizer| finalizer != FINALIZER);
        finalizers.extend(wanted.then(|| FINALIZER.into()));
        let patch = json!({"metadata": {"finalizers": finalizers}});
        kubernetes.amend(Kind::Cache, resource, patch).await?;
    }
    Ok(())
}

/// Takes the deletion of a cache a step further, and says whether it is complete.
pub async fn advance(operator: &Operator, resource: &Object, memory: &mut Memory) -> Result<bool> {
    let overdue = memory.deleting.time(true) > GIVE_UP_AFTER;
    if has_finalizer(resource)
        && let Ok(cache) = Cache::validate(resource)
        && !remove(operator, resource, &cache, overdue).await?
    {
        return Ok(false);
    }
    set_finalizer(&operator.kubernetes, resource, false).await.map(|()| true)
}

fn has_finalizer(resource: &Object) -> bool {
    resource.finalizers().iter().any(|finalizer| finalizer == FINALIZER)
}

async fn remove(
    operator: &Operator,
    resource: &Object,
    cache: &Cache,
    overdue: bool,
) -> Result<bool> {
    let Operator { kubernetes, world, settings } = operator;
    let fleet = world.fleet(cache);
    for kind in [Kind::DaemonSet, Kind::StatefulSet] {
        for workload in world.children_of(cache, kind) {
            kubernetes.delete(&kind.place_of(&workload), workload.uid()).await?;
        }
    }

    let known = report::status_of(resource).other_machines.unwrap_or_default();
    let mut plan = cleanup::plan(cache, &fleet, &known);
    // A namespace that is being deleted takes no new pods.
    let is_open = world.namespace(&cache.namespace).is_some_and(|it| !it.terminating);
    let namespace = if is_open { &cache.namespace } else { &settings.namespace };
    for host in &plan.start {
        let Manifest { place, object } = build::cleaner(cache, settings, namespace, host);
        match kubernetes.create(&place, &object).await {
            Err(error) if refusal(&error) != Some(409) => {
                tracing::warn!("{error:#}");
                if refusal(&error) == Some(403) && is_open {
                    plan.waiting.remove(host);
                    plan.skipped.push(host.clone());
                }
            }
            _ => {}
        }
    }
    if !plan.waiting.is_empty() && !overdue {
        return Ok(false);
    }

    let left = listed(plan.skipped.iter().chain(&plan.waiting).map(String::as_str));
    if !left.is_empty() {
        let note = format!("{} may be left on {left}.", cache.folder_on_host());
        kubernetes.announce(resource, EventType::Warning, "HostsNotCleaned", &note).await;
    }
    // The pods on a host that is down would be Terminating for ever.
    for pod in world.pods.select(|_, pod| pod.cache == cache.uid) {
        kubernetes.delete_at_once(&pod.place, Some(pod.uid)).await?;
    }
    for secret in world.children_of(cache, Kind::Secret) {
        kubernetes.delete(&Kind::Secret.place_of(&secret), secret.uid()).await?;
    }
    Ok(true)
}
