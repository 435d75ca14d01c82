//! The admission webhooks.
//!
//! One gives pods their cache. It never refuses a pod: at worst, the pod runs without the cache. The
//! other guards the operator's own Deployment against a downgrade.

pub mod certificate;
mod trial;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Extension, Router};
use kube::ResourceExt;
use kube::core::admission::{AdmissionRequest, AdmissionResponse, AdmissionReview};
use serde_json::json;
use tokio::time::timeout;

use self::trial::{Allowed, Trials};
use crate::build::{self, data, worker::Injection};
use crate::control::Operator;
use crate::decide::admission::{self, Choice};
use crate::decide::downgrade;
use crate::kubernetes::{Kind, Kubernetes, Object};
use crate::layout::Component;
use crate::observe::{Disk, items};

/// Twice the API server's limit on an object.
const REVIEW_BYTES: usize = 6 << 20;
/// A pod may be reviewed just before the watches show its namespace or its cache. This wait, the
/// next two and a trial fit in a review's 5 s together.
const KNOWN_WITHIN: Duration = Duration::from_millis(500);
const CLAIMS_WITHIN: Duration = Duration::from_millis(700);
const SECRET_WITHIN: Duration = Duration::from_millis(1500);

pub fn routes(operator: Arc<Operator>) -> Router {
    Router::new()
        .route("/mutate", post(review_pod))
        .route("/validate", post(review_operator))
        .layer(DefaultBodyLimit::max(REVIEW_BYTES))
        .layer(Extension(Arc::new(Trials::new())))
        .with_state(operator)
}

type Rejection = (StatusCode, &'static str);

fn parse(body: &[u8]) -> Result<AdmissionRequest<Object>, Rejection> {
    let review = serde_json::from_slice::<AdmissionReview<Object>>(body).ok();
    let request = review.and_then(|review| review.try_into().ok());
    request.ok_or((StatusCode::BAD_REQUEST, "expected an AdmissionReview\n"))
}

fn answer(response: AdmissionResponse) -> Response {
    let body = json!(response.into_review()).to_string();
    ([(header::CONTENT_TYPE, "application/json")], body).into_response()
}

/// This review reads only what the watches hold, since a rollback has by now restored the older
/// RBAC rules.
async fn review_operator(
    State(operator): State<Arc<Operator>>,
    body: Bytes,
) -> Result<Response, Rejection> {
    let (request, world) = (parse(&body)?, &operator.world);
    let ledgers = Vec::from_iter(world.caches.all().iter().filter_map(|cache| {
        let config_map = world.children.get(&data::ledger_place(cache))?;
        Some((Kind::Cache.at(&cache.namespace, &cache.name), data::ledger_in(&config_map)?))
    }));
    let update = request.old_object.as_ref().zip(request.object.as_ref());
    let mut response = AdmissionResponse::from(&request);
    if let Some(reason) = update.and_then(|(old, new)| downgrade::of_update(old, new, &ledgers)) {
        tracing::warn!("refused a downgrade: {reason}");
        response = response.deny(reason);
    }
    Ok(answer(response))
}

async fn review_pod(
    State(operator): State<Arc<Operator>>,
    Extension(trials): Extension<Arc<Trials>>,
    body: Bytes,
) -> Result<Response, Rejection> {
    let request = parse(&body)?;
    let mut response = AdmissionResponse::from(&request);
    let Operator { settings, .. } = &*operator;
    let me = format!("system:serviceaccount:{}:{}", settings.namespace, settings.name);
    if request.user_info.username == Some(me) {
        // It is one of the operator's own trials.
        return Ok(answer(response));
    }
    let outcome = match admit(&operator, &trials, request, &mut response).await {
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
    Ok(answer(response))
}

async fn admit(
    Operator { world, settings, kubernetes }: &Operator,
    trials: &Trials,
    request: AdmissionRequest<Object>,
    response: &mut AdmissionResponse,
) -> Result<()> {
    let (mut pod, name) = request.object.zip(request.namespace).context("there is no pod")?;
    let is_known = || {
        let (namespace, caches) = (world.namespace(&name), world.caches.all());
        namespace.is_some_and(|it| {
            !matches!(admission::choose(&pod, &[], &it, &caches, settings), Choice::Refuse(_))
        })
    };
    world.until(KNOWN_WITHIN, is_known).await;
    let (namespace, caches) = (world.namespace(&name), world.caches.all());
    let namespace = &namespace.with_context(|| format!("namespace {name} is not known yet"))?;
    let claims =
        timeout(CLAIMS_WITHIN, claims_of(&pod, &name, kubernetes)).await.unwrap_or_default();
    let (cache, grant) = match admission::choose(&pod, &claims, namespace, &caches, settings) {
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
    let socket = cache.disk(Component::Host) == Disk::HostPath && namespace.allows_host_path();
    let injection = Injection { cache, grant, socket, settings, cluster_ip };
    let allowed = trials.allowed(kubernetes, &name, &pod, injection).await;
    anyhow::ensure!(
        allowed != Allowed::Nothing,
        "the cluster's rules would refuse it with the cache"
    );
    let warnings =
        Injection { socket: socket && allowed == Allowed::All, ..injection }.apply(&mut pod);
    response.warnings = Some(warnings).filter(|it| !it.is_empty());
    let patch = serde_json::from_value(json!([
        {"op": "add", "path": "/metadata/annotations", "value": pod.annotations()},
        {"op": "add", "path": "/metadata/labels", "value": pod.labels()},
        {"op": "replace", "path": "/spec", "value": pod.data["spec"]},
    ]))?;
    *response = response.clone().with_patch(patch)?;
    Ok(())
}

async fn claims_of(pod: &Object, namespace: &str, kubernetes: &Kubernetes) -> Vec<Object> {
    let kinds = [
        ("ResourceClaim", "resourceClaimName"),
        ("ResourceClaimTemplate", "resourceClaimTemplateName"),
    ];
    let mut found = Vec::new();
    for claim in items(&pod.data["spec"]["resourceClaims"]) {
        for (kind, field) in kinds {
            if let Some(name) = claim[field].as_str() {
                found.extend(kubernetes.claim(kind, namespace, name).await);
            }
        }
    }
    found
}
