//! One pass over one cache: validate, fetch, build and apply, steer the nodes, and report.

use std::time::Duration;

use anyhow::Result;
use kube::ResourceExt;
use kube::runtime::events::EventType;

use super::{Memory, Operator, report, teardown};
use crate::cache::Cache;
use crate::decide::conditions::{Report, symptom};
use crate::decide::recovery::Verdict;
use crate::decide::rollout::{self, Step};
use crate::kubernetes::{Kind, Object, refusal};
use crate::observe::Nodes;
use crate::resource::Reason;

/// Nothing in Kubernetes changes when a leader is lost, so the nodes are asked this often.
const AT_REST: Duration = Duration::from_secs(5);
const ON_THE_MOVE: Duration = Duration::from_millis(500);
/// For this long without a leader the conditions stay as they are, since an election may be under
/// way.
const ELECTION: Duration = Duration::from_secs(4);

pub(super) struct Pass<'a> {
    pub operator: &'a Operator,
    pub resource: &'a Object,
    pub cache: Cache,
    pub memory: &'a mut Memory,
}

/// Returns how soon to look again.
pub(super) async fn reconcile(
    operator: &Operator,
    watched: &Object,
    memory: &mut Memory,
) -> Result<Duration> {
    // The watch may lack the last pass's status. Worse, a cache that is gone by now could send
    // cleaners after the data of the next one of its name.
    let live = operator.kubernetes.get(&Kind::Cache.place_of(watched)).await?;
    let Some(resource) = &live.filter(|live| live.uid() == watched.uid()) else {
        return Ok(AT_REST);
    };
    if !operator.settings.serves(&resource.namespace().unwrap_or_default()) {
        teardown::set_finalizer(&operator.kubernetes, resource, false).await?;
        let fault =
            Reason::OutOfScope.because("Add this namespace to the chart's operator.namespaces.");
        return report::blocked(operator, resource, fault).await.map(|()| AT_REST);
    }
    if resource.metadata.deletion_timestamp.is_some() {
        let done = teardown::advance(operator, resource, memory).await?;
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

/// Whether a write lost to another writer. That is no fault: the next pass starts from the
/// winner's.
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
        let nodes = Nodes { ca: &trust.authorities, token: tokens.own() };
        let census = nodes.census(&fleet).await;
        let overview = census.overview.as_ref();
        let failure = failure.or(self.pace_drains(&fleet, overview).await.err());
        let failure = failure.map(|error| Reason::ApplyFailed.because(format!("{error:#}")));
        let obstacle = obstacle.or(failure);
        let leaderless_for =
            self.memory.leaderless.time(overview.is_none() && !fleet.members.is_empty());
        let verdict = self.keep_quorum(&nodes, &fleet, &census).await?;
        self.prefetch(&nodes, &fleet).await;
        let step = rollout::next_step(&self.cache, &fleet, overview);
        if obstacle.is_none() {
            self.roll(&step, bucket_secret.as_deref()).await?;
        }

        let old = report::status_of(self.resource);
        let is_electing = matches!(verdict, Verdict::AwaitVoters(_) | Verdict::AwaitFounder)
            && leaderless_for < ELECTION
            && !fleet.members.is_empty();
        if is_electing && old.is("Quorum") {
            return Ok(ON_THE_MOVE);
        }
        let (cache, fleet, verdict, step) = (&self.cache, &fleet, &verdict, &step);
        let unwell_for = self.memory.unwell.time(symptom(cache, fleet, verdict).is_some());
        let held_for = self.memory.held.time(matches!(step, Step::Wait(_)));
        let found =
            Report { cache, fleet, overview, verdict, step, obstacle, unwell_for, held_for };
        let status = found.status(&old, self.resource.metadata.generation, &report::now());
        report::publish(self.operator, self.resource, &status).await?;
        Ok(if status.is_on_the_move() { ON_THE_MOVE } else { AT_REST })
    }

    pub(super) async fn announce(&self, type_: EventType, reason: &str, note: &str) {
        self.operator.kubernetes.announce(self.resource, type_, reason, note).await;
    }
}
