//! The top of the page and its foot: which node this is, what is wrong, and the main figures.

use maud::{Markup, html};
use tpucache_core::Epoch;
use tpucache_proto::v1::NodeStatus;

use super::nodes::role;
use super::parts::{name, text};
use super::view::View;
use super::words::{self, count, number, size};
use super::{Page, REFRESH_SECONDS};

impl Page {
    pub(super) fn masthead(&self) -> Markup {
        let me = self.status.nodes.iter().find(|node| node.id == self.status.id);
        let toggled = View { paused: !self.view.paused, ..self.view }.link();
        html! {
            header.masthead {
                img src="icon.svg" alt="";
                h1 { "tpucache" }
                (name(&self.name))
                @if let Some(me) = me { (role(me)) }
                p {
                    @if self.view.paused {
                        "Paused · " a href=(toggled) { "Resume" }
                    } @else {
                        "Reloads every " (REFRESH_SECONDS) " s · " a href=(toggled) { "Pause" }
                    }
                }
            }
        }
    }

    pub(super) fn alarms(&self) -> Markup {
        let alarm = |what: &str, detail: Markup| {
            html! { p.alarm role="alert" { strong { (what) } " " (detail) } }
        };
        let status = &self.status;
        html! {
            @if status.cluster.is_none() {
                (alarm("This node has not joined a cluster.", html! {
                    "No node of " code { "--join" } " has answered."
                }))
            } @else if status.leader().is_none() {
                (alarm("No leader is in reach.", html! {
                    "This node serves only what it holds, and shows only what it has seen itself. "
                    "If most voters are gone for good, run " code { "tpucache recover" } "."
                }))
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
        let figure = |id: &str, label: &str, value: String, detail: String| {
            html! { div.card id=(id) { dt { (label) } dd.value { (value) } dd { (detail) } } }
        };
        let status = &self.status;
        let lookups = NodeStatus::lookups(&status.nodes);
        let up = status.nodes.iter().filter(|node| node.up).count() as u64;
        let nodes_up = format!("{} of {}", number(up), number(status.nodes.len() as u64));
        let (since, leader) = match status.leader() {
            Some(leader) => ("since the nodes started", format!("led by {}", leader.name)),
            None => ("on this node, since it started", "as far as this node knows".into()),
        };
        let programs = format!("{} of programs", size(status.catalog_bytes));
        html! {
            dl.figures {
                (figure("saved", "Compile time saved", words::saved(lookups), since.into()))
                (figure("hit-rate", "Hit rate", words::hit_rate(lookups), words::outcomes(lookups)))
                (figure("entries", "Entries", number(status.entries), programs))
                (figure("nodes-up", "Nodes up", nodes_up, leader))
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
