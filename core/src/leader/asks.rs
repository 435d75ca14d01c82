//! How the leader answers each kind of ask.

use super::choice::Scene;
use super::copies::Urgency;
use super::leases::Ending;
use super::sources::{Need, Sources};
use super::{Leader, Step, voters};
use crate::catalog::Command;
use crate::meeting::Stage;
use crate::uplink::{Answer, Ask, Claim, Pace};
use crate::{Error, Key, Locator, Slot, Ticket};

/// Where an ask that still stands is kept, so that it can be withdrawn.
pub(super) enum Standing {
    Claim(Key),
    Source(Slot),
    Durable,
    Arrival,
    Leave,
}

impl Leader {
    pub(super) fn ask(&mut self, ticket: Ticket, ask: Ask, step: &mut Step) {
        self.deferred.remove(&ticket);
        if (self.in_grace() && self.needs_every_replay(&ask, step))
            || self.waits_for_bucket(ticket, &ask, step)
        {
            self.deferred.insert(ticket, ask);
            return;
        }
        let catalog = step.catalog;
        match ask {
            Ask::Change(command) => self.change(ticket, command, step),
            Ask::Sync => step.answer(ticket, Answer::Done),
            Ask::Resolve(locator) => step.answer(ticket, self.resolve(&locator, step)),
            Ask::Taken(key) => step.answer(ticket, self.resolve(&Locator::Key(key), step)),
            Ask::Claim(claim) => self.claim(ticket, claim, step),
            Ask::Source { digest, avoid, reading } => {
                let Some(slot) = catalog.blobs().slot(digest) else {
                    self.withdraw(ticket, Ending::Released, step);
                    return step.answer(ticket, Answer::Missing);
                };
                self.standing.insert(ticket, Standing::Source(slot));
                match reading {
                    // The last leader may have died halfway through rearranging a chain.
                    Some(source) if self.sources.feeds(slot, ticket.node, source) => {
                        self.ask(ticket, Ask::Source { digest, avoid, reading: None }, step);
                    }
                    Some(source) => self.sources.resume(slot, ticket, source, step),
                    None => {
                        let blob = catalog.blobs().blob(slot);
                        let in_bucket = blob.is_some_and(|blob| self.in_bucket(blob, step));
                        let (sources, scene) = self.planner();
                        sources.assign(Need { slot, ticket, avoid, in_bucket }, scene, step);
                    }
                }
            }
            Ask::Durable(uid) => {
                let Some(entry) = catalog.entries().get(uid) else {
                    return step.answer(ticket, Answer::Durable(false));
                };
                for slot in catalog.blobs().slots_of(entry) {
                    self.copies.examine(slot, Urgency::Fresh, &self.roster, &self.holdings);
                }
                self.standing.insert(ticket, Standing::Durable);
                self.copies.wait(ticket, catalog.blobs().slots_of(entry).collect());
            }
            Ask::Arrive(arrival) => {
                self.standing.insert(ticket, Standing::Arrival);
                self.meetings.arrive(ticket, arrival, &self.roster, step);
            }
            Ask::Attendance(name) => {
                let attendance = self.meetings.attendance(&name, &self.roster);
                step.answer(ticket, attendance.map_or(Answer::Missing, Answer::Attendance));
            }
            Ask::Overview => step.answer(ticket, Answer::Overview(self.overview(step))),
            Ask::Compiles => step.answer(ticket, Answer::Compiles(self.leases.longest_held())),
            Ask::Cases(about) => {
                step.answer(ticket, Answer::Cases(self.casebook.cases(&about, step.now)))
            }
            Ask::Hits(only) => step.answer(ticket, Answer::Hits(self.hits.ahead(only))),
            Ask::Leave => {
                self.standing.insert(ticket, Standing::Leave);
                self.roster.leave(ticket.node);
                for slot in self.holdings.of(ticket.node) {
                    self.copies.examine(slot, Urgency::Repair, &self.roster, &self.holdings);
                }
            }
        }
    }

    pub(super) fn progressed(&mut self, ticket: Ticket, pace: Pace, step: &mut Step) {
        if let Some(&Standing::Source(slot)) = self.standing.get(&ticket) {
            let (sources, scene) = self.planner();
            sources.progressed(slot, ticket, pace, scene, step);
        }
    }

    fn planner(&mut self) -> (&mut Sources, Scene<'_>) {
        let all_known = !self.in_grace();
        (&mut self.sources, Scene { roster: &self.roster, holdings: &self.holdings, all_known })
    }

    pub(super) fn withdraw(&mut self, ticket: Ticket, ending: Ending, step: &mut Step) {
        self.deferred.remove(&ticket);
        match self.standing.remove(&ticket) {
            Some(Standing::Claim(name)) => self.leases.withdraw(&name, ticket, ending, step),
            Some(Standing::Source(slot)) => self.sources.finish(slot, ticket.node),
            Some(Standing::Durable) => self.copies.stop_waiting(ticket),
            Some(Standing::Arrival) => self.meetings.withdraw(ticket, ending, step),
            Some(Standing::Leave) | None => {}
        }
    }

    pub(super) fn retry_deferred(&mut self, step: &mut Step) {
        for (ticket, ask) in std::mem::take(&mut self.deferred) {
            self.ask(ticket, ask, step);
        }
    }

    pub(super) fn retry(&mut self, tickets: impl IntoIterator<Item = Ticket>, step: &mut Step) {
        for ticket in tickets {
            if let Some(ask) = self.deferred.remove(&ticket) {
                self.ask(ticket, ask, step);
            }
        }
    }

    /// Tells each stopping node that has handed over all it can that it may go.
    pub(super) fn dismiss_leavers(&self, step: &mut Step) {
        let leavers =
            self.standing.iter().filter(|(_, standing)| matches!(standing, Standing::Leave));
        for (&ticket, _) in leavers {
            let still_needed = |slot| {
                self.copies.is_pending(slot)
                    && !self.holdings.holders(slot).iter().any(|&node| self.roster.is_staying(node))
            };
            let votes = self.roster.voters().contains(&ticket.node);
            let reseating = votes && voters::plan(self.me, &self.roster, step.now).is_some();
            if !reseating && !self.holdings.of(ticket.node).iter().any(still_needed) {
                step.answer(ticket, Answer::Done);
            }
        }
    }

    /// Whether a node that has not replayed yet could change the answer.
    fn needs_every_replay(&self, ask: &Ask, step: &Step) -> bool {
        let entries = step.catalog.entries();
        let in_doubt = |key| entries.rivals(key).any(|rival| !self.is_whole(rival, step));
        match ask {
            Ask::Change(Command::Put { entry, .. }) => in_doubt(&entry.key),
            Ask::Taken(key) => in_doubt(key),
            Ask::Resolve(locator) => {
                entries.find(locator).is_some_and(|entry| !self.is_whole(entry, step))
            }
            Ask::Claim(Claim { key, granted: false, .. }) => {
                self.resolve(&Locator::Key(key.clone()), step) == Answer::Missing
            }
            Ask::Source { digest, avoid, reading: None } => {
                let holders =
                    step.catalog.blobs().slot(*digest).map(|slot| self.holdings.holders(slot));
                holders.is_some_and(|holders| holders.iter().all(|holder| avoid.contains(holder)))
            }
            Ask::Durable(_) => self.roster.staying().nth(1).is_none(),
            Ask::Arrive(arrival) => arrival.stage == Stage::GivingUp,
            _ => false,
        }
    }

    fn waits_for_bucket(&mut self, ticket: Ticket, ask: &Ask, step: &mut Step) -> bool {
        let (Ask::Resolve(Locator::Key(key)) | Ask::Claim(Claim { key, granted: false, .. })) = ask
        else {
            return false;
        };
        step.catalog.entries().rivals(key).next().is_none()
            && self.recalls.look_for(key, ticket, step)
    }

    fn resolve(&self, locator: &Locator, step: &Step) -> Answer {
        let whole = |entry: &&std::sync::Arc<crate::Entry>| self.is_whole(entry, step);
        let entries = step.catalog.entries();
        let found = match locator {
            Locator::Key(key) => entries.rivals(key).find(whole),
            Locator::Uid(uid) => entries.get(*uid).filter(whole),
        };
        found.map_or(Answer::Missing, |entry| Answer::Found(entry.uid))
    }

    fn change(&self, ticket: Ticket, mut command: Command, step: &mut Step) {
        if let Some(outcome) = step.catalog.answer(ticket.id) {
            return step.answer(ticket, Answer::Changed(outcome));
        }
        if command.protocol() > step.catalog.protocol() {
            let why = "this call needs a newer protocol: it will work once every node is upgraded";
            return step.answer(ticket, Answer::Refused(Error::FailedPrecondition(why.into())));
        }
        if let Command::Put { entry, replaces } = &mut command {
            let rivals = step.catalog.entries().rivals(&entry.key);
            replaces
                .extend(rivals.filter(|rival| !self.is_whole(rival, step)).map(|rival| rival.uid));
        }
        step.propose(Some(ticket), command);
    }

    fn claim(&mut self, ticket: Ticket, claim: Claim, step: &mut Step) {
        if let found @ Answer::Found(_) = self.resolve(&Locator::Key(claim.key.clone()), step) {
            return step.answer(ticket, found);
        }
        let name = claim.key.shared_name().into_owned();
        self.standing.insert(ticket, Standing::Claim(name.clone()));
        let worker = format!("{} on {}", claim.worker, self.roster.name(ticket.node));
        self.leases.claim(name, ticket, Claim { worker, ..claim }, step);
    }
}
