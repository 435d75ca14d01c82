//! Asks the API server what may be added to a pod without getting it refused.
//!
//! Autopilot, policy engines and quotas each have rules of their own, and a dry run meets them all.

use std::num::NonZeroUsize;
use std::time::Duration;

use kube::ResourceExt;
use lru::LruCache;
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

use crate::build::worker::Injection;
use crate::kubernetes::{Kubernetes, Object};

const ANSWER_WITHIN: Duration = Duration::from_secs(2);
/// A job's pods are alike, and come within seconds of each other.
const REMEMBER_FOR: Duration = Duration::from_secs(10);
const MOST_REMEMBERED: NonZeroUsize = NonZeroUsize::new(256).unwrap();

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Allowed {
    All,
    NoSocket,
    Nothing,
}

/// The latest findings, by the UID of the pods' controller.
pub(super) struct Trials(Mutex<LruCache<String, (Allowed, Instant)>>);

impl Trials {
    pub fn new() -> Trials {
        Trials(Mutex::new(LruCache::new(MOST_REMEMBERED)))
    }

    pub async fn allowed(
        &self,
        kubernetes: &Kubernetes,
        namespace: &str,
        pod: &Object,
        injection: Injection<'_>,
    ) -> Allowed {
        let owner = pod.owner_references().first().map(|owner| owner.uid.clone());
        let known = owner.as_ref().and_then(|owner| self.0.lock().get(owner).copied());
        if let Some((allowed, _)) = known.filter(|(_, at)| at.elapsed() < REMEMBER_FOR) {
            return allowed;
        }
        let admits = async |socket: Option<bool>| {
            let mut pod = pod.clone();
            if let Some(socket) = socket {
                Injection { socket, ..injection }.apply(&mut pod);
            }
            kubernetes.would_admit(namespace, &pod).await
        };
        let trial = async {
            if admits(Some(injection.socket)).await? {
                Some(Allowed::All)
            } else if injection.socket && admits(Some(false)).await? {
                Some(Allowed::NoSocket)
            } else {
                // If the pod is refused as it is, the trial says nothing of what was added.
                admits(None).await?.then_some(Allowed::Nothing)
            }
        };
        // Without a finding, the socket is left out, since a host path is what is most often refused.
        let Ok(Some(allowed)) = timeout(ANSWER_WITHIN, trial).await else {
            return Allowed::NoSocket;
        };
        if let Some(owner) = owner {
            self.0.lock().put(owner, (allowed, Instant::now()));
        }
        allowed
    }
}
