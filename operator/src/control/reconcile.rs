//! One pass over one cache: validate, fetch, build and apply, steer the nodes, and report.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use kube::ResourceExt;
use kube::runtime::events::EventType;

use super::{Memory, Operator, report, swap, teardown};
use crate::build::{self, data, network, workloads};
use crate::cache::Cache;
use crate::decide::conditions::Report;
use crate::decide::credentials::{Tokens, Trust};
use crate::decide::listed;
use crate::decide::recovery::{Evidence, Ledger, Verdict};
use crate::decide::rollout::{self, Step};
use crate::kubernetes::{Kind, Object, refusal};
use crate::layout::Component;
use crate::observe::{Census, Disk, Fleet, Nodes, secret_data};
use crate::resource::{Access, Finding, Reason};

/// Nothing in Kubernetes changes when a leader is lost, so the nodes are asked this often.
const AT_REST: Duration = Duration::from_secs(5);
const ON_THE_MOVE: Duration = Duration::from_millis(500);
/// A change of leader is not worth a change of the conditions.
const ELECTION: Duration = Duration::from_secs(4);
const WATCH_LAG: Duration = Duration::from_secs(5);

pub(super) struct Pass<'a> {
    pub operator: &'a Operator,
    pub resource: &'a Object,
    pub cache: Cache,
    pub memory: &'a mut Memory,
}

/// Returns how soon to look again.
pub(super) async fn reconcile(
    operator: &Operator,
    resource: &Object,
    memory: &mut Memory,
) -> Result<Duration> {
    if resource.metadata.deletion_timestamp.is_some() {
        let done = teardown::advance(operator, &Kind::Cache.place_of(resource), memory).await?;
        return Ok(if done { AT_REST } else { ON_THE_MOVE });
    }
    let cache = match Cache::validate(resource) {
        Ok(cache) => cache,
        Err(error) => {
            let fault = Reason::InvalidSpec.because(format!("{error:#}"));
            return report::blocked(operator, resource, fault).await.map(|()| AT_REST);
        }
    };
    let outcome = Pass { operator, resource, cache, memory }.run().await;
    if let Err(error) = &outcome
        && !is_race(error)
    {
        let fault = Reason::ApplyFailed.because(format!("{error:#}"));
        report::blocked(operator, resource, fault).await?;
    }
    outcome
}

/// Another writer came first, and the next pass starts from what it wrote.
fn is_race(error: &anyhow::Error) -> bool {
    refusal(error) == Some(409)
}

impl Pass<'_> {
    async fn run(mut self) -> Result<Duration> {
        teardown::set_finalizer(&self.operator.kubernetes, self.resource, true).await?;
        let (trust, tokens) = self.keep_credentials().await?;
        let (bucket_secret, obstacle) = self.prerequisites().await?;
        // A child that cannot be applied must not keep the nodes from being recovered.
        let (fleet, failure) = self.keep_children(&trust, &tokens, bucket_secret.as_deref()).await;
        let failure = failure.map(|error| Reason::ApplyFailed.because(format!("{error:#}")));
        let obstacle = obstacle.or(failure);

        let nodes = Nodes { ca: &trust.authorities, token: tokens.current(Access::Write) };
        let census = nodes.census(&fleet).await;
        let overview = census.overview.as_ref();
        let leaderless_for =
            self.memory.leaderless.time(overview.is_none() && !fleet.members.is_empty());
        let verdict = self.keep_quorum(&nodes, &fleet, &census, leaderless_for).await?;
        let step = rollout::next_step(&self.cache, &fleet, overview);
        if obstacle.is_none() {
            self.roll(&step, bucket_secret.as_deref()).await?;
        }

        let old = report::status_of(self.resource);
        let is_electing = matches!(verdict, Verdict::AwaitVoters(_)) && leaderless_for < ELECTION;
        if is_electing && old.is("Quorum") {
            return Ok(ON_THE_MOVE);
        }
        let [hits, misses] = self.count_lookups(&fleet, &census);
        let short_for = self.memory.short_of_pods.time(fleet.is_short());
        let (cache, fleet, verdict, step) = (&self.cache, &fleet, &verdict, &step);
        let found =
            Report { cache, fleet, overview, verdict, step, obstacle, short_for, hits, misses };
        let status = found.status(&old, self.resource.metadata.generation, &report::now());
        report::publish(self.operator, self.resource, &status).await?;
        Ok(if status.is("Ready") || status.is("Degraded") { AT_REST } else { ON_THE_MOVE })
    }

    async fn keep_credentials(&mut self) -> Result<(Trust, Tokens)> {
        let secret = |suffix| build::place(&self.cache, Kind::Secret, suffix);
        let seen = self.fetch(&secret("authority")).await?;
        let authority = secret_data(seen.as_ref());
        let nodes = secret_data(self.fetch(&secret("nodes")).await?.as_ref());
        let names = ["local", "stable"].map(|service| self.cache.service_name(service));
        let trust = Trust::renew(&authority, &nodes, &names, SystemTime::now())?;
        let tokens = Tokens::renew(&authority, &nodes);

        let manifest = data::authority_secret(&self.cache, &trust, &tokens);
        swap(&self.operator.kubernetes, manifest, seen.as_ref()).await?;
        self.keep(data::nodes_secret(&self.cache, &trust, &tokens)).await?;
        if nodes.get("tls.crt") != Some(&trust.certificate) {
            let note = "The nodes have a new certificate, which they take up without a restart.";
            self.announce(EventType::Normal, "CertificateIssued", note).await;
        }
        Ok((trust, tokens))
    }

    /// A digest of the object store's Secret, and whatever would keep a new pod from starting.
    async fn prerequisites(&self) -> Result<(Option<String>, Option<Finding>)> {
        let (Operator { kubernetes, world, .. }, cache) = (self.operator, &self.cache);
        let (store, namespace) = (cache.spec.object_store.as_ref(), &cache.namespace);
        let mut digest = None;
        if let Some(name) = store.and_then(|store| Some(&store.secret_ref.as_ref()?.name)) {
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

    /// Returns the fleet as it then is, and the first failure.
    async fn keep_children(
        &mut self,
        trust: &Trust,
        tokens: &Tokens,
        bucket_secret: Option<&str>,
    ) -> (Fleet, Option<anyhow::Error>) {
        let (Operator { settings, world, kubernetes }, cache) =
            (self.operator, &self.cache.clone());
        let replicas = rollout::stable_replicas(cache, &world.fleet(cache));
        let mut manifests = vec![
            data::domains(cache, &world.hosts.all()),
            network::network_policy(cache),
            network::peers_service(cache),
            network::local_service(cache),
            network::stable_service(cache),
            workloads::stateful_set(cache, settings, bucket_secret, replicas),
            workloads::daemon_set(cache, settings, bucket_secret),
            workloads::disruption_budget(cache),
        ];
        let namespaces = world.namespaces.select(|_, namespace| !namespace.terminating);
        manifests.extend(namespaces.iter().filter_map(|namespace| {
            let access = cache.grant(namespace)?.access;
            Some(data::worker_secret(cache, trust, tokens, &namespace.name, access))
        }));

        let mut failures = Vec::new();
        let is_withdrawn = |place: &crate::kubernetes::Place| {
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

    /// Each epoch is written down, by a compare-and-swap, before any node hears of it.
    async fn keep_quorum(
        &self,
        nodes: &Nodes<'_>,
        fleet: &Fleet,
        census: &Census,
        leaderless_for: Duration,
    ) -> Result<Verdict> {
        let (cache, kubernetes) = (&self.cache, &self.operator.kubernetes);
        let seen = self.fetch(&build::place(cache, Kind::ConfigMap, "epoch")).await?;
        let text = seen.as_ref().and_then(|seen| seen.data["data"][data::LEDGER_KEY].as_str());
        let ledger: Option<Ledger> = text.and_then(|text| serde_json::from_str(text).ok());
        let evidence = Evidence { cache, fleet, census, ledger: ledger.as_ref(), leaderless_for };
        let verdict = evidence.judge(rand::random());
        if let Verdict::Led(ledger) | Verdict::Begin(ledger) = &verdict {
            swap(kubernetes, data::ledger(cache, ledger), seen.as_ref()).await?;
        }
        let Verdict::Begin(Ledger { epoch, voters, .. }) = &verdict else { return Ok(verdict) };
        let founder = &voters[0];
        let member = fleet.member(&founder.name).context("the founder has no pod")?;
        match nodes.begin(&member.pod, founder.id, *epoch).await {
            Ok(begun) => {
                kubernetes.metrics.epochs.inc();
                let (name, entries) = (&founder.name, begun.entries);
                let note = format!("Epoch {epoch} has begun on {name}, with {entries} entries.");
                match epoch.counter {
                    1 => self.announce(EventType::Normal, "Founded", &note).await,
                    _ => self.announce(EventType::Warning, "Recovered", &note).await,
                }
            }
            Err(error) => tracing::warn!("{error:#}"),
        }
        Ok(verdict)
    }

    async fn roll(&mut self, step: &Step, bucket_secret: Option<&str>) -> Result<()> {
        let Operator { settings, kubernetes, world } = self.operator;
        match step {
            Step::Done | Step::Wait(_) => {}
            Step::Replace(pods) => {
                let names = listed(pods.iter().map(|pod| pod.place.name.as_str()));
                self.announce(EventType::Normal, "Replacing", &format!("Replacing {names}.")).await;
                for pod in pods {
                    kubernetes.delete(&pod.place, Some(pod.uid.clone())).await?;
                    // The next pass must not take it for a pod that stays.
                    world
                        .until(WATCH_LAG, || world.pods.get(&pod.place).as_ref() != Some(pod))
                        .await;
                }
            }
            Step::Shrink(replicas) => {
                let manifest =
                    workloads::stateful_set(&self.cache, settings, bucket_secret, *replicas);
                let place = manifest.place.clone();
                world.until_shown(WATCH_LAG, &place, &self.keep(manifest).await?).await;
            }
        }
        Ok(())
    }

    fn count_lookups(&mut self, fleet: &Fleet, census: &Census) -> [u64; 2] {
        let lookups = &mut self.memory.lookups;
        lookups
            .extend(census.answers.iter().map(|(name, it)| (name.clone(), [it.hits, it.misses])));
        lookups.retain(|name, _| fleet.member(name).is_some());
        [0, 1].map(|column| lookups.values().map(|counts| counts[column]).sum())
    }

    pub(super) async fn announce(&self, type_: EventType, reason: &str, note: &str) {
        self.operator.kubernetes.announce(self.resource, type_, reason, note).await;
    }
}
