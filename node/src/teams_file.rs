//! `--teams-file`: the teams with their tokens and terms, and the admins.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, bail, ensure};
use bytesize::ByteSize;
use serde::Deserialize;
use serde_saphyr::Spanned;
use tpucache_core::access::{Access, Bearer, Keyring, Terms};
use tpucache_core::{Digest, Team, limits};
use tpucache_proto::token;

type Words = Option<Vec<Spanned<String>>>;

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TeamsFile {
    teams: Option<BTreeMap<Name, Option<Section>>>,
    admins: Option<Admins>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(from = "Spanned<String>")]
struct Name {
    text: String,
    line: u64,
}

impl From<Spanned<String>> for Name {
    fn from(name: Spanned<String>) -> Name {
        Name { line: name.referenced.line(), text: name.value }
    }
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Section {
    tokens: Words,
    read_tokens: Words,
    reads: Words,
    share: Option<Spanned<String>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Admins {
    tokens: Words,
    read_tokens: Words,
}

impl TeamsFile {
    pub fn parse(text: &str) -> Result<TeamsFile> {
        // A snippet of the file would put tokens in the log.
        let options = serde_saphyr::options! { with_snippet: false };
        let file: Option<TeamsFile> = serde_saphyr::from_str_with_options(text, options)?;
        let file = file.unwrap_or_default();
        ensure!(
            file.sections().next().is_some() || file.admins.is_some(),
            "line 1: it names no team"
        );
        limits::TEAMS.check(file.sections().count() as u64)?;
        Ok(file)
    }

    /// `of_default` are the tokens of the token files. One that is an admin's too stays an admin's.
    pub fn keyring(&self, of_default: &[(Digest, Access)]) -> Result<Keyring> {
        let mut keyring = Keyring::locked();
        if let Some(Admins { tokens, read_tokens }) = &self.admins {
            add_tokens(&mut keyring, Bearer::Admin, [tokens, read_tokens])?;
        }
        for &(hash, access) in of_default {
            _ = keyring.add_token(hash, Bearer::Member(Team::DEFAULT), access);
        }
        let empty = Section::default();
        for (Name { text, line }, section) in self.sections() {
            let team = Team::named(text).with_context(|| format!("line {line}"))?;
            let Section { tokens, read_tokens, reads, share } = section.as_ref().unwrap_or(&empty);
            add_tokens(&mut keyring, Bearer::Member(team), [tokens, read_tokens])?;
            let reads =
                reads.iter().flatten().map(|name| self.team(name).with_context(|| at(name)));
            let mut reads = reads.collect::<Result<Vec<_>>>()?;
            reads.retain(|&other| other != team);
            limits::READS.check(reads.len() as u64).with_context(|| format!("line {line}"))?;
            let share = share.as_ref().map(|it| size(&it.value).with_context(|| at(it)));
            keyring.add_team(team, Terms { reads: reads.into(), share: share.transpose()? });
        }
        Ok(keyring)
    }

    fn sections(&self) -> impl Iterator<Item = (&Name, &Option<Section>)> {
        self.teams.iter().flatten()
    }

    fn team(&self, Spanned { value: name, .. }: &Spanned<String>) -> Result<Team> {
        let is_known =
            name == Team::DEFAULT.name() || self.sections().any(|(it, _)| it.text == *name);
        ensure!(
            is_known,
            "`reads` names {:?}, which is no team of this file",
            limits::abridge(name)
        );
        Ok(Team::named(name)?)
    }
}

fn add_tokens(keyring: &mut Keyring, bearer: Bearer, [write, read]: [&Words; 2]) -> Result<()> {
    for (tokens, access) in [(write, Access::Write), (read, Access::Read)] {
        for given in tokens.iter().flatten() {
            let (line, text) = (at(given), given.value.trim());
            ensure!(!text.is_empty(), "{line}: a token cannot be empty");
            ensure!(token::is_valid(text), "{line}: a token must be plain ASCII text");
            match keyring.add_token(Digest::of(text.as_bytes()), bearer, access) {
                Ok(()) => {}
                Err(Bearer::Admin) => bail!("{line}: this token is an admin's already"),
                Err(Bearer::Member(team)) => bail!("{line}: this token is team {team}'s already"),
            }
        }
    }
    Ok(())
}

fn size(text: &str) -> Result<u64> {
    let bytes = text.trim().parse().ok().map(|ByteSize(bytes)| bytes).filter(|&bytes| bytes > 0);
    bytes.ok_or_else(|| anyhow!("`share` must be a size above zero, such as 200Gi or 500MB"))
}

fn at<T>(value: &Spanned<T>) -> String {
    format!("line {}", value.referenced.line())
}
