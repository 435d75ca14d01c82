//! What workers are doing or waiting for: compiles, rendezvous, misses, and plugins that are off.

use std::time::Duration;

use maud::{Markup, html};
use tpucache_core::limits::LISTED;
use tpucache_core::meeting::Ranks;
use tpucache_core::why::About;
use tpucache_proto::v1::{Compile, Group, InactiveWorker, Miss};

use super::parts::{List, Page, name, text};
use super::words::{ago, duration, number};

/// By default a group's members start to warn after as long.
const STUCK_AFTER: Duration = Duration::from_secs(30);

impl Page {
    pub(super) fn compiles(&self, compiles: &[Compile]) -> Markup {
        let cells = |compile: &Compile| {
            html! {
                td { div.line { (name(&compile.key)) } small { (text(&compile.holder)) } }
                td.number { (duration(self.since(compile.since_unix_ms))) }
                td.number { (number(compile.waiters.into())) }
            }
        };
        let list = List {
            id: "compiles",
            title: "Compiles under way",
            headings: &[("", "Key"), ("number", "So far"), ("number short", "Waiters")],
            if_none: self.if_known("Nothing is being compiled."),
            cut: only_the("longest", compiles.len()),
            ..List::default()
        };
        self.list(list, compiles, cells)
    }

    pub(super) fn rendezvous(&self) -> Markup {
        let cells = |group: &Group| {
            let waited = Duration::from_millis(group.waited_ms);
            let arrived: usize = group.arrived.iter().map(|party| party.ranks.len()).sum();
            html! {
                td {
                    div.line {
                        (name(&group.name)) (self.team_tag(&group.team))
                        @if waited >= STUCK_AFTER { span.tag.bad { "stuck" } }
                    }
                    small { "missing " (Ranks(&group.missing_ranks)) }
                }
                td.number { (arrived) " of " (group.size) }
                td.number { (duration(waited)) }
            }
        };
        let list = List {
            id: "rendezvous",
            title: "Waiting and stuck rendezvous",
            headings: &[("", "Group"), ("number", "Arrived"), ("number", "Waited")],
            if_none: self.if_known("No group is waiting for a member."),
            cut: only_the("longest", self.status.groups.len()),
            ..List::default()
        };
        self.list(list, &self.status.groups, cells)
    }

    pub(super) fn recent_misses(&self, misses: &[Miss]) -> Markup {
        let list = List {
            id: "misses",
            title: "Recent misses",
            aside: html! { "More: " code { "tpucache why KEY" } },
            if_none: "No lookup has missed lately.",
            cut: only_the_latest(misses, &About::Lately),
            ..List::default()
        };
        self.misses(list, misses)
    }

    pub(super) fn misses(&self, list: List, misses: &[Miss]) -> Markup {
        let cut = list.cut.or_else(|| only_the_latest(misses, &About::Job(String::new())));
        // Every job has dozens of trivial ones, which must not push the others out of sight.
        let mut misses = Vec::from_iter(misses);
        misses.sort_by_key(|miss| miss.trivial);
        let cells = |miss: &&Miss| {
            html! {
                td { div.line { (self.key(&miss.team, &miss.key)) } (origin(&miss.job, &miss.node)) }
                td.faint[miss.trivial] {
                    @for reason in &miss.reasons { p { (text(&reason.text)) } }
                    @if !miss.nearest_job.is_empty() { small { "compared with job " (text(&miss.nearest_job)) } }
                }
                td.number { (ago(self.since(miss.at_unix_ms))) }
            }
        };
        let headings = &[("third", "Key"), ("", "Why"), ("number", "When")];
        self.list(List { headings, cut, ..list }, &misses, cells)
    }

    /// Left out while there are none.
    pub(super) fn inactive_workers(&self, workers: &[InactiveWorker]) -> Markup {
        let cells = |worker: &InactiveWorker| {
            html! {
                td { (name(&worker.worker)) (origin(&worker.job, &worker.node)) }
                td { @if worker.limited { strong { "Limited: " } } (text(&worker.problem)) }
                td.number { (ago(self.since(worker.at_unix_ms))) }
            }
        };
        let list = List {
            id: "inactive",
            title: "Workers without the cache",
            aside: html! { "Their plugin is inactive or limited" },
            headings: &[("third", "Worker"), ("", "Why"), ("number", "When")],
            if_none: "",
            cut: only_the("latest", workers.len()),
        };
        html! { @if workers.is_empty() { div #inactive hidden {} } @else { (self.list(list, workers, cells)) } }
    }

    fn if_known(&self, that_there_are_none: &'static str) -> &'static str {
        self.status.leader().map_or("Only a leader knows.", |_| that_there_are_none)
    }
}

fn only_the(which: &str, listed: usize) -> Option<String> {
    (listed >= LISTED).then(|| format!("Only the {LISTED} {which} are listed."))
}

fn only_the_latest(misses: &[Miss], about: &About) -> Option<String> {
    let ([most, most_trivial], trivial) =
        (about.most_listed(), misses.iter().filter(|it| it.trivial).count());
    (misses.len() - trivial >= most || trivial >= most_trivial).then(|| {
        format!("Only the latest {most} are listed, and {most_trivial} of small programs.")
    })
}

/// After a long job's name, the node's gets a line of its own.
fn origin(job: &str, node: &str) -> Markup {
    html! {
        small.line {
            @if !job.is_empty() { span.clipped { (text(job)) } }
            span.clipped.host { "on " (text(node)) }
        }
    }
}
