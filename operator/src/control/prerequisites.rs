//! Checks for what a spec needs and the operator cannot make.

use anyhow::Result;

use super::Operator;
use super::reconcile::Pass;
use crate::kubernetes::Kind;
use crate::layout::Component;
use crate::observe::Disk;
use crate::resource::{Finding, Reason};

impl Pass<'_> {
    /// A digest of the object store's Secret, and whatever would keep a new pod from starting.
    pub(super) async fn prerequisites(&self) -> Result<(Option<String>, Option<Finding>)> {
        let (Operator { kubernetes, world, .. }, cache) = (self.operator, &self.cache);
        let (store, namespace) = (cache.spec.object_store.as_ref(), &cache.namespace);
        let mut digest = None;
        if let Some(name) = cache.bucket_secret() {
            let Some(secret) = kubernetes.get(&Kind::Secret.at(namespace, name)).await? else {
                let advice = format!(
                    "Create the Secret {name} in {namespace}, or change spec.objectStore.secretRef."
                );
                return Ok((None, Some(Reason::SecretMissing.because(advice))));
            };
            let salted = format!("{} {}", cache.uid, secret.data["data"]);
            digest = Some(blake3::hash(salted.as_bytes()).to_hex()[..16].into());
        }
        if let Some(name) = store.and_then(|store| store.service_account_name.as_ref())
            && kubernetes.get(&Kind::ServiceAccount.at(namespace, name)).await?.is_none()
        {
            let advice = format!(
                "Create the ServiceAccount {name} in {namespace}, or change \
                 spec.objectStore.serviceAccountName."
            );
            return Ok((digest, Some(Reason::ServiceAccountMissing.because(advice))));
        }
        let forbidden = cache.disk(Component::Host) == Disk::HostPath
            && world.namespace(namespace).is_some_and(|it| !it.allows_host_path());
        let advice = format!(
            "The Pod Security Standard of {namespace} forbids hostPath volumes. Set \
             spec.hosts.storage to EmptyDir, or use another namespace."
        );
        Ok((digest, forbidden.then(|| Reason::HostPathForbidden.because(advice))))
    }
}
