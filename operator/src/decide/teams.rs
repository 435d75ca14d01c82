//! The tokens of the namespaces that are in teams, and the nodes' teams file.
//!
//! Such a namespace gets no spare token, since the nodes would take that for the default team's.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tpucache_core::limits;
use tpucache_proto::certs;

use crate::resource::Access;

pub const DEFAULT_TEAM: &str = "default";
/// Pods see a changed Secret up to a minute and a half late.
pub(super) const SEEN_BY_ALL_AFTER: Duration = Duration::from_secs(120);
const TOKEN_LASTS: Duration = Duration::from_secs(30 * 86_400);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Terms {
    pub reads: Vec<String>,
    pub share: Option<u64>,
}

/// What a cache's rules ask for.
#[derive(Default)]
pub struct Plan {
    /// Each admitted namespace with its team and its access.
    pub namespaces: BTreeMap<String, (String, Access)>,
    pub teams: BTreeMap<String, Terms>,
    /// A new value has every member's token replaced.
    pub rotation: String,
}

/// A namespace of a team other than `default`.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Member {
    team: String,
    access: Access,
    token: String,
    made: SystemTime,
    rotation: String,
    /// The token before. Workers keep it until the nodes know the new one, and the nodes until
    /// the workers have that.
    old: Option<String>,
}

impl Member {
    /// `kept` is the token that the namespace has had in the default team, if any.
    pub fn renew(
        old: Option<Member>,
        kept: Option<String>,
        (team, access): (String, Access),
        rotation: &str,
        now: SystemTime,
    ) -> Member {
        let new = |token, old| Member {
            team: team.clone(),
            access,
            token,
            made: now,
            rotation: rotation.into(),
            old,
        };
        let Some(member) = old else { return new(kept.unwrap_or_else(certs::new_token), None) };
        let age = member.age(now);
        if age >= 2 * SEEN_BY_ALL_AFTER || member.old.is_none() {
            if age >= TOKEN_LASTS || member.rotation != rotation {
                return new(certs::new_token(), Some(member.token));
            }
            return Member { team, access, old: None, ..member };
        }
        Member { team, access, ..member }
    }

    /// The token that its workers are given.
    pub fn given(&self, now: SystemTime) -> &str {
        self.old.as_ref().filter(|_| self.age(now) < SEEN_BY_ALL_AFTER).unwrap_or(&self.token)
    }

    fn age(&self, now: SystemTime) -> Duration {
        now.duration_since(self.made).unwrap_or_default()
    }
}

/// `admins` are the write tokens and the read tokens that see all teams. JSON is YAML too.
pub(super) fn file<'a>(
    teams: &BTreeMap<String, Terms>,
    members: impl Iterator<Item = &'a Member>,
    [write, read]: [Vec<&str>; 2],
) -> String {
    let mut tokens = BTreeMap::<(&str, Access), Vec<&String>>::new();
    for member in members {
        let accepted = [&member.token].into_iter().chain(&member.old);
        tokens.entry((&member.team, member.access)).or_default().extend(accepted);
    }
    let section = |(name, Terms { reads, share }): (&String, &Terms)| {
        // The nodes refuse a file that reads an unknown team, and a namespace's comes and goes.
        let known = reads.iter().filter(|it| teams.contains_key(*it) || *it == DEFAULT_TEAM);
        let section = json!({
            "tokens": tokens.get(&(name, Access::Write)),
            "readTokens": tokens.get(&(name, Access::Read)),
            "reads": Vec::from_iter(known.take(limits::READS.most as usize)),
            "share": share.map(|bytes| bytes.to_string()),
        });
        (name.clone(), section)
    };
    let teams: Value = teams.iter().map(section).collect();
    format!("{:#}", json!({ "teams": teams, "admins": { "tokens": write, "readTokens": read } }))
}
