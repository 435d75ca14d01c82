//! Each change of voters is safe, and the changes end at the best voters to be had.

use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::sample::Index;
use tpucache_core::leader::VoterChange;
use tpucache_core::{Member, NodeId};

use super::pick;
use crate::world::{World, in_domain, member, nodes, seconds};

#[derive(Clone, Debug)]
enum Event {
    Join {
        domain: String,
        stable: bool,
    },
    Lose(Index),
    Pass(u64),
    /// One step of the leader's plan is carried out.
    ChangeVoters,
}

fn any_event() -> impl Strategy<Value = Event> {
    prop_oneof![
        3 => ("[a-e]", any::<bool>()).prop_map(|(domain, stable)| Event::Join { domain, stable }),
        2 => any::<Index>().prop_map(Event::Lose),
        1 => (1..12_u64).prop_map(Event::Pass),
        4 => Just(Event::ChangeVoters),
    ]
}

struct Council {
    world: World,
    leader: NodeId,
    voters: BTreeSet<NodeId>,
}

impl Council {
    fn up(&self, among: &BTreeSet<NodeId>) -> usize {
        among.iter().filter(|node| self.world.members.contains_key(node)).count()
    }

    /// Returns whether there was anything to do.
    fn change_voters(&mut self) -> bool {
        match self.world.leader.next_voter_change(self.world.now) {
            Some(VoterChange::Voters(next)) => {
                assert!([1, 3, 5].contains(&next.len()) && next.contains(&self.leader));
                assert!(2 * self.up(&next) > next.len(), "{next:?} have no quorum");
                assert_eq!(
                    next.symmetric_difference(&self.voters).count(),
                    2,
                    "one step at a time"
                );
                let newcomers = &next - &self.voters;
                assert_eq!(self.up(&newcomers), newcomers.len());
                self.voters = next.clone();
                self.world.step(|leader, step| leader.voters_changed(next, step));
            }
            Some(VoterChange::HandOver(successor)) => {
                assert!(self.voters.contains(&successor) && self.up(&[successor].into()) == 1);
                let members = self.world.members.clone();
                self.world.fail_over(self.leader.0, successor.0, self.voters.clone());
                members.into_values().for_each(|member| self.world.link(member, []));
                self.leader = successor;
            }
            None => return false,
        }
        true
    }

    fn handle(&mut self, event: Event, new_id: u64) {
        match event {
            Event::Join { domain, stable } => {
                self.world.link(Member { stable, ..in_domain(new_id, &domain) }, []);
            }
            Event::Lose(index) => {
                let spare_vote = 2 * (self.up(&self.voters) - 1) > self.voters.len();
                let dispensable = self.world.members.keys().copied().filter(|node| {
                    *node != self.leader && (spare_vote || !self.voters.contains(node))
                });
                pick(index, dispensable).into_iter().for_each(|node| self.world.lose(node.0));
            }
            Event::Pass(span) => self.world.pass(seconds(span)),
            Event::ChangeVoters => drop(self.change_voters()),
        }
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn while_a_quorum_lives_the_votes_settle_on_live_nodes_and_stable_ones_first(
        events in prop::collection::vec(any_event(), 0..50),
    ) {
        let mut council = Council { world: World::of([member(1)]), leader: NodeId(1), voters: nodes([1]) };
        (2..).zip(events).for_each(|(new_id, event)| council.handle(event, new_id));

        let mut steps = 0;
        loop {
            council.world.pass(seconds(11));
            if !council.change_voters() {
                break;
            }
            steps += 1;
            prop_assert!(steps < 16, "the votes keep moving");
        }

        let members = &council.world.members;
        let stable = BTreeSet::from_iter(members.values().filter(|it| it.stable).map(|it| it.id));
        if members.len() >= 3 {
            let votes = if stable.len() >= 5 { 5 } else { 3 };
            prop_assert_eq!((council.voters.len(), council.up(&council.voters)), (votes, votes));
            prop_assert_eq!((&stable & &council.voters).len(), stable.len().min(votes));
        }
    }
}
