//! The pieces that the page's sections are built from.

use std::time::Duration;

use maud::{Markup, html};
use tpucache_core::text::printable;
use tpucache_core::{Key, Time};
use tpucache_proto::v1::StatusResponse;

use super::view::{Subject, View};
use super::words;

/// A list is cut to this, unless the reader has asked for all.
const ROWS: usize = 10;

/// What every view of the page has.
pub(super) struct Page {
    /// Of the node that answers.
    pub name: String,
    pub status: StatusResponse,
    pub view: View,
    pub now: Time,
}

/// A card that holds one table.
#[derive(Default)]
pub(super) struct List<'a> {
    pub id: &'a str,
    pub title: &'a str,
    pub aside: Markup,
    /// Each is a column's class and its text.
    pub headings: &'a [(&'a str, &'a str)],
    pub if_none: &'a str,
    /// What to say below it, if there are more items than it was given.
    pub cut: Option<String>,
}

/// Users' text. Maud escapes its markup; this shows its control characters, and keeps its
/// direction of writing from turning its neighbours round.
pub(super) fn text(theirs: &str) -> Markup {
    html! { bdi { (printable(theirs)) } }
}

/// Text in which backticks mark commands.
pub(super) fn prose(words: &str) -> Markup {
    html! {
        @for (place, piece) in words.split('`').enumerate() {
            @if place % 2 == 1 { code { (text(piece)) } } @else { (text(piece)) }
        }
    }
}

/// A key or a name, on one line however long it is. A click selects all of it.
pub(super) fn name(theirs: &str) -> Markup {
    html! { span.name title=(printable(theirs)) { (text(theirs)) } }
}

pub(super) fn card(id: &str, title: &str, aside: Markup, body: Markup) -> Markup {
    html! { section.card id=(id) { header { h2 { (title) } p { (aside) } } (body) } }
}

/// One of the cards in a `dl.figures`.
pub(super) fn figure(id: &str, label: &str, value: String, detail: &str) -> Markup {
    html! { div.card id=(id) { dt { (label) } dd.value { (value) } dd { (text(detail)) } } }
}

pub(super) fn head(headings: &[(&str, &str)]) -> Markup {
    html! { thead { tr { @for (class, text) in headings { th class=(class) { (text) } } } } }
}

impl Page {
    pub(super) fn list<T>(&self, list: List, items: &[T], cells: impl Fn(&T) -> Markup) -> Markup {
        let shown = if self.view.all { items.len() } else { items.len().min(ROWS) };
        let body = html! {
            @if items.is_empty() {
                p.empty { (list.if_none) }
            } @else {
                div.scroll {
                    table { (head(list.headings)) @for item in &items[..shown] { tr { (cells(item)) } } }
                }
            }
            @if shown < items.len() || list.cut.is_some() {
                p.more {
                    @if shown < items.len() { (self.more(list.id, items.len() - shown)) }
                    @if let Some(cut) = list.cut { span.faint { (cut) } }
                }
            }
        };
        card(list.id, list.title, list.aside, body)
    }

    /// A link to the whole of the list with this id.
    pub(super) fn more(&self, id: &str, hidden: usize) -> Markup {
        let all = View { all: true, ..self.view.clone() }.link();
        html! { a href={ (all) "#" (id) } { "Show " (words::number(hidden as u64)) " more" } }
    }

    /// A key in its printed form. The link is apart from it, so that a click still selects it.
    pub(super) fn key(&self, team: &str, printed: &str) -> Markup {
        html! {
            (name(printed))
            @if let Ok(key) = Key::from_printed(printed) {
                a.open href=(self.link(team, Subject::Entry(key))) aria-label="Open this entry" {}
            }
            (self.team_tag(team))
        }
    }

    pub(super) fn job_link(&self, team: &str, job: &str) -> Markup {
        html! { a.clipped href=(self.link(team, Subject::Job(job.into()))) { (text(job)) } (self.team_tag(team)) }
    }

    /// Where the page shows all teams, it says whose each thing is.
    pub(super) fn team_tag(&self, team: &str) -> Markup {
        html! { @if self.status.sees_all_teams { span.tag { (text(team)) } } }
    }

    pub(super) fn link(&self, team: &str, subject: Subject) -> String {
        match self.status.sees_all_teams {
            true => self.view.link_in(Some(team), subject),
            false => self.view.link_to(subject),
        }
    }

    pub(super) fn since(&self, unix_ms: u64) -> Duration {
        self.now.since(Time(unix_ms))
    }
}
