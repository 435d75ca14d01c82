//! A token for each namespace of workers, so that one can be revoked without troubling the others.
//!
//! Pods see a changed Secret up to a minute and a half late. So a namespace that is admitted gets a
//! spare token that the nodes know already, and one whose access changes keeps its token.

use std::collections::BTreeMap;
use std::mem::take;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use tpucache_proto::{certs, token};

use super::credentials::Data;
use super::teams::{self, DEFAULT_TEAM, Member, Plan, SEEN_BY_ALL_AFTER, Terms};
use crate::resource::Access;

pub const TEAMS_KEY: &str = "teams.yaml";
const STATE_KEY: &str = "tokens.json";
const KEYS: [(Access, &str); 2] = [(Access::Write, "token"), (Access::Read, "read-token")];
const SPARES: usize = 32;
const ROLLED_OUT_AFTER: Duration = Duration::from_secs(86_400);

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Tokens {
    /// For the operator and administrators: one token a line, the current one first.
    own: BTreeMap<Access, String>,
    /// Those of the default team, and those of the others.
    namespaces: BTreeMap<String, (Access, String)>,
    #[serde(default)]
    members: BTreeMap<String, Member>,
    spares: BTreeMap<Access, Vec<String>>,
    shared: Option<Shared>,
    /// What each member's workers are given for now.
    #[serde(skip)]
    given: BTreeMap<String, String>,
    #[serde(skip)]
    teams: BTreeMap<String, Terms>,
}

/// Tokens that all namespaces were given alike. They are replaced in steps that every pod can follow.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Shared {
    lines: BTreeMap<Access, String>,
    since: SystemTime,
    /// Whether workers are still given the shared tokens, as they are until the nodes know the new
    /// ones.
    in_use: bool,
}

impl Tokens {
    /// Reads the tokens from the CA's Secret. If that was lost, it reads the copy in the nodes'
    /// Secret, so that the workers' tokens stay the same.
    pub fn renew(ca: &Data, nodes: &Data, plan: Plan, now: SystemTime) -> Tokens {
        let parse = |data: &Data| serde_json::from_str::<Tokens>(data.get(STATE_KEY)?).ok();
        let mut tokens = match parse(ca).or_else(|| parse(nodes)) {
            Some(kept) => Tokens { own: sound_lines(&[ca], &kept.own), ..kept },
            None => {
                let lines = sound_lines(&[ca, nodes], &BTreeMap::new());
                let shared =
                    (!lines.is_empty()).then_some(Shared { lines, since: now, in_use: true });
                Tokens { shared, ..Tokens::default() }
            }
        };
        tokens.shared = tokens.shared.and_then(|shared| {
            let age = now.duration_since(shared.since).unwrap_or_default();
            let lines = if age < 2 * SEEN_BY_ALL_AFTER { shared.lines } else { BTreeMap::new() };
            let in_use = age < SEEN_BY_ALL_AFTER;
            (age < ROLLED_OUT_AFTER).then_some(Shared { lines, in_use, ..shared })
        });
        let (mut plain, mut members) = (take(&mut tokens.namespaces), take(&mut tokens.members));
        for (namespace, (team, access)) in plan.namespaces {
            let (kept, member) =
                (plain.remove(&namespace).map(|it| it.1), members.remove(&namespace));
            if team == DEFAULT_TEAM {
                let kept = kept.or_else(|| Some(member?.given(now).into()));
                let spare = || tokens.spares.get_mut(&access)?.pop();
                let token = kept.or_else(spare).unwrap_or_else(certs::new_token);
                tokens.namespaces.insert(namespace, (access, token));
            } else {
                let member = Member::renew(member, kept, (team, access), &plan.rotation, now);
                tokens.given.insert(namespace.clone(), member.given(now).into());
                tokens.members.insert(namespace, member);
            }
        }
        tokens.teams = plan.teams;
        for (access, _) in KEYS {
            tokens.own.entry(access).or_insert_with(certs::new_token);
            // The oldest are taken first, since those have had time to reach the nodes.
            let spares = tokens.spares.entry(access).or_default();
            let new = Vec::from_iter((spares.len()..SPARES).map(|_| certs::new_token()));
            spares.splice(..0, new);
        }
        tokens
    }

    /// The token with which the operator calls the nodes.
    pub fn own(&self) -> &str {
        self.shared_in_use(Access::Write).unwrap_or_else(|| first(&self.own[&Access::Write]))
    }

    pub fn of_namespaces(&self) -> impl Iterator<Item = (&str, &str)> {
        let plain = self.namespaces.iter().map(|(namespace, (access, token))| {
            (namespace.as_str(), self.shared_in_use(*access).unwrap_or(token))
        });
        plain.chain(self.given.iter().map(|(namespace, token)| (&**namespace, &**token)))
    }

    pub fn of_authority(&self) -> Data {
        self.with_state(|access| self.own[&access].clone())
    }

    /// `tokens`, `read-tokens` and the teams file are what a node accepts. `token` and `read-token` are for people,
    /// but a node that has yet to be replaced since its cache shared tokens reads those.
    pub fn of_nodes(&self) -> Data {
        let accepted = |access| {
            let granted = self.namespaces.values().filter(|it| it.0 == access).map(|it| &it.1);
            let shared = self.shared.iter().filter_map(|shared| shared.lines.get(&access));
            let all = [&self.own[&access]]
                .into_iter()
                .chain(shared)
                .chain(granted)
                .chain(&self.spares[&access]);
            Vec::from_iter(all.flat_map(|lines| token::parse(lines))).join("\n")
        };
        let mut data =
            if self.shared.is_some() { self.with_state(accepted) } else { self.of_authority() };
        data.extend(KEYS.map(|(access, key)| (format!("{key}s"), accepted(access))));
        let admins = KEYS.map(|(access, _)| token::parse(&self.own[&access]).collect());
        data.insert(TEAMS_KEY.into(), teams::file(&self.teams, self.members.values(), admins));
        data
    }

    fn with_state(&self, lines: impl Fn(Access) -> String) -> Data {
        let state = (STATE_KEY.into(), serde_json::json!(self).to_string());
        KEYS.map(|(access, key)| (key.into(), lines(access))).into_iter().chain([state]).collect()
    }

    fn shared_in_use(&self, access: Access) -> Option<&str> {
        Some(first(self.shared.as_ref().filter(|shared| shared.in_use)?.lines.get(&access)?))
    }
}

fn first(lines: &str) -> &str {
    token::parse(lines).next().unwrap_or_default()
}

/// For each access, the first text that holds tokens, none of which would let a reader write.
fn sound_lines(secrets: &[&Data], kept: &BTreeMap<Access, String>) -> BTreeMap<Access, String> {
    let mut sound = BTreeMap::<Access, String>::new();
    for (access, key) in KEYS {
        let is_new =
            |it: &str| sound.values().all(|taken| token::parse(taken).all(|other| other != it));
        let is_sound = |text: &&String| {
            !first(text).is_empty()
                && token::parse(text).all(|it| token::is_valid(it) && is_new(it))
        };
        let mut texts = secrets.iter().filter_map(|data| data.get(key)).chain(kept.get(&access));
        let found = texts.find(is_sound).cloned();
        sound.extend(found.map(|text| (access, text)));
    }
    sound
}
