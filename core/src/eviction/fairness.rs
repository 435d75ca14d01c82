//! Which team's copies go first. Each node divides its own room by the teams' shares.
//!
//! Whichever team is furthest beyond its share gives up its cheapest copy. Copies that are within
//! their teams' shares go last, and by their worth alone.

use std::collections::HashMap;

use super::role::Role;
use super::worth::Appraisal;
use crate::Team;
use crate::sharing::Shares;

/// The bytes that each team has on a node.
#[derive(Clone, Default)]
pub(super) struct Loads(HashMap<Team, u64>);

impl Loads {
    pub fn and<'a>(mut self, copies: impl IntoIterator<Item = &'a Appraisal>) -> Loads {
        for copy in copies {
            if let Some(team) = counts_for(copy) {
                *self.0.entry(team).or_default() += copy.blob.size;
            }
        }
        self
    }
}

/// A copy that has others, and that no worker here reads, only fills room that is free.
pub(super) fn counts_for(copy: &Appraisal) -> Option<Team> {
    copy.team.filter(|_| copy.role != Role::Spare || copy.in_use)
}

/// Puts `ranked`, which has the cheapest first, in the order in which its copies go.
///
/// `loads` include them and the `newcomers`, which cannot go yet. The order ends where a newcomer
/// beyond its share would be next, so that it pushes out nothing with a better claim.
pub(super) fn order(
    ranked: &mut Vec<Appraisal>,
    newcomers: &[Appraisal],
    Loads(mut loads): Loads,
    (shares, capacity): (&Shares, u64),
) {
    let mut excess_of = |copy: &Appraisal| {
        let Some(team) = counts_for(copy) else { return f32::INFINITY };
        let load = loads.entry(team).or_default();
        let times = *load as f32 / shares.on_node(team, capacity).max(1) as f32;
        *load = load.saturating_sub(copy.blob.size);
        (times - 1.0).max(0.0)
    };
    ranked.iter_mut().for_each(|copy| copy.excess = excess_of(copy));
    ranked.sort_by(|a, b| b.excess.total_cmp(&a.excess));
    let counted = newcomers.iter().filter(|copy| counts_for(copy).is_some());
    let barrier = counted.map(excess_of).fold(0.0, f32::max);
    ranked.retain(|copy| copy.excess >= barrier);
}
