//! Carries out the decisions about the nodes: new epochs, the steps of a rollout, drains and
//! prefetches.

use anyhow::{Context, Result};
use kube::runtime::events::EventType;

use super::reconcile::Pass;
use super::{Operator, WATCH_LAG, swap};
use crate::build::{data, workloads};
use crate::decide::listed;
use crate::decide::recovery::{Evidence, Ledger, Verdict};
use crate::decide::rollout::Step;
use crate::observe::{Census, Fleet, Nodes, Overview};

impl Pass<'_> {
    /// Each epoch is written down, by a compare-and-swap, before any node hears of it.
    pub(super) async fn keep_quorum(
        &mut self,
        nodes: &Nodes<'_>,
        fleet: &Fleet,
        census: &Census,
    ) -> Result<Verdict> {
        let (cache, kubernetes) = (&self.cache, &self.operator.kubernetes);
        let seen = self.fetch(&data::ledger_place(cache)).await?;
        let ledger = seen.as_ref().and_then(data::ledger_in);
        let waited = self.memory.awaiting_starters.elapsed();
        let evidence = Evidence { cache, fleet, census, ledger: ledger.as_ref(), waited };
        let verdict = evidence.judge(rand::random());
        self.memory
            .awaiting_starters
            .time(verdict == Verdict::AwaitFounder && !census.answers.is_empty());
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

    pub(super) async fn pace_drains(
        &mut self,
        fleet: &Fleet,
        overview: Option<&Overview>,
    ) -> Result<()> {
        let now = self.memory.clock.time(true);
        let one_may_go = self.memory.drains.one_may_go(&self.cache, fleet, overview, now);
        self.keep(workloads::disruption_budget(&self.cache, one_may_go)).await.map(drop)
    }

    /// Has a host's node fetch a job's programs while the kubelet is still pulling its image.
    pub(super) async fn prefetch(&mut self, nodes: &Nodes<'_>, fleet: &Fleet) {
        let starters = self.operator.world.starters.select(|_, it| it.cache == self.cache.uid);
        let (told, untold): (Vec<_>, Vec<_>) =
            starters.into_iter().partition(|it| self.memory.expected.contains(&it.uid));
        let (cache, namespaces) = (&self.cache, &self.operator.world.namespaces);
        let team_of =
            |name: &str| Some(cache.team_of(namespaces.select(|_, it| it.name == name).first()?));
        let newly = nodes.expect(&untold, fleet, team_of).await;
        self.memory.expected = told.into_iter().map(|it| it.uid).chain(newly).collect();
    }

    pub(super) async fn roll(&mut self, step: &Step, bucket_secret: Option<&str>) -> Result<()> {
        let Operator { settings, kubernetes, world } = self.operator;
        match step {
            Step::Done | Step::Paused | Step::Wait(_) => {}
            Step::Replace(pods) => {
                let names = listed(pods.iter().map(|pod| pod.place.name.as_str()));
                self.announce(EventType::Normal, "Replacing", &format!("Replacing {names}.")).await;
                for pod in pods {
                    kubernetes.delete(&pod.place, Some(pod.uid.clone())).await?;
                    // Wait until the watch shows the deletion, or the next pass would count the pod
                    // as running.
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
}
