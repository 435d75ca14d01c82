//! Teams: each is a space of its own for keys, leases, fingerprints, groups, jobs and misses.

use std::fmt;

use internment::Intern;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

const DEFAULT_NAME: &str = "default";
const LONGEST_NAME: usize = 128;

#[derive(Debug, thiserror::Error)]
#[error(
    "{0:?} is no name for a team, which takes up to {LONGEST_NAME} letters, digits, `-`, `_` and \
     `.`, and begins with a letter or a digit"
)]
pub struct BadTeamName(String);

/// A name stays in memory for good, so only a teams file may bring a new one.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Team(Option<Intern<String>>);

impl Team {
    /// The team of all that names none. It sorts first.
    pub const DEFAULT: Team = Team(None);

    pub fn named(name: &str) -> Result<Team, BadTeamName> {
        Team::check_name(name)?;
        Ok(Team((name != DEFAULT_NAME).then(|| Intern::new(name.into()))))
    }

    pub fn check_name(name: &str) -> Result<(), BadTeamName> {
        let is_plain = |it: char| it.is_ascii_alphanumeric() || "-_.".contains(it);
        let begins_well = name.starts_with(|it: char| it.is_ascii_alphanumeric());
        if begins_well && name.len() <= LONGEST_NAME && name.chars().all(is_plain) {
            return Ok(());
        }
        Err(BadTeamName(name.chars().take(LONGEST_NAME + 1).collect()))
    }

    pub fn name(self) -> &'static str {
        self.0.map_or(DEFAULT_NAME, |name| name.as_ref())
    }

    pub fn is_default(&self) -> bool {
        self.0.is_none()
    }

    /// The oldest protocol version that can tell this team's things from others.
    pub fn protocol(self) -> u32 {
        if self.is_default() { 2 } else { 3 }
    }

    pub fn own<T>(self, name: T) -> InTeam<T> {
        InTeam { team: self, name }
    }
}

impl fmt::Display for Team {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl fmt::Debug for Team {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name().fmt(f)
    }
}

impl Serialize for Team {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.name().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Team {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Team, D::Error> {
        Team::named(&String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}

/// A name or a number that means something only within its team.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "Stored<T>", into = "Stored<T>")]
#[serde(bound(serialize = "T: Clone + Serialize"))]
pub struct InTeam<T> {
    pub team: Team,
    pub name: T,
}

/// The default team's names are stored bare, as protocol 2 has them.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Stored<T> {
    Bare(T),
    InTeam { team: Team, name: T },
}

impl<T> From<Stored<T>> for InTeam<T> {
    fn from(stored: Stored<T>) -> InTeam<T> {
        match stored {
            Stored::Bare(name) => Team::DEFAULT.own(name),
            Stored::InTeam { team, name } => team.own(name),
        }
    }
}

impl<T> From<InTeam<T>> for Stored<T> {
    fn from(InTeam { team, name }: InTeam<T>) -> Stored<T> {
        if team.is_default() { Stored::Bare(name) } else { Stored::InTeam { team, name } }
    }
}

/// Whose things a listing shows.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Scope {
    Team(Team),
    All,
}

impl Scope {
    pub const DEFAULT: Scope = Scope::Team(Team::DEFAULT);

    pub fn covers(self, team: Team) -> bool {
        self == Scope::All || self == Scope::Team(team)
    }
}
