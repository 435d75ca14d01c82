//! What the catalog says of an entry, as a row, a description and JSON.

use std::{io, iter};

use anyhow::Result;
use serde_json::{Value, json};
use tpucache_client::{Client, v1};
use tpucache_core::{Key, Team, notes};

use crate::directory::imported_from;
use crate::output::{self, age, size};

pub struct Listed {
    pub key: Key,
    pub info: v1::EntryInfo,
}

impl Listed {
    pub fn new(mut info: v1::EntryInfo) -> Result<Listed> {
        Ok(Listed { key: info.key.take().unwrap_or_default().try_into()?, info })
    }

    /// By its key as `ls` shows it. Like a `get`, it needs the leader only to confirm a miss.
    pub async fn find(shown: &str, client: &Client) -> Result<Option<Listed>> {
        Key::plain(shown)?;
        // The printed form of a key with constants escapes its prefix, and goes on after it.
        let start = shown.split(['|', '\\']).next().unwrap_or_default();
        for entry in client.list(start).await?.into_iter().map(Listed::new) {
            if entry.as_ref().is_ok_and(|entry| entry.shown_key() == shown) {
                return entry.map(Some);
            }
        }
        client.describe(&shown.into()).await?.map(Listed::new).transpose()
    }

    pub fn shown_key(&self) -> String {
        shown(&self.key)
    }

    pub fn client_key(&self) -> tpucache_client::Key {
        tpucache_client::Key::of(&self.key)
    }

    fn as_row(&self) -> [String; 9] {
        let info = &self.info;
        let compile = Some(notes::compile_time(&info.notes)).filter(|span| !span.is_zero());
        let unused = if info.pinned { "pinned".into() } else { age(info.used_unix_ms) };
        [
            info.uid.to_string(),
            size(info.size),
            compile.map_or("-".into(), |span| output::seconds(span.as_secs_f64())),
            info.hits.to_string(),
            age(info.created_unix_ms),
            unused,
            info.team.clone(),
            info.notes.get(notes::JOB).cloned().unwrap_or("-".into()),
            self.shown_key(),
        ]
    }

    pub fn as_json(&self) -> Value {
        let Listed { key, info } = self;
        let part = |part: &str| (!part.is_empty()).then(|| part.to_owned());
        json!({
            "key": self.shown_key(),
            "team": part(&info.team),
            "job": info.notes.get(notes::JOB),
            "host": part(&info.host),
            "uid": info.uid,
            "size": info.size,
            "cores": info.cores,
            "created_unix_ms": info.created_unix_ms,
            "used_unix_ms": info.used_unix_ms,
            "pinned": info.pinned,
            "hits": info.hits,
            "function": part(&info.function),
            "prefix": key.prefix(),
            "session_handle": part(key.session_handle()),
            "const_fingerprint": part(key.const_fingerprint()),
            "imported_from": imported_from(info),
            "notes": info.notes,
        })
    }

    pub fn print(&self, users: &[String]) -> io::Result<()> {
        let info = &self.info;
        let known = |fact: &str| if fact.is_empty() { "-" } else { fact }.to_owned();
        let facts = [
            ("key", self.shown_key()),
            ("uid", info.uid.to_string()),
            ("size", format!("{} ({} bytes)", size(info.size), info.size)),
            ("cores", info.cores.to_string()),
            ("hits", info.hits.to_string()),
            ("created", format!("{} ago", age(info.created_unix_ms))),
            ("used", format!("{} ago", age(info.used_unix_ms))),
            ("pinned", if info.pinned { "yes" } else { "no" }.into()),
            ("team", known(&info.team)),
            ("job", known(info.notes.get(notes::JOB).map_or("", String::as_str))),
            ("host", known(&info.host)),
            ("used by", known(&users.join(", "))),
        ];
        let origin = imported_from(info).map(|dir| {
            ("origin", format!("imported by `tpucache import` from the JAX cache {dir}"))
        });
        output::columns(facts.into_iter().chain(origin).map(|(name, fact)| [name.into(), fact]))?;
        if info.notes.is_empty() {
            return Ok(());
        }
        output::line("")?;
        let rows = info.notes.iter().flat_map(|(name, note)| {
            let names = [name.clone()].into_iter().chain(iter::repeat(String::new()));
            names.zip(note.split('\n')).map(|(name, line)| [name, line.into()])
        });
        output::table(["NOTE", "VALUE"], rows)
    }
}

/// A plain key is shown as `get` takes it.
pub fn shown(key: &Key) -> String {
    if key.is_plain() { key.prefix().into() } else { key.to_string() }
}

pub fn print_table(entries: &[Listed], with_uids: bool) -> io::Result<()> {
    let header = ["UID", "SIZE", "COMPILE", "HITS", "AGE", "UNUSED", "TEAM", "JOB", "KEY"];
    let with_teams = names_teams(entries.iter().map(|entry| &entry.info.team));
    let hidden = [("UID", with_uids), ("TEAM", with_teams)].into_iter().filter(|(_, shown)| !shown);
    let hidden = Vec::from_iter(hidden.map(|(heading, _)| heading));
    output::table_without(&hidden, header, entries.iter().map(Listed::as_row))
}

/// Whether a list of these teams' things needs to say whose each is.
pub fn names_teams<'a>(mut teams: impl Iterator<Item = &'a String>) -> bool {
    teams.any(|team| !team.is_empty() && team != Team::DEFAULT.name())
}
