//! Writes a cache's status, if it has changed.

use anyhow::Result;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::runtime::events::EventType;
use serde::Deserialize;
use serde_json::json;

use super::Operator;
use crate::decide::conditions;
use crate::kubernetes::Object;
use crate::resource::{Finding, Status};

pub(super) fn now() -> Time {
    Time(Timestamp::now())
}

pub(super) fn status_of(resource: &Object) -> Status {
    Status::deserialize(&resource.data["status"]).unwrap_or_default()
}

pub(super) async fn blocked(operator: &Operator, resource: &Object, fault: Finding) -> Result<()> {
    let generation = resource.metadata.generation;
    let status = conditions::blocked(&status_of(resource), fault, generation, &now());
    publish(operator, resource, &status).await
}

pub(super) async fn publish(operator: &Operator, resource: &Object, status: &Status) -> Result<()> {
    let (kubernetes, old) = (&operator.kubernetes, status_of(resource));
    if *status == old {
        return Ok(());
    }
    kubernetes.set_status(resource, json!(status)).await?;
    if let Some(fault) = status.condition("Degraded").filter(|_| status.is("Degraded"))
        && old.condition("Degraded").is_none_or(|old| old.reason != fault.reason)
    {
        kubernetes.announce(resource, EventType::Warning, &fault.reason, &fault.message).await;
    }
    Ok(())
}
