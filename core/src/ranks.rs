//! Reports on the ranks of a group: which have come, and which disagree. Errors carry them.

use std::fmt;
use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::Team;

pub type Rank = u32;

/// The items of a list after which a person would stop reading.
const SHOWN: usize = 16;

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
    #[serde(default, skip_serializing_if = "Team::is_default")]
    pub team: Team,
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
        let runs = self.0.chunk_by(|a, b| a + 1 == *b).take(SHOWN);
        write_some(f, ", ", runs.clone(), |f, run| match run {
            [first, _, _, _, .., last] => write!(f, "{first}-{last}"),
            _ => write_some(f, ", ", run.iter(), |f, rank| rank.fmt(f)),
        })?;
        write_more(f, self.0.len() - runs.map(<[Rank]>::len).sum::<usize>())
    }
}

fn write_some<T>(
    f: &mut fmt::Formatter<'_>,
    separator: &str,
    mut items: impl Iterator<Item = T>,
    write: impl Fn(&mut fmt::Formatter<'_>, T) -> fmt::Result,
) -> fmt::Result {
    for (index, item) in items.by_ref().take(SHOWN).enumerate() {
        f.write_str(if index == 0 { "" } else { separator })?;
        write(f, item)?;
    }
    write_more(f, items.count())
}

fn write_more(f: &mut fmt::Formatter<'_>, left_out: usize) -> fmt::Result {
    match left_out {
        0 => Ok(()),
        more => write!(f, " and {more} more"),
    }
}
