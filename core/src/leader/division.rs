//! Keeps the teams' shares in the catalog in line with the leader's teams file and with the nodes.

use std::time::Duration;

use super::roster::Roster;
use super::step::Step;
use crate::catalog::Command;
use crate::sharing::{Shares, Wishes};
use crate::{Team, Time};

/// Hosts come by the hundred, and each changes the capacity.
const DIVIDE_EVERY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Division {
    proposed: Time,
}

impl Division {
    pub fn tick(&mut self, wishes: &Wishes, roster: &Roster, step: &mut Step) {
        if step.now.since(self.proposed) < DIVIDE_EVERY {
            return;
        }
        let mut wishes = wishes.clone();
        // What was stored before there were teams keeps a share, though no token may be left for it.
        if !wishes.is_empty() && step.catalog.entries().account(Team::DEFAULT).entries > 0 {
            wishes.entry(Team::DEFAULT).or_default();
        }
        let capacities = Vec::from_iter(roster.nodes().map(|node| node.member.capacity));
        let shares = Shares::divide(&wishes, &capacities);
        if shares != *step.catalog.shares() && !capacities.is_empty() {
            self.proposed = step.now;
            step.propose(None, Command::Share(shares));
        }
    }
}
