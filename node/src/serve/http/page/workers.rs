//! What workers are doing or waiting for: compiles, rendezvous, misses, and plugins that are off.

use std::time::Duration;

use maud::{Markup, html};
use tpucache_core::meeting::Ranks;
use tpucache_proto::v1::{Compile, Group, InactiveWorker, Miss};

use super::Page;
use super::parts::{card, name, text};
use super::words::{ago, duration, number};

/// By default a group's members start to warn after as long.
const STUCK_AFTER: Duration = Duration::from_secs(30);

impl Page {
    pub(super) fn compiles(&self) -> Markup {
        let cells = |compile: &Compile| {
            html! {
                td { (name(&compile.key)) small.clipped { (text(&compile.holder)) } }
                td.number { (duration(self.since(compile.since_unix_ms))) }
                td.number { (number(compile.waiters.into())) }
            }
        };
        let headings = [("", "Key"), ("number", "So far"), ("number", "Waiters")];
        let if_none = self.if_known("Nothing is being compiled.");
        let table = self.table(&headings, &self.activity.compiles, cells, if_none);
        card("compiles", "Compiles under way", html! {}, table)
    }

    pub(super) fn rendezvous(&self) -> Markup {
        let cells = |group: &Group| {
            let waited = Duration::from_millis(group.waited_ms);
            let arrived: usize = group.arrived.iter().map(|party| party.ranks.len()).sum();
            html! {
                td {
                    div.line {
                        (name(&group.name))
                        @if waited >= STUCK_AFTER { span.tag.bad { "stuck" } }
                    }
                    small { "missing " (Ranks(&group.missing_ranks)) }
                }
                td.number { (arrived) " of " (group.size) }
                td.number { (duration(waited)) }
            }
        };
        let headings = [("", "Group"), ("number", "Arrived"), ("number", "Waited")];
        let if_none = self.if_known("No group is waiting for a member.");
        let table = self.table(&headings, &self.status.groups, cells, if_none);
        card("rendezvous", "Waiting and stuck rendezvous", html! {}, table)
    }

    pub(super) fn misses(&self) -> Markup {
        // Every job has dozens of trivial ones, which must not push the others out of sight.
        let mut misses: Vec<&Miss> = self.activity.misses.iter().collect();
        misses.sort_by_key(|miss| miss.trivial);
        let cells = |miss: &&Miss| {
            html! {
                td { (name(&miss.key)) (origin(&miss.job, &miss.node)) }
                td.faint[miss.trivial] { @for reason in &miss.reasons { p { (text(&reason.text)) } } }
                td.number { (ago(self.since(miss.at_unix_ms))) }
            }
        };
        let headings = [("third", "Key"), ("", "Why"), ("number", "When")];
        let table = self.table(&headings, &misses, cells, "No lookup has missed lately.");
        card("misses", "Recent misses", html! { "More: " code { "tpucache why KEY" } }, table)
    }

    /// Left out while there are none.
    pub(super) fn inactive_workers(&self) -> Markup {
        let workers = &self.activity.inactive_workers;
        let cells = |worker: &InactiveWorker| {
            html! {
                td { (name(&worker.worker)) (origin(&worker.job, &worker.node)) }
                td { (text(&worker.problem)) }
                td.number { (ago(self.since(worker.at_unix_ms))) }
            }
        };
        let headings = [("third", "Worker"), ("", "Why"), ("number", "When")];
        let (aside, table) =
            (html! { "Their plugin is inactive" }, self.table(&headings, workers, cells, ""));
        html! { @if !workers.is_empty() { (card("inactive", "Workers without the cache", aside, table)) } }
    }

    fn if_known(&self, that_there_are_none: &'static str) -> &'static str {
        self.status.leader().map_or("Only a leader knows.", |_| that_there_are_none)
    }
}

fn origin(job: &str, place: &str) -> Markup {
    html! { small.clipped { @if !job.is_empty() { (text(job)) " · " } (text(place)) } }
}
