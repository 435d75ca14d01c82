//! What room on a node would cost, as the node tells its leader.

use serde::{Deserialize, Serialize};

use super::fairness;
use super::worth::{Appraisal, Worth};
use crate::Team;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Prices {
    /// So many bytes can be freed by evicting copies of this mean worth. Each step has at least
    /// twice the bytes of the one before, so there are few.
    steps: Vec<(u64, Worth)>,
    /// The team that is furthest beyond its share of the node, if any is.
    crowding: Option<Team>,
}

impl Prices {
    /// `ranked` are the copies that may go, the cheapest first.
    pub(super) fn of(ranked: &[Appraisal]) -> Prices {
        let (mut steps, mut bytes) = (Vec::new(), 0);
        for (place, copy) in ranked.iter().enumerate() {
            bytes += copy.blob.size;
            if steps.last().is_none_or(|&(last, _)| bytes >= 2 * last) || place + 1 == ranked.len()
            {
                steps.push((bytes, Worth::mean(&ranked[..=place])));
            }
        }
        let mut beyond = ranked.iter().take_while(|copy| copy.excess > 0.0);
        Prices { steps, crowding: beyond.find_map(fairness::counts_for) }
    }

    /// Room that one team has beyond its share costs another nothing.
    pub fn for_team(&self, team: Option<Team>, bytes: u64) -> Option<Worth> {
        let is_owed = self.crowding.is_some() && self.crowding != team;
        self.to_free(bytes).map(|price| if is_owed { Worth::default() } else { price })
    }

    /// The worth that has to go for so many bytes, if they can be freed at all.
    pub fn to_free(&self, bytes: u64) -> Option<Worth> {
        match bytes {
            0 => Some(Worth::default()),
            _ => self.steps.iter().find(|&&(freed, _)| freed >= bytes).map(|&(_, worth)| worth),
        }
    }

    /// Whether room has become much cheaper than it was `before`.
    pub fn has_fallen_from(&self, before: &Prices) -> bool {
        let has_fallen = |&(bytes, now): &(u64, Worth)| {
            before.to_free(bytes).is_none_or(|then| then.beats(now, true))
        };
        self.steps.first().is_some_and(has_fallen)
    }
}
