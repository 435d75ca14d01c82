//! How the leader answers each kind of ask.

use std::sync::Arc;

use super::choice::View;
use super::leases::Withdrawal;
use super::placement::Urgency;
use super::sources::{Need, Sources};
use super::state::{Leader, Standing};
use super::step::Step;
use super::upgrade;
use crate::catalog::Command;
use crate::meeting::Stage;
use crate::uplink::{Answer, Ask, Claim, Pace};
use crate::{AskId, Entry, Locator, NodeId, Scope, Uid};

impl Leader {
    pub(super) fn ask(&mut self, ask_id: AskId, ask: Ask, step: &mut Step) {
        self.deferred.remove(&ask_id);
        if (self.in_grace() && self.needs_every_replay(ask_id.node, &ask, step))
            || self.waits_for_bucket(ask_id, &ask, step)
        {
            self.deferred.insert(ask_id, ask);
            return;
        }
        let (catalog, node) = (step.catalog, ask_id.node);
        match ask {
            Ask::Change(command) => self.change(ask_id, command, step),
            Ask::Sync => step.answer(ask_id, Answer::Done),
            Ask::Resolve(locator) => step.answer(ask_id, self.resolve(&locator, node, step)),
            Ask::Taken(key) => step.answer(ask_id, self.resolve(&Locator::Key(key), node, step)),
            Ask::Claim(claim) => self.claim(ask_id, claim, step),
            Ask::Source { digest, avoid, reading } => {
                let Some(blob_id) = catalog.blobs().id_of(digest) else {
                    self.withdraw(ask_id, Withdrawal::Released, step);
                    return step.answer(ask_id, Answer::Missing);
                };
                self.standing.insert(ask_id, Standing::Source(blob_id));
                match reading {
                    // Resuming would close a cycle: the last leader died while it rearranged a
                    // chain.
                    Some(source) if self.sources.feeds(blob_id, ask_id.node, source) => {
                        self.ask(ask_id, Ask::Source { digest, avoid, reading: None }, step);
                    }
                    Some(source) => self.sources.resume(blob_id, ask_id, source, step),
                    None => {
                        let blob = catalog.blobs().blob(blob_id);
                        let in_bucket = blob.is_some_and(|blob| self.can_restore(node, blob, step));
                        let (sources, view) = self.planner();
                        sources.assign(Need { blob_id, ask_id, avoid, in_bucket }, view, step);
                    }
                }
            }
            Ask::Durable(uid) => self.await_copies(ask_id, uid, step),
            Ask::Evict { blobs, insist } => self.evict(ask_id, blobs, insist, step),
            Ask::Arrive(arrival) => {
                self.standing.insert(ask_id, Standing::Arrival);
                self.meetings.arrive(ask_id, arrival, &self.roster, step);
            }
            Ask::Within(scope, ask) => step.answer(ask_id, self.describe(scope, *ask, step)),
            Ask::Attendance(_) | Ask::Overview | Ask::Compiles | Ask::Misses(_) => {
                step.answer(ask_id, self.describe(Scope::DEFAULT, ask, step));
            }
            Ask::Hits(only) => step.answer(ask_id, Answer::Hits(self.hits.ahead(only))),
            Ask::Runs => self.recorder.await_runs(ask_id, step),
            Ask::CommitUpgrade => upgrade::commit(ask_id, &self.roster, step),
            Ask::Leave => self.leave(ask_id, step),
        }
    }

    fn describe(&self, scope: Scope, ask: Ask, step: &Step) -> Answer {
        match (ask, scope) {
            (Ask::Attendance(name), Scope::Team(team)) => {
                let attendance = self.meetings.attendance(&team.own(name), &self.roster);
                attendance.map_or(Answer::Missing, Answer::Attendance)
            }
            (Ask::Overview, _) => Answer::Overview(self.overview(scope, step)),
            (Ask::Compiles, _) => Answer::Compiles(self.leases.longest_held(scope)),
            (Ask::Misses(about), _) => {
                Answer::Misses(self.recent_misses.reports(scope, &about, step.now))
            }
            _ => Answer::Missing,
        }
    }

    fn await_copies(&mut self, ask_id: AskId, uid: Uid, step: &mut Step) {
        let table = step.catalog.blobs();
        let Some(entry) = step.catalog.entries().get(uid) else {
            return step.answer(ask_id, Answer::Durable(false));
        };
        for (blob_id, blob) in table.ids_of(entry).zip(entry.blobs()) {
            if entry.is_imported() {
                self.review(blob_id, Urgency::Fresh, step);
            } else {
                self.roles.promise(blob_id, blob, step.now);
                self.review(blob_id, Urgency::Awaited, step);
            }
        }
        self.standing.insert(ask_id, Standing::Durable);
        self.copies.wait(ask_id, table.ids_of(entry).collect());
    }

    pub(super) fn progressed(&mut self, ask_id: AskId, pace: Pace, step: &mut Step) {
        if let Some(&Standing::Source(blob_id)) = self.standing.get(&ask_id) {
            let (sources, view) = self.planner();
            sources.progressed(blob_id, ask_id, pace, view, step);
        }
    }

    fn planner(&mut self) -> (&mut Sources, View<'_>) {
        let all_known = !self.in_grace();
        (&mut self.sources, View { roster: &self.roster, holdings: &self.holdings, all_known })
    }

    pub(super) fn withdraw(&mut self, ask_id: AskId, withdrawal: Withdrawal, step: &mut Step) {
        self.deferred.remove(&ask_id);
        match self.standing.remove(&ask_id) {
            Some(Standing::Claim(name)) => self.leases.withdraw(&name, ask_id, withdrawal, step),
            Some(Standing::Source(blob_id)) => self.sources.finish(blob_id, ask_id.node),
            Some(Standing::Durable) => self.copies.stop_waiting(ask_id),
            Some(Standing::Eviction) => self.call_off_eviction(ask_id),
            Some(Standing::Arrival) => self.meetings.withdraw(ask_id, withdrawal, step),
            Some(Standing::Leave) | None => {}
        }
    }

    pub(super) fn retry_deferred(&mut self, step: &mut Step) {
        for (ask_id, ask) in std::mem::take(&mut self.deferred) {
            self.ask(ask_id, ask, step);
        }
    }

    pub(super) fn retry(&mut self, ask_ids: impl IntoIterator<Item = AskId>, step: &mut Step) {
        for ask_id in ask_ids {
            if let Some(ask) = self.deferred.remove(&ask_id) {
                self.ask(ask_id, ask, step);
            }
        }
    }

    /// Whether a node that has not replayed yet could change the answer.
    fn needs_every_replay(&self, node: NodeId, ask: &Ask, step: &Step) -> bool {
        let entries = step.catalog.entries();
        let in_doubt = |key| entries.rivals(key).any(|rival| !self.is_whole(rival, node, step));
        match ask {
            Ask::Change(Command::Put { entry, .. }) => in_doubt(&entry.key),
            Ask::Taken(key) => in_doubt(key),
            Ask::Resolve(locator) => {
                entries.find(locator).is_some_and(|entry| !self.is_whole(entry, node, step))
            }
            Ask::Claim(Claim { key, granted: false, .. }) => {
                self.resolve(&Locator::Key(key.clone()), node, step) == Answer::Missing
            }
            Ask::Source { digest, avoid, reading: None } => {
                let blob_id = step.catalog.blobs().id_of(*digest);
                let holders = blob_id.map(|blob_id| self.holdings.holders(blob_id));
                holders.is_some_and(|holders| holders.iter().all(|holder| avoid.contains(holder)))
            }
            Ask::Evict { .. } => true,
            Ask::Durable(_) => self.roster.staying().nth(1).is_none(),
            Ask::Arrive(arrival) => arrival.stage == Stage::GivingUp,
            _ => false,
        }
    }

    fn waits_for_bucket(&mut self, ask_id: AskId, ask: &Ask, step: &mut Step) -> bool {
        let (Ask::Resolve(Locator::Key(key)) | Ask::Claim(Claim { key, granted: false, .. })) = ask
        else {
            return false;
        };
        step.catalog.entries().rivals(key).next().is_none()
            && self.bucket_lookups.look_for(key, ask_id, step)
    }

    fn resolve(&self, locator: &Locator, reader: NodeId, step: &Step) -> Answer {
        let whole = |entry: &&Arc<Entry>| self.is_whole(entry, reader, step);
        let entries = step.catalog.entries();
        let found = match locator {
            Locator::Key(key) => entries.rivals(key).find(whole),
            Locator::Uid(uid) => entries.get(*uid).filter(whole),
        };
        found.map_or(Answer::Missing, |entry| Answer::Found(entry.uid))
    }

    fn change(&self, ask_id: AskId, mut command: Command, step: &mut Step) {
        if let Some(outcome) = step.catalog.answer(ask_id.id) {
            return step.answer(ask_id, Answer::Changed(outcome));
        }
        if let Command::Put { entry, replaces } = &mut command {
            let rivals = step.catalog.entries().rivals(&entry.key);
            let lost = rivals.filter(|rival| !self.is_whole(rival, ask_id.node, step));
            replaces.extend(lost.map(|rival| rival.uid));
        }
        step.propose(Some(ask_id), command);
    }

    fn claim(&mut self, ask_id: AskId, claim: Claim, step: &mut Step) {
        let locator = Locator::Key(claim.key.clone());
        if let found @ Answer::Found(_) = self.resolve(&locator, ask_id.node, step) {
            return step.answer(ask_id, found);
        }
        let name = claim.key.shared_name().into_owned();
        self.standing.insert(ask_id, Standing::Claim(name.clone()));
        let worker = format!("{} on {}", claim.worker, self.roster.name(ask_id.node));
        self.leases.claim(name, ask_id, Claim { worker, ..claim }, step);
    }
}
