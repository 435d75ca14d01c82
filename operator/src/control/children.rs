//! Builds and applies all of a cache's objects.

use std::time::SystemTime;

use anyhow::Result;
use kube::ResourceExt;
use kube::runtime::events::EventType;

use super::reconcile::Pass;
use super::{Operator, WATCH_LAG, swap};
use crate::build::{self, data, network, workloads};
use crate::decide::credentials::Trust;
use crate::decide::rollout;
use crate::decide::teams::Plan;
use crate::decide::tokens::Tokens;
use crate::kubernetes::{Kind, Place};
use crate::observe::{Fleet, Namespace, secret_data};

impl Pass<'_> {
    pub(super) async fn keep_credentials(&mut self) -> Result<(Trust, Tokens)> {
        let secret = |suffix| build::place(&self.cache, Kind::Secret, suffix);
        let seen = self.fetch(&secret("authority")).await?;
        let authority = secret_data(seen.as_ref());
        let nodes = secret_data(self.fetch(&secret("nodes")).await?.as_ref());
        let names = ["local", "stable"].map(|service| self.cache.service_name(service));
        let trust = Trust::renew(&authority, &nodes, &names, SystemTime::now())?;
        let namespaces = self.operator.world.namespaces.select(|_, it| !it.terminating);
        let cache = &self.cache;
        let admit =
            |it: &Namespace| Some((it.name.clone(), (cache.team_of(it), cache.grant(it)?.access)));
        let plan = Plan {
            namespaces: namespaces.iter().filter_map(admit).collect(),
            teams: cache.teams(&namespaces),
            rotation: cache.rotation.clone(),
        };
        let tokens = Tokens::renew(&authority, &nodes, plan, SystemTime::now());

        let manifest = data::authority_secret(&self.cache, &trust, &tokens);
        swap(&self.operator.kubernetes, manifest, seen.as_ref()).await?;
        self.keep(data::nodes_secret(&self.cache, &trust, &tokens)).await?;
        if nodes.get("tls.crt") != Some(&trust.certificate) {
            let note = "The nodes have a new certificate, which they take up without a restart.";
            self.announce(EventType::Normal, "CertificateIssued", note).await;
        }
        Ok((trust, tokens))
    }

    /// Returns the fleet as it then is, and the first failure.
    pub(super) async fn keep_children(
        &mut self,
        trust: &Trust,
        tokens: &Tokens,
        bucket_secret: Option<&str>,
    ) -> (Fleet, Option<anyhow::Error>) {
        let (Operator { settings, world, kubernetes }, cache) =
            (self.operator, &self.cache.clone());
        let mut manifests = vec![
            data::domains(cache, &world.hosts.all()),
            network::network_policy(cache),
            network::peers_service(cache),
            network::local_service(cache),
            network::stable_service(cache),
        ];
        // The pods' template depends on the object store's Secret, so while that Secret is missing
        // the workloads are left as they are.
        if bucket_secret.is_some() == cache.bucket_secret().is_some() {
            let replicas = rollout::stable_replicas(cache, &world.fleet(cache));
            manifests.push(workloads::stateful_set(cache, settings, bucket_secret, replicas));
            manifests.push(workloads::daemon_set(cache, settings, bucket_secret));
        }
        let secret = |(namespace, token)| data::worker_secret(cache, trust, namespace, token);
        manifests.extend(tokens.of_namespaces().map(secret));

        let mut failures = Vec::new();
        let is_withdrawn = |place: &Place| {
            place.name == cache.worker_secret() && manifests.iter().all(|it| it.place != *place)
        };
        self.memory.applied.retain(|place, _| !is_withdrawn(place));
        for secret in world.children_of(cache, Kind::Secret) {
            let place = Kind::Secret.place_of(&secret);
            if is_withdrawn(&place) {
                failures.extend(kubernetes.delete(&place, secret.uid()).await.err());
            }
        }
        for manifest in manifests {
            let place = manifest.place.clone();
            match self.keep(manifest).await {
                Ok(applied) => world.until_shown(WATCH_LAG, &place, &applied).await,
                Err(error) => failures.push(error),
            }
        }
        (world.fleet(cache), failures.into_iter().next())
    }
}
