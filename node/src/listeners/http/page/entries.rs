//! Entries: the biggest, the most used, those that a search has found, and one by itself.

use maud::{Markup, html};
use tpucache_core::{Key, notes};
use tpucache_proto::v1::{EntryInfo, JobSummary, WhyResponse};

use super::parts::{List, Page, card, figure, name, text};
use super::words::{self, ago, number, size};

pub(super) const MOST_FOUND: usize = 500;

const HEADINGS: [(&str, &str); 3] = [("", "Key"), ("number", "Size"), ("number short", "Hits")];

impl Page {
    pub(super) fn biggest(&self, entries: &[EntryInfo]) -> Markup {
        let if_none = match self.status.entries {
            0 => "The cache is empty. To fill it: tpucache run -- python train.py",
            _ => "No entry has any bytes.",
        };
        let list = List { id: "biggest", title: "Biggest entries", if_none, ..List::default() };
        self.entries(list, entries, |entry| entry.size)
    }

    pub(super) fn most_used(&self, entries: &[EntryInfo]) -> Markup {
        let (id, title) = ("most-used", "Most used entries");
        let list = List { id, title, if_none: "No hits yet.", ..List::default() };
        self.entries(list, entries, |entry| entry.hits)
    }

    /// `count` is how many there are in all.
    pub(super) fn found(&self, entries: &[EntryInfo], count: usize) -> Markup {
        let list = List {
            id: "found",
            title: "Entries",
            aside: html! { (words::count(count as u64, "match", "matches")) },
            if_none: "No entry has all of those words in its key or its job.",
            cut: (count > entries.len())
                .then(|| format!("Only the first {MOST_FOUND} are listed.")),
            ..List::default()
        };
        self.entries(list, entries, |entry| entry.size)
    }

    /// Each has a bar, as long as its `measure`.
    pub(super) fn entries(
        &self,
        list: List,
        entries: &[EntryInfo],
        measure: fn(&EntryInfo) -> u64,
    ) -> Markup {
        let most = entries.iter().map(measure).max().unwrap_or_default();
        let cells = |entry: &EntryInfo| {
            let key = entry.key.clone().and_then(|key| Key::try_from(key).ok());
            html! {
                td {
                    div.line {
                        (self.key(&entry.team, &key.map(|key| key.to_string()).unwrap_or_default()))
                        @if entry.pinned { span.tag { "pinned" } }
                    }
                    progress value=(measure(entry)) max=(most.max(1)) aria-hidden="true" {}
                }
                td.number { (size(entry.size)) }
                td.number { (number(entry.hits)) }
            }
        };
        self.list(List { headings: &HEADINGS, ..list }, entries, cells)
    }

    /// `users` are the jobs that have used it.
    pub(super) fn entry(
        &self,
        key: &Key,
        entry: Option<EntryInfo>,
        why: &WhyResponse,
        users: &[JobSummary],
    ) -> Markup {
        let figures = |entry: &EntryInfo| {
            let compile_time = Some(notes::compile_time(&entry.notes)).filter(|it| !it.is_zero());
            let used = format!("last used {}", ago(self.since(entry.used_unix_ms)));
            html! {
                (figure("size", "Size", size(entry.size), if entry.pinned { "pinned" } else { "not pinned" }))
                (figure("hits", "Hits", number(entry.hits), &used))
                (figure("compile", "Compile time", compile_time.map_or(words::NOTHING.into(), words::duration), "as its job noted it"))
            }
        };
        let state = html! {
            div.prose { (name(&key.to_string())) @for reason in &why.state { p { (text(&reason.text)) } } }
        };
        let jobs = List {
            id: "users",
            title: "Jobs that use it",
            headings: &[("", "Job")],
            if_none: "No run on record has used it.",
            ..List::default()
        };
        let misses = List {
            id: "misses",
            title: "Its recent misses",
            if_none: "None is remembered.",
            ..List::default()
        };
        let notes = List {
            id: "notes",
            title: "Notes",
            headings: &[("third", "Name"), ("", "Value")],
            if_none: "It has none.",
            ..List::default()
        };
        let note = |(title, note): &(&String, &String)| {
            html! { td { (name(title)) } td { @for line in note.lines() { p { code { (text(line)) } } } } }
        };
        html! {
            (card("entry", "Entry", html! {}, state))
            @if let Some(entry) = &entry { dl.figures { (figures(entry)) } }
            (self.list(jobs, users, |job| html! { td { (self.job_link(&job.team, &job.name)) } }))
            (self.misses(misses, &why.misses))
            @if let Some(entry) = &entry { (self.list(notes, &Vec::from_iter(&entry.notes), note)) }
        }
    }
}
