//! The pieces that the page's sections are built from.

use std::time::Duration;

use maud::{Markup, html};
use tpucache_core::Time;

use super::view::View;
use super::{Page, words};

/// A list is cut to this, unless the reader has asked for all.
const ROWS: usize = 10;

/// Users' text. Maud escapes its markup; this shows its control characters, and keeps its
/// direction of writing from turning its neighbours round.
pub(super) fn text(theirs: &str) -> Markup {
    html! {
        bdi {
            @for character in theirs.chars() {
                @if character.is_control() { (character.escape_default()) } @else { (character) }
            }
        }
    }
}

/// A key or a name, on one line however long it is. A click selects all of it.
pub(super) fn name(theirs: &str) -> Markup {
    html! { span.name title=(theirs) { (text(theirs)) } }
}

pub(super) fn card(id: &str, title: &str, aside: Markup, body: Markup) -> Markup {
    html! { section.card id=(id) { header { h2 { (title) } p { (aside) } } (body) } }
}

/// What to say of a list that is empty.
pub(super) fn empty(why: &str) -> Markup {
    html! { p.empty { (why) } }
}

/// A heading is the column's class and its text.
pub(super) fn head(headings: &[(&str, &str)]) -> Markup {
    html! { thead { tr { @for (class, text) in headings { th class=(class) { (text) } } } } }
}

impl Page {
    pub(super) fn table<T>(
        &self,
        headings: &[(&str, &str)],
        items: &[T],
        cells: impl Fn(&T) -> Markup,
        if_none: &str,
    ) -> Markup {
        let shown = if self.view.all { items.len() } else { items.len().min(ROWS) };
        html! {
            @if items.is_empty() {
                (empty(if_none))
            } @else {
                div.scroll {
                    table { (head(headings)) @for item in &items[..shown] { tr { (cells(item)) } } }
                }
            }
            @if shown < items.len() { p.more { (self.more(items.len() - shown)) } }
        }
    }

    pub(super) fn more(&self, hidden: usize) -> Markup {
        let all = View { all: true, ..self.view };
        html! { a href=(all.link()) { "Show " (words::number(hidden as u64)) " more" } }
    }

    pub(super) fn since(&self, unix_ms: u64) -> Duration {
        self.now.since(Time(unix_ms))
    }
}
