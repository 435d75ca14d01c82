//! The top of the page and its foot: which node this is, what is wrong, and the main figures.

use maud::{Markup, html};
use tpucache_core::Epoch;

use super::nodes::role;
use super::parts::{Page, figure, name, prose, text};
use super::view::{REFRESH_SECONDS, Subject, View};
use super::words::{self, count, number, size};

impl Page {
    pub(super) fn masthead(&self) -> Markup {
        let me = self.status.nodes.iter().find(|node| node.id == self.status.id);
        let query =
            if let Subject::Search(query) = &self.view.subject { Some(query) } else { None };
        let toggled = View { paused: !self.view.paused, ..self.view.clone() }.link();
        html! {
            header.masthead {
                img src="icon.svg" alt="";
                h1 { a href=(self.view.link_in(None, Subject::Cluster)) { "tpucache" } }
                (name(&self.name))
                @if let Some(me) = me { (role(me)) }
                form action="search" role="search" {
                    input type="search" name="q" value=[query] placeholder="Search entries" aria-label="Search entries by key or job";
                    @if let Some(team) = &self.view.team { input type="hidden" name="team" value=(team); }
                    @if self.view.paused { input type="hidden" name="paused"; }
                }
                p {
                    strong #stale hidden { "The node does not answer · " }
                    @if self.view.paused {
                        "Paused · " a href=(toggled) { "Resume" }
                    } @else {
                        "Refreshes every " (REFRESH_SECONDS) " s · " a href=(toggled) { "Pause" }
                    }
                }
            }
        }
    }

    pub(super) fn alarms(&self) -> Markup {
        let alarm = |what: &str, detail: Markup| {
            html! { p.alarm role="alert" { strong { (text(what)) } " " (detail) } }
        };
        let status = &self.status;
        html! {
            @if status.cluster.is_none() {
                (alarm("This node has not joined a cluster.", html! {
                    "No node of " code { "--join" } " has answered."
                }))
            }
            @if let Some((what, remedy)) = status.quorum_trouble() {
                (alarm(&what, prose(&remedy)))
            }
            @if let Some(problem) = &status.problem {
                (alarm("This node serves only local hits:", text(problem)))
            }
            @if let Some(problem) = status.object_store.as_ref().and_then(|it| it.problem.as_ref()) {
                (alarm("The object store is failing:", text(problem)))
            }
        }
    }

    pub(super) fn figures(&self) -> Markup {
        let status = &self.status;
        let lookups = status.lookups();
        let up = status.nodes.iter().filter(|node| node.up).count() as u64;
        let nodes_up = format!("{} of {}", number(up), number(status.nodes.len() as u64));
        let leader = status.leader().map(|leader| format!("led by {}", leader.name));
        let leader = leader.unwrap_or("as far as this node knows".into());
        let programs = format!("{} of programs", size(status.catalog_bytes));
        html! {
            dl.figures {
                (figure("saved", "Time saved", words::saved(lookups), "in jobs' wall time"))
                (figure("hit-rate", "Hit rate", words::hit_rate(lookups), &words::outcomes(lookups)))
                (figure("entries", "Entries", number(status.entries), &programs))
                (figure("nodes-up", "Nodes up", nodes_up, &leader))
            }
        }
    }

    pub(super) fn footer(&self) -> Markup {
        let status = &self.status;
        html! {
            footer {
                span { "tpucache " (status.version) }
                span { (size(status.used_bytes)) " of " (size(status.capacity)) " used here" }
                span { (count(status.fingerprints, "fingerprint", "fingerprints")) }
                @if let Some((cluster, epoch)) = status.cluster.as_ref().zip(status.epoch) {
                    span { "cluster " (text(cluster)) ", epoch " (Epoch::from(epoch)) }
                }
                @if let Some(store) = &status.object_store {
                    span { (text(&store.url)) ", " (count(store.pending, "change", "changes")) " behind" }
                }
                a href="metrics" { "Metrics" }
            }
        }
    }
}
