//! The words of a rendezvous: what a member brings to a round, and how the round ends.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

pub use crate::ranks::{Attendance, Disagreement, Rank, Ranks};
use crate::{Digest, Error, InTeam, Result, Team, limits};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    Barrier,
    /// One member runs a function over all the values.
    Rendezvous,
    /// The values must be equal.
    Agreement,
}

/// One member's part in one round.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Arrival {
    #[serde(default, skip_serializing_if = "Team::is_default")]
    pub team: Team,
    pub name: String,
    pub kind: Kind,
    pub size: u32,
    pub rank: Option<Rank>,
    pub value: Bytes,
    pub stage: Stage,
    /// Set when it is sent again: how long ago it was last known to be in no round.
    pub out_of_touch: Option<Duration>,
    /// Set when it is sent again: how long ago it came to its node.
    #[serde(default, skip_serializing_if = "Duration::is_zero")]
    pub waited: Duration,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Stage {
    Waiting,
    GivingUp,
    Running,
    Ran(Verdict),
}

impl Arrival {
    pub fn group(&self) -> InTeam<String> {
        self.team.own(self.name.clone())
    }

    pub fn check(&self) -> Result<()> {
        limits::GROUP_NAME.check_nonempty(self.name.len() as u64)?;
        limits::GROUP_SIZE.check_nonempty(self.size.into())?;
        limits::GROUP_VALUE.check(self.value.len() as u64)?;
        match self.rank {
            Some(rank) if rank >= self.size => Err(Error::invalid(format!(
                "rank {rank} is out of range for a group of size {}",
                self.size
            ))),
            _ => Ok(()),
        }
    }

    /// Moves on to a stage that can follow the present one, and ignores any other.
    pub fn advance(&mut self, next: Stage) {
        if matches!(
            (&self.stage, &next),
            (Stage::Waiting, Stage::GivingUp)
                | (Stage::Waiting | Stage::GivingUp, Stage::Running)
                | (Stage::Running, Stage::Ran(_))
        ) {
            self.stage = next;
        }
    }
}

/// How a round ended, the same for all of its members.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Verdict {
    Passed(Bytes),
    Failed(String),
    Disagreed(Disagreement),
    /// A member that gives up is closed into a round of its own, which orders that with the others.
    GaveUp,
}

impl Verdict {
    /// The verdict for what the runner's function returned or raised.
    pub fn of_run(outcome: Result<Bytes, String>) -> Verdict {
        match outcome {
            Ok(result) => match limits::GROUP_RESULT.check(result.len() as u64) {
                Ok(()) => Verdict::Passed(result),
                Err(error) => Verdict::Failed(error.to_string()),
            },
            Err(why) => Verdict::Failed(format!("the function raised: {}", limits::abridge(&why))),
        }
    }

    pub fn of_agreement(values: Vec<Bytes>) -> Verdict {
        let mut ranks_by_value = BTreeMap::<Bytes, Vec<Rank>>::new();
        for (rank, value) in (0..).zip(values) {
            ranks_by_value.entry(value).or_default().push(rank);
        }
        if ranks_by_value.len() == 1 {
            return Verdict::Passed(Bytes::new());
        }
        let mut sides: Vec<_> = ranks_by_value.into_iter().collect();
        sides.sort_by_key(|(_, ranks)| ranks[0]);
        if sides.iter().map(|(value, _)| value.len() as u64).sum::<u64>()
            > limits::GROUP_RESULT.most
        {
            for (value, _) in &mut sides {
                *value = Bytes::copy_from_slice(&Digest::of(value).0[..16]);
            }
        }
        Verdict::Disagreed(Disagreement(sides))
    }

    pub fn unknown() -> Verdict {
        let why = "the outcome of this round is unknown: it is older than the cluster remembers";
        Verdict::Failed(why.into())
    }

    /// The bytes that it takes to remember this.
    pub(crate) fn weight(&self) -> usize {
        match self {
            Verdict::Passed(result) => result.len(),
            Verdict::Failed(why) => why.len(),
            Verdict::Disagreed(Disagreement(sides)) => {
                sides.iter().map(|(value, ranks)| value.len() + size_of_val(&ranks[..])).sum()
            }
            Verdict::GaveUp => 0,
        }
    }
}
