//! Rendezvous: gathering groups, closing them into rounds, and seeing each round to its verdict.
//!
//! Members hear of a round only from the catalog, so only once it is committed.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use bytes::Bytes;

use super::group::Group;
use super::leases::Withdrawal;
use super::roster::Roster;
use super::step::Step;
use crate::catalog::{Command, Round};
use crate::meeting::{Arrival, Attendance, Kind, Stage, Verdict};
use crate::sharing::Bound;
use crate::uplink::Answer;
use crate::{AskId, Error, InTeam, NodeId, RequestId, Result, Scope, Time, limits};

/// How long a round waits for a member whose node or leader was lost to come back.
const PATIENCE: Duration = Duration::from_secs(8);
/// How often a member is told that its group still gathers. Past `CROWD` members, they take turns.
const REASSURE_EVERY: Duration = Duration::from_secs(1);
const CROWD: usize = 2048;
/// The limit on the values of all gathering groups together.
const MOST_BYTES: u64 = 512 << 20;

pub(super) struct Meetings {
    groups: BTreeMap<InTeam<String>, Group>,
    bytes: u64,
    /// The node through which each member is to be answered.
    routes: HashMap<RequestId, NodeId>,
    phases: HashMap<RequestId, Phase>,
    runs: BTreeMap<RequestId, Run>,
    reassured: Time,
    reassurances: usize,
}

/// Where an arrival is until the catalog has it.
enum Phase {
    Gathering { group: InTeam<String>, place: u64 },
    Closing,
    GivingUp(Box<Attendance>),
}

/// A round that waits for its function.
struct Run {
    runner: RequestId,
    /// The members' values. They are not in the log, so a new leader gathers them from the replays.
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
            routes: HashMap::new(),
            phases: HashMap::new(),
            runs: runs.collect(),
            reassured: step.now,
            reassurances: 0,
        }
    }

    pub fn arrive(&mut self, ask_id: AskId, arrival: Arrival, roster: &Roster, step: &mut Step) {
        let rounds = step.catalog.rounds();
        self.routes.insert(ask_id.id, ask_id.node);
        if let Some((round, place)) = rounds.of_arrival(ask_id.id) {
            return self.rejoin(round, place, arrival, step);
        }
        let place = match self.phases.get(&ask_id.id) {
            Some(Phase::Closing | Phase::GivingUp(_)) => return,
            Some(&Phase::Gathering { place, .. }) => place,
            None => {
                let has_run = matches!(arrival.stage, Stage::Running | Stage::Ran(_));
                if has_run
                    || arrival
                        .out_of_touch
                        .is_some_and(|span| rounds.may_have_forgotten(span, step.now))
                {
                    return self.dismiss(ask_id.id, Answer::Met(Verdict::unknown()), step);
                }
                match self.admit(ask_id, &arrival, step) {
                    Ok(place) => place,
                    Err(error) => return self.dismiss(ask_id.id, Answer::Refused(error), step),
                }
            }
        };
        let name = arrival.group();
        let Some(group) = self.groups.get_mut(&name) else { return };
        group.reroute(place, ask_id);
        if group.is_full() {
            self.close(&name, ask_id.id, step);
        } else if arrival.stage == Stage::GivingUp {
            let attendance = group.attendance(&name, Some(place), |node| roster.name(node));
            self.vacate(&name, place, true);
            self.phases.insert(ask_id.id, Phase::GivingUp(attendance.into()));
            let round = Round {
                arrivals: [ask_id.id].into(),
                runner: None,
                verdict: Some(Verdict::GaveUp),
            };
            step.propose(None, Command::Close(round));
        }
    }

    pub fn withdraw(&mut self, ask_id: AskId, withdrawal: Withdrawal, step: &mut Step) {
        if self.routes.get(&ask_id.id) != Some(&ask_id.node) {
            return;
        }
        self.routes.remove(&ask_id.id);
        if let Some(Phase::Gathering { group, place }) = self.phases.get(&ask_id.id) {
            self.vacate(&group.clone(), *place, false);
            self.phases.remove(&ask_id.id);
        } else if let Some((&round, run)) =
            self.runs.iter_mut().find(|(_, run)| run.runner == ask_id.id)
        {
            match withdrawal {
                Withdrawal::NodeLost => run.stall(step.now),
                Withdrawal::Died | Withdrawal::Released | Withdrawal::Stalled => {
                    run.end(round, runner_died(), step)
                }
            }
        }
    }

    /// The catalog has closed this round, or ended it.
    pub fn progressed(&mut self, id: RequestId, step: &mut Step) {
        let Some((round, _)) = step.catalog.rounds().of_arrival(id) else { return };
        for &arrival in round.arrivals.iter() {
            let answer = match (self.phases.remove(&arrival), &round.verdict) {
                (Some(Phase::GivingUp(attendance)), _) => {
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
                let verdict = match self.routes.contains_key(&run.runner) {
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
            let crowds = 1 + self.phases.len() / CROWD;
            let is_due = |ask_id: &AskId| {
                (usize::from(ask_id.id.0[15]) + self.reassurances).is_multiple_of(crowds)
            };
            let waiters = self.groups.values().flat_map(Group::ask_ids).filter(is_due);
            waiters.for_each(|ask_id| step.answer(ask_id, Answer::Waiting));
        }
    }

    pub fn attendance(&self, name: &InTeam<String>, roster: &Roster) -> Option<Attendance> {
        Some(self.groups.get(name)?.attendance(name, None, |node| roster.name(node)))
    }

    pub fn longest_waiting(&self, scope: Scope, roster: &Roster, now: Time) -> Vec<Attendance> {
        let mut groups = Vec::from_iter(self.groups.iter().filter(|(it, _)| scope.covers(it.team)));
        groups.sort_by_key(|(_, group)| group.opened);
        let describe = |(name, group): (_, &Group)| Attendance {
            waited: now.since(group.opened),
            ..group.present(name, |node| roster.name(node))
        };
        groups.into_iter().take(limits::LISTED).map(describe).collect()
    }

    fn admit(&mut self, ask_id: AskId, arrival: &Arrival, step: &Step) -> Result<u64> {
        arrival.check()?;
        let (now, more) = (step.now, arrival.value.len() as u64);
        let own = || {
            let from_first = self.groups.range(arrival.team.own(String::new())..);
            let groups = from_first.take_while(|(name, _)| name.team == arrival.team);
            more + groups.map(|(_, group)| group.bytes()).sum::<u64>()
        };
        let bytes = self.bytes + more;
        if !Bound(MOST_BYTES).allows(bytes, own, step.catalog.shares()) {
            let why = format!(
                "the values of all gathering groups are at their limit of {MOST_BYTES} bytes"
            );
            return Err(Error::ResourceExhausted(why));
        }
        let group = self.groups.entry(arrival.group()).or_insert_with(|| Group::new(arrival, now));
        let place = group.admit(ask_id, arrival)?;
        group.opened = group.opened.min(now.before(arrival.waited));
        self.bytes = bytes;
        self.phases.insert(ask_id.id, Phase::Gathering { group: arrival.group(), place });
        Ok(place)
    }

    fn vacate(&mut self, name: &InTeam<String>, place: u64, giving_up: bool) {
        let Some(group) = self.groups.get_mut(name) else { return };
        self.bytes -= group.bytes();
        group.vacate(place, giving_up);
        self.bytes += group.bytes();
        if group.is_empty() {
            self.groups.remove(name);
        }
    }

    /// The last to arrive runs the function, as the one most likely to be alive.
    fn close(&mut self, name: &InTeam<String>, last: RequestId, step: &mut Step) {
        let Some(group) = self.groups.remove(name) else { return };
        self.bytes -= group.bytes();
        let kind = group.kind;
        let (arrivals, values) = group.close();
        self.phases.extend(arrivals.iter().map(|&arrival| (arrival, Phase::Closing)));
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
                // The values may not have reached the runner, which ignores them if they did.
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
            && let Some(&node) = self.routes.get(&run.runner)
        {
            run.state = RunState::Running;
            let values = run.values.iter().flatten().cloned().collect();
            step.answer(AskId { node, id: run.runner }, Answer::Run(values));
        }
    }

    fn dismiss(&mut self, id: RequestId, answer: Answer, step: &mut Step) {
        if let Some(node) = self.routes.remove(&id) {
            step.answer(AskId { node, id }, answer);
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
