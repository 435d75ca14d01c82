//! The biggest entries, and the most used.

use maud::{Markup, html};
use tpucache_core::Key;
use tpucache_proto::v1::EntryInfo;

use super::Page;
use super::parts::{card, name};
use super::words::{number, size};

const HEADINGS: [(&str, &str); 3] = [("", "Key"), ("number", "Size"), ("number", "Hits")];

impl Page {
    pub(super) fn biggest(&self) -> Markup {
        let if_none = match self.status.entries {
            0 => "The cache is empty. To fill it: tpucache run -- python train.py",
            _ => "No entry has any bytes.",
        };
        let table = self.ranking(&self.activity.biggest, |entry| entry.size, if_none);
        card("biggest", "Biggest entries", html! {}, table)
    }

    pub(super) fn most_used(&self) -> Markup {
        let table = self.ranking(&self.activity.most_used, |entry| entry.hits, "No hits yet.");
        card("most-used", "Most used entries", html! {}, table)
    }

    fn ranking(&self, entries: &[EntryInfo], by: fn(&EntryInfo) -> u64, if_none: &str) -> Markup {
        let most = entries.iter().map(by).max().unwrap_or_default();
        let cells = |entry: &EntryInfo| {
            let key = entry.key.clone().and_then(|key| Key::try_from(key).ok());
            html! {
                td {
                    div.line {
                        (name(&key.map(|key| key.to_string()).unwrap_or_default()))
                        @if entry.pinned { span.tag { "pinned" } }
                    }
                    progress value=(by(entry)) max=(most.max(1)) aria-hidden="true" {}
                }
                td.number { (size(entry.size)) }
                td.number { (number(entry.hits)) }
            }
        };
        self.table(&HEADINGS, entries, cells, if_none)
    }
}
