//! What each team uses of the cache, and what it has gained.

use std::time::Duration;

use maud::{Markup, html};
use tpucache_proto::v1::TeamStatus;

use super::parts::{List, Page, text};
use super::view::Subject;
use super::words::{duration, number, size};

impl Page {
    /// Left out in a cluster without teams.
    pub(super) fn teams(&self) -> Markup {
        let mut teams = Vec::from_iter(&self.status.teams);
        teams.sort_by_key(|team| std::cmp::Reverse(team.bytes));
        let cells = |team: &&TeamStatus| {
            let totals = team.totals.unwrap_or_default();
            html! {
                td {
                    a.clipped href=(self.link(&team.name, Subject::Cluster)) { (text(&team.name)) }
                    progress value=(team.bytes) max=(team.share_bytes.max(1)) aria-hidden="true" {}
                }
                td.number.wide { (number(team.entries)) }
                td.number { (size(team.bytes)) }
                td.number { (size(team.share_bytes)) }
                td.number.wide { (number(totals.hits)) }
                td.number { (duration(Duration::from_secs_f64(totals.saved_seconds))) }
            }
        };
        let headings = &[
            ("", "Team"),
            ("number wide", "Entries"),
            ("number", "Programs"),
            ("number", "Share"),
            ("number wide", "Hits"),
            ("number", "Saved"),
        ];
        let list = List { id: "teams", title: "Teams", headings, ..List::default() };
        html! { @if teams.is_empty() { div #teams hidden {} } @else { (self.list(list, &teams, cells)) } }
    }
}
