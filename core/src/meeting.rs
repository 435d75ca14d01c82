//! The words of a rendezvous: arrivals, verdicts, and the reports that explain a group.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::{Digest, Error, Result, limits};

pub type Rank = u32;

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
    pub name: String,
    pub kind: Kind,
    pub size: u32,
    pub rank: Option<Rank>,
    pub value: Bytes,
    pub stage: Stage,
    /// Set when it is sent again: how long ago it was last known to be in no round.
    pub out_of_touch: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Stage {
    Waiting,
    GivingUp,
    Running,
    Ran(Verdict),
}

impl Arrival {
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

/// Each value with the ranks that hold it. Past 1 MiB in all, hashes stand in for the values.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Disagreement(pub Vec<(Bytes, Vec<Rank>)>);

impl fmt::Display for Disagreement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the members disagree: ")?;
        write_some(f, "; ", self.0.iter(), |f, (value, ranks)| {
            let (shown, rest) = value.split_at(value.len().min(80));
            let more = if rest.is_empty() { "" } else { "…" };
            write!(f, "{}: \"{}{more}\"", Ranks(ranks), shown.escape_ascii())
        })
    }
}

/// Who has come to a group that is still gathering.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Attendance {
    pub name: String,
    pub size: u32,
    pub missing: Vec<Rank>,
    /// The name of each node with the ranks that came through it.
    pub arrived: Vec<(String, Vec<Rank>)>,
    /// How long it has been gathering. Only an overview says.
    #[serde(default)]
    pub waited: Duration,
}

impl fmt::Display for Attendance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "group {:?} of {}", self.name, self.size)?;
        if self.missing.is_empty() {
            return f.write_str(" did not gather");
        }
        write!(f, " is missing {}; arrived: ", Ranks(&self.missing))?;
        write_some(f, ", ", self.arrived.iter(), |f, (node, ranks)| {
            write!(f, "{} on {}", Ranks(ranks), node.escape_debug())
        })
    }
}

/// Ascending ranks, printed as `rank 3` or `ranks 0, 1, 4-15`.
pub struct Ranks<'a>(pub &'a [Rank]);

impl fmt::Display for Ranks<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.0.len() == 1 { "rank " } else { "ranks " })?;
        write_some(f, ", ", self.0.chunk_by(|a, b| a + 1 == *b), |f, run| match run {
            [first, _, _, _, .., last] => write!(f, "{first}-{last}"),
            _ => write_some(f, ", ", run.iter(), |f, rank| rank.fmt(f)),
        })
    }
}

/// Writes a list, cut short where a person would stop reading.
fn write_some<T>(
    f: &mut fmt::Formatter<'_>,
    separator: &str,
    mut items: impl Iterator<Item = T>,
    write: impl Fn(&mut fmt::Formatter<'_>, T) -> fmt::Result,
) -> fmt::Result {
    for (index, item) in items.by_ref().take(16).enumerate() {
        f.write_str(if index == 0 { "" } else { separator })?;
        write(f, item)?;
    }
    match items.count() {
        0 => Ok(()),
        more => write!(f, " and {more} more"),
    }
}
