//! Rendezvous: gathering groups, closing them into rounds, and seeing each round to its verdict.
//!
//! Members hear of a round only from the catalog, so only once it is committed.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use bytes::Bytes;

use super::Step;
use super::group::Group;
use super::leases::Ending;
use super::roster::Roster;
use crate::catalog::{Command, Round};
use crate::meeting::{Arrival, Attendance, Kind, Stage, Verdict};
use crate::uplink::Answer;
use crate::{Error, NodeId, RequestId, Result, Ticket, Time};

/// How long a round waits for a member whose node or leader was lost to come back.
const PATIENCE: Duration = Duration::from_secs(8);
/// Waiters hear that they still wait this often. If there are more than a crowd, they take turns.
const REASSURE_EVERY: Duration = Duration::from_secs(1);
const CROWD: usize = 2048;
/// The values of all gathering groups together.
const MOST_BYTES: u64 = 512 << 20;
const GROUPS_IN_OVERVIEW: usize = 100;

pub(super) struct Meetings {
    groups: BTreeMap<String, Group>,
    bytes: u64,
    /// The node through which each member is to be answered.
    guests: HashMap<RequestId, NodeId>,
    places: HashMap<RequestId, Place>,
    runs: BTreeMap<RequestId, Run>,
    reassured: Time,
    reassurances: usize,
}

/// Where an arrival is until the catalog has it.
enum Place {
    Seated { group: String, place: u64 },
    Closing,
    GivingUp(Box<Attendance>),
}

/// A round that waits for its function.
struct Run {
    runner: RequestId,
    /// A new leader gathers them again from the replays.
    values: Vec<Option<Bytes>>,
    unknown_values: usize,
    state: RunState,
}

#[derive(PartialEq)]
enum RunState {
    /// The runner, or a value that it needs, is not here.
    Stalled {
        until: Time,
    },
    Running,
    Ending,
}

impl Meetings {
    pub fn new(step: &Step) -> Meetings {
        let runs = step.catalog.rounds().running().filter_map(|round| {
            let values = vec![None; round.arrivals.len()];
            Some((round.id(), Run::new(round.runner?, values, step.now)))
        });
        Meetings {
            groups: BTreeMap::new(),
            bytes: 0,
            guests: HashMap::new(),
            places: HashMap::new(),
            runs: runs.collect(),
            reassured: step.now,
            reassurances: 0,
        }
    }

    pub fn arrive(&mut self, ticket: Ticket, arrival: Arrival, roster: &Roster, step: &mut Step) {
        let rounds = step.catalog.rounds();
        self.guests.insert(ticket.id, ticket.node);
        if let Some((round, place)) = rounds.of_arrival(ticket.id) {
            return self.rejoin(round, place, arrival, step);
        }
        let place = match self.places.get(&ticket.id) {
            Some(Place::Closing | Place::GivingUp(_)) => return,
            Some(&Place::Seated { place, .. }) => place,
            None => {
                let has_run = matches!(arrival.stage, Stage::Running | Stage::Ran(_));
                if has_run
                    || arrival
                        .out_of_touch
                        .is_some_and(|span| rounds.may_have_forgotten(span, step.now))
                {
                    return self.dismiss(ticket.id, Answer::Met(Verdict::unknown()), step);
                }
                match self.seat(ticket, &arrival, step.now) {
                    Ok(place) => place,
                    Err(error) => return self.dismiss(ticket.id, Answer::Refused(error), step),
                }
            }
        };
        let Some(group) = self.groups.get_mut(&arrival.name) else { return };
        group.move_seat(place, ticket);
        if group.is_full() {
            self.close(&arrival.name, ticket.id, step);
        } else if arrival.stage == Stage::GivingUp {
            let attendance = group.attendance(&arrival.name, Some(place), |node| roster.name(node));
            self.vacate(&arrival.name, place, true);
            self.places.insert(ticket.id, Place::GivingUp(attendance.into()));
            let round = Round {
                arrivals: [ticket.id].into(),
                runner: None,
                verdict: Some(Verdict::GaveUp),
            };
            step.propose(None, Command::Close(round));
        }
    }

    pub fn withdraw(&mut self, ticket: Ticket, ending: Ending, step: &mut Step) {
        if self.guests.get(&ticket.id) != Some(&ticket.node) {
            return;
        }
        self.guests.remove(&ticket.id);
        if let Some(Place::Seated { group, place }) = self.places.get(&ticket.id) {
            self.vacate(&group.clone(), *place, false);
            self.places.remove(&ticket.id);
        } else if let Some((&round, run)) =
            self.runs.iter_mut().find(|(_, run)| run.runner == ticket.id)
        {
            match ending {
                Ending::NodeLost => run.stall(step.now),
                Ending::Died | Ending::Released => run.end(round, runner_died(), step),
            }
        }
    }

    /// The catalog has closed this round, or ended it.
    pub fn progressed(&mut self, id: RequestId, step: &mut Step) {
        let Some((round, _)) = step.catalog.rounds().of_arrival(id) else { return };
        for &arrival in round.arrivals.iter() {
            let answer = match (self.places.remove(&arrival), &round.verdict) {
                (Some(Place::GivingUp(attendance)), _) => {
                    Answer::Refused(Error::RendezvousTimeout(*attendance))
                }
                (_, Some(verdict)) => Answer::Met(verdict.clone()),
                (_, None) => continue,
            };
            self.dismiss(arrival, answer, step);
        }
        if round.verdict.is_some() {
            self.runs.remove(&id);
        } else {
            self.start(id, step);
        }
    }

    pub fn tick(&mut self, step: &mut Step) {
        for (&round, run) in &mut self.runs {
            if matches!(run.state, RunState::Stalled { until } if until <= step.now) {
                let verdict = match self.guests.contains_key(&run.runner) {
                    true => Verdict::Failed(
                        "a member was lost with its value before the function ran".into(),
                    ),
                    false => runner_died(),
                };
                run.end(round, verdict, step);
            }
        }
        if step.now.since(self.reassured) >= REASSURE_EVERY {
            (self.reassured, self.reassurances) = (step.now, self.reassurances + 1);
            let crowds = 1 + self.places.len() / CROWD;
            let is_due = |ticket: &Ticket| {
                (usize::from(ticket.id.0[15]) + self.reassurances).is_multiple_of(crowds)
            };
            let waiters = self.groups.values().flat_map(Group::tickets).filter(is_due);
            waiters.for_each(|ticket| step.answer(ticket, Answer::Waiting));
        }
    }

    pub fn attendance(&self, name: &str, roster: &Roster) -> Option<Attendance> {
        Some(self.groups.get(name)?.attendance(name, None, |node| roster.name(node)))
    }

    pub fn longest_waiting(&self, roster: &Roster, now: Time) -> Vec<Attendance> {
        let mut groups: Vec<_> = self.groups.iter().collect();
        groups.sort_by_key(|(_, group)| group.opened);
        groups
            .iter()
            .take(GROUPS_IN_OVERVIEW)
            .filter_map(|(name, group)| {
                Some(Attendance {
                    waited: now.since(group.opened),
                    ..self.attendance(name, roster)?
                })
            })
            .collect()
    }

    fn seat(&mut self, ticket: Ticket, arrival: &Arrival, now: Time) -> Result<u64> {
        arrival.check()?;
        let bytes = self.bytes + arrival.value.len() as u64;
        if bytes > MOST_BYTES {
            let why = format!(
                "the values of all gathering groups are at their limit of {MOST_BYTES} bytes"
            );
            return Err(Error::ResourceExhausted(why));
        }
        let group =
            self.groups.entry(arrival.name.clone()).or_insert_with(|| Group::new(arrival, now));
        let place = group.admit(ticket, arrival)?;
        self.bytes = bytes;
        self.places.insert(ticket.id, Place::Seated { group: arrival.name.clone(), place });
        Ok(place)
    }

    fn vacate(&mut self, name: &str, place: u64, giving_up: bool) {
        let Some(group) = self.groups.get_mut(name) else { return };
        self.bytes -= group.bytes();
        group.vacate(place, giving_up);
        self.bytes += group.bytes();
        if group.is_empty() {
            self.groups.remove(name);
        }
    }

    /// The last to arrive runs the function, as the one most likely to be alive.
    fn close(&mut self, name: &str, last: RequestId, step: &mut Step) {
        let Some(group) = self.groups.remove(name) else { return };
        self.bytes -= group.bytes();
        let kind = group.kind;
        let (arrivals, values) = group.close();
        self.places.extend(arrivals.iter().map(|&arrival| (arrival, Place::Closing)));
        let mut round = Round { arrivals: arrivals.into(), runner: None, verdict: None };
        match kind {
            Kind::Barrier => round.verdict = Some(Verdict::Passed(Bytes::new())),
            Kind::Agreement => round.verdict = Some(Verdict::of_agreement(values)),
            Kind::Rendezvous => {
                round.runner = Some(last);
                self.runs.insert(
                    round.id(),
                    Run::new(last, values.into_iter().map(Some).collect(), step.now),
                );
            }
        }
        step.propose(None, Command::Close(round));
    }

    /// An arrival that is in a round already has been amended or replayed.
    fn rejoin(&mut self, round: &Round, place: usize, arrival: Arrival, step: &mut Step) {
        let id = round.arrivals[place];
        if let Some(verdict) = &round.verdict {
            return self.dismiss(id, Answer::Met(verdict.clone()), step);
        }
        let Some(run) = self.runs.get_mut(&round.id()) else { return };
        if run.values[place].replace(arrival.value).is_none() {
            run.unknown_values -= 1;
        }
        if id == run.runner && run.state != RunState::Ending {
            match arrival.stage {
                Stage::Ran(verdict) => run.end(round.id(), verdict, step),
                Stage::Running => run.state = RunState::Running,
                // The values may not have reached it. If they did, it ignores them this time.
                Stage::Waiting | Stage::GivingUp => run.stall(step.now),
            }
        }
        self.start(round.id(), step);
    }

    /// Sends the runner the values, once both are here.
    fn start(&mut self, round: RequestId, step: &mut Step) {
        if let Some(run) = self.runs.get_mut(&round)
            && matches!(run.state, RunState::Stalled { .. })
            && run.unknown_values == 0
            && let Some(&node) = self.guests.get(&run.runner)
        {
            run.state = RunState::Running;
            let values = run.values.iter().flatten().cloned().collect();
            step.answer(Ticket { node, id: run.runner }, Answer::Run(values));
        }
    }

    fn dismiss(&mut self, id: RequestId, answer: Answer, step: &mut Step) {
        if let Some(node) = self.guests.remove(&id) {
            step.answer(Ticket { node, id }, answer);
        }
    }
}

impl Run {
    fn new(runner: RequestId, values: Vec<Option<Bytes>>, now: Time) -> Run {
        let unknown_values = values.iter().filter(|value| value.is_none()).count();
        Run { runner, values, unknown_values, state: RunState::Stalled { until: now + PATIENCE } }
    }

    fn stall(&mut self, now: Time) {
        if self.state == RunState::Running {
            self.state = RunState::Stalled { until: now + PATIENCE };
        }
    }

    fn end(&mut self, round: RequestId, verdict: Verdict, step: &mut Step) {
        if std::mem::replace(&mut self.state, RunState::Ending) != RunState::Ending {
            step.propose(None, Command::End { round, verdict });
        }
    }
}

fn runner_died() -> Verdict {
    Verdict::Failed("the member that ran the function died".into())
}
