//! The admission webhook. It never refuses a pod: at worst, the pod runs without the cache.

pub mod certificate;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use kube::ResourceExt;
use kube::core::admission::{AdmissionRequest, AdmissionResponse, AdmissionReview};
use serde_json::json;

use crate::build::{self, worker::Injection};
use crate::control::Operator;
use crate::decide::admission::{self, Choice};
use crate::kubernetes::{Kind, Object};

/// Twice the API server's limit on an object.
const REVIEW_BYTES: usize = 6 << 20;
/// A pod may follow its namespace or its cache by a moment. Both waits fit in a review's 5 s.
const KNOWN_WITHIN: Duration = Duration::from_millis(500);
const SECRET_WITHIN: Duration = Duration::from_millis(2500);

pub fn routes(operator: Arc<Operator>) -> Router {
    let review = post(review).layer(DefaultBodyLimit::max(REVIEW_BYTES));
    Router::new().route("/mutate", review).with_state(operator)
}

async fn review(State(operator): State<Arc<Operator>>, body: Bytes) -> Response {
    let review = serde_json::from_slice::<AdmissionReview<Object>>(&body).ok();
    let Some(request) = review.and_then(|review| review.try_into().ok()) else {
        return (StatusCode::BAD_REQUEST, "expected an AdmissionReview\n").into_response();
    };
    let mut response = AdmissionResponse::from(&request);
    let outcome = match admit(&operator, request, &mut response).await {
        Ok(()) if response.patch.is_some() => "injected",
        Ok(()) => "ignored",
        Err(error) => {
            let warning = format!("tpucache: this pod runs without the cache: {error:#}");
            tracing::info!("{warning}");
            response.warnings = Some(vec![warning]);
            "refused"
        }
    };
    operator.kubernetes.metrics.admissions.get_or_create(&[("outcome", outcome)]).inc();
    let body = json!(response.into_review()).to_string();
    ([(header::CONTENT_TYPE, "application/json")], body).into_response()
}

async fn admit(
    Operator { world, settings, .. }: &Operator,
    request: AdmissionRequest<Object>,
    response: &mut AdmissionResponse,
) -> Result<()> {
    let (mut pod, name) = request.object.zip(request.namespace).context("there is no pod")?;
    let is_known = || {
        let (namespace, caches) = (world.namespace(&name), world.caches.all());
        namespace
            .is_some_and(|it| !matches!(admission::choose(&pod, &it, &caches), Choice::Refuse(_)))
    };
    world.until(KNOWN_WITHIN, is_known).await;
    let (namespace, caches) = (world.namespace(&name), world.caches.all());
    let namespace = &namespace.with_context(|| format!("namespace {name} is not known yet"))?;
    let (cache, grant) = match admission::choose(&pod, namespace, &caches) {
        Choice::Use(cache, grant) => (cache, grant),
        Choice::Refuse(why) => anyhow::bail!(why),
        Choice::Ignore => return Ok(()),
    };
    // A kubelet takes up to a minute to fill in a Secret that was missing when the pod started.
    let secret = Kind::Secret.at(&name, &cache.worker_secret());
    world.until(SECRET_WITHIN, || world.children.get(&secret).is_some()).await;

    let cluster_ip = &|suffix: &str| {
        let service = world.children.get(&build::place(cache, Kind::Service, suffix))?;
        service.data["spec"]["clusterIP"].as_str()?.parse().ok()
    };
    Injection { cache, grant, namespace, settings, cluster_ip }.apply(&mut pod);
    let patch = serde_json::from_value(json!([
        {"op": "add", "path": "/metadata/annotations", "value": pod.annotations()},
        {"op": "replace", "path": "/spec", "value": pod.data["spec"]},
    ]))?;
    *response = response.clone().with_patch(patch)?;
    Ok(())
}
