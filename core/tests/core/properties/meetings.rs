//! No round is split, none runs twice, and every wait ends.

use std::collections::BTreeMap;

use bytes::Bytes;
use proptest::prelude::*;
use proptest::sample::Index;
use tpucache_core::meeting::{Arrival, Kind, Stage, Verdict};
use tpucache_core::uplink::{Answer, Ask, Down, Up};
use tpucache_core::{RequestId, limits};

use super::{Asks, history, pick, replay_order, through_a_snapshot};
use crate::meetings::arrival;
use crate::world::{World, member, nodes, seconds};

const NODES: u64 = 3;
const SIZE: u32 = 3;

#[derive(Clone, Debug)]
enum Event {
    Arrive {
        node: u64,
        rank: u32,
    },
    GiveUp(Index),
    Die(Index),
    Commit,
    /// The mail is delivered. Mail that waits is lost with its leader.
    Hear,
    /// The functions that are running return.
    Return,
    NewLeader(Vec<u64>),
    Pass(u64),
}

fn any_event() -> impl Strategy<Value = Event> {
    prop_oneof![
        10 => (1..=NODES, 0..SIZE).prop_map(|(node, rank)| Event::Arrive { node, rank }),
        2 => any::<Index>().prop_map(Event::GiveUp),
        1 => any::<Index>().prop_map(Event::Die),
        4 => Just(Event::Commit),
        4 => Just(Event::Hear),
        3 => Just(Event::Return),
        2 => replay_order(NODES).prop_map(Event::NewLeader),
        1 => (1..10_u64).prop_map(Event::Pass),
    ]
}

/// Each member's value is its number, and the function joins the values: a result names its round.
struct Members {
    world: World,
    asks: Asks,
    ranks: Vec<u32>,
    running: Vec<(RequestId, Bytes)>,
    runs: Vec<Bytes>,
    outcomes: BTreeMap<u8, Answer>,
}

impl Members {
    fn new() -> Members {
        let (world, asks) = (World::with_nodes(NODES), Asks::default());
        Members { world, asks, ranks: vec![], running: vec![], runs: vec![], outcomes: [].into() }
    }

    fn advance(&mut self, id: RequestId, stage: Stage) {
        if self.asks.0.contains_key(&id) {
            self.asks.amend(&mut self.world, id, |ask| {
                if let Ask::Arrive(arrival) = ask {
                    arrival.advance(stage);
                }
            });
        }
    }

    fn hear(&mut self) {
        for (id, ask, answer) in self.asks.hear(&mut self.world) {
            let Ask::Arrive(Arrival { stage, value, .. }) = ask else { continue };
            match (answer, stage) {
                (Answer::Run(values), Stage::Waiting | Stage::GivingUp) => {
                    self.runs.push(values.concat().into());
                    self.running.push((id, values.concat().into()));
                }
                (answer, _) if answer.is_final() => drop(self.outcomes.insert(value[0], answer)),
                _ => {}
            }
        }
    }

    fn handle(&mut self, event: Event) {
        let Members { world, asks, .. } = self;
        match event {
            Event::Arrive { node, rank } => {
                let value = vec![self.ranks.len() as u8].into();
                self.ranks.push(rank);
                let arrival = Arrival { value, ..arrival("g", Kind::Rendezvous, rank, SIZE) };
                asks.make(world, node, Ask::Arrive(arrival));
            }
            Event::GiveUp(index) => {
                pick(index, asks.ids())
                    .into_iter()
                    .for_each(|id| self.advance(id, Stage::GivingUp));
            }
            Event::Die(index) => {
                pick(index, asks.ids())
                    .into_iter()
                    .for_each(|id| asks.end(world, id, Up::Withdraw));
            }
            Event::Commit => world.commit(),
            Event::Hear => self.hear(),
            Event::Return => {
                for (id, result) in std::mem::take(&mut self.running) {
                    self.advance(id, Stage::Ran(Verdict::Passed(result)));
                }
            }
            Event::NewLeader(order) => {
                world.catalog = through_a_snapshot(&world.catalog);
                world.fail_over(1, 1, nodes([1]));
                order.into_iter().for_each(|node| world.replay(member(node), [], asks.of(node)));
            }
            Event::Pass(span) => world.pass(seconds(span)),
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 512, ..crate::seeded() })]

    #[test]
    fn all_members_of_a_round_get_one_outcome_from_one_run(events in history(any_event())) {
        let mut members = Members::new();
        events.into_iter().for_each(|event| members.handle(event));
        members.asks.ids().into_iter().for_each(|id| members.advance(id, Stage::GivingUp));
        let winding_up = [Event::Commit, Event::Hear, Event::Return, Event::Pass(5)];
        winding_up.iter().cycle().take(20).for_each(|event| members.handle(event.clone()));

        prop_assert_eq!(members.asks.ids(), [], "these still wait");
        let Members { ranks, runs, outcomes, .. } = members;
        for (index, run) in runs.iter().enumerate() {
            prop_assert!(run.iter().map(|&member| ranks[usize::from(member)]).eq(0..SIZE));
            let again = runs[..index].iter().flatten().find(|member| run.contains(member));
            prop_assert_eq!(again, None, "a member is in two runs");
            let heard = Vec::from_iter(run.iter().filter_map(|member| outcomes.get(member)));
            prop_assert!(heard.windows(2).all(|pair| pair[0] == pair[1]), "split: {:?}", heard);
        }
        for (member, outcome) in outcomes {
            if let Answer::Met(Verdict::Passed(result)) = outcome {
                prop_assert!(result.contains(&member) && runs.contains(&result));
            }
        }
    }
}

#[test]
fn the_largest_group_passes() {
    let (world, size) = (&mut World::with_nodes(NODES), limits::GROUP_SIZE.most as u32);
    for rank in 0..size {
        world
            .ask(1 + u64::from(rank) % NODES, Ask::Arrive(arrival("g", Kind::Barrier, rank, size)));
    }
    world.commit();
    let passed = world.take(|_, message| {
        matches!(message, Down::Answer(_, Answer::Met(Verdict::Passed(_)))).then_some(())
    });
    assert_eq!(passed.len(), size as usize);
}
