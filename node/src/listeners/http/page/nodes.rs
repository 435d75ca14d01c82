//! The nodes, slice by slice.

use std::collections::BTreeMap;

use maud::{Markup, html};
use tpucache_core::uplink::Lookups;
use tpucache_proto::v1::NodeStatus;

use super::parts::{Page, card, head, name, text};
use super::words::{self, count, number};

/// In a bigger cluster, most mirrors are only counted.
const LIST_ALL_UP_TO: usize = 64;
/// A slice's hosts tend to fail together, so a few of them stand for the rest.
const TROUBLED_PER_SLICE: usize = 3;

/// A phone has room for the first three.
const HEADINGS: [(&str, &str); 8] = [
    ("", "Node"),
    ("role", "Role"),
    ("state", "State"),
    ("number wide", "Blobs"),
    ("number wide", "Room"),
    ("number wide", "Hit rate"),
    ("number wide", "Version"),
    ("address wide", "Address"),
];

impl Page {
    pub(super) fn nodes(&self) -> Markup {
        // A node that was given no failure domain is its own, and those are listed together.
        let mut slices: BTreeMap<Option<&str>, Vec<&NodeStatus>> = BTreeMap::new();
        for node in &self.status.nodes {
            let slice = Some(node.failure_domain.as_str()).filter(|&slice| slice != node.name);
            slices.entry(slice).or_default().push(node);
        }
        let table = html! {
            div.scroll {
                table { (head(&HEADINGS)) @for (slice, nodes) in slices { (self.slice(slice, &nodes)) } }
            }
        };
        card("nodes", "Nodes by slice", html! {}, table)
    }

    fn slice(&self, slice: Option<&str>, nodes: &[&NodeStatus]) -> Markup {
        let listed = self.worth_listing(nodes);
        let counted = nodes.len() - listed.len();
        let down = nodes.iter().filter(|node| self.state(node) == "down").count() as u64;
        let lookups = NodeStatus::lookups(nodes.iter().copied());
        html! {
            tbody {
                tr.slice {
                    th colspan="3" scope="rowgroup" {
                        div.line {
                            @if let Some(slice) = slice { (name(slice)) } @else { "In no slice" }
                            small { (count(nodes.len() as u64, "node", "nodes")) }
                            @if down > 0 { span.tag.bad { (number(down)) " down" } }
                            @if counted > 0 { small { (self.more("nodes", counted)) } }
                        }
                    }
                    td.wide colspan="2" {}
                    (hit_rate(lookups))
                    td.wide colspan="2" {}
                }
                @for node in listed { (self.node(node)) }
            }
        }
    }

    fn node(&self, node: &NodeStatus) -> Markup {
        let state = self.state(node);
        html! {
            tr.node {
                td {
                    div.line {
                        (name(&node.name))
                        @if node.id == self.status.id { small { "this node" } }
                    }
                }
                td { (role(node)) @if node.stable { " " span.tag { "stable" } } }
                td { span.key.(state) { (state) } }
                @for figure in [number(node.blobs), words::size(node.room_bytes)] {
                    td.number.wide { @if node.up { (figure) } @else { (words::NOTHING) } }
                }
                (hit_rate(NodeStatus::lookups([node])))
                td.number.wide.skewed[node.version != self.status.version] { (text(&node.version)) }
                td.address.wide { (name(&node.address)) }
            }
        }
    }

    fn state(&self, node: &NodeStatus) -> &'static str {
        match self.status.leader() {
            _ if node.leaving => "leaving",
            Some(_) if !node.up => "down",
            Some(_) if !node.caught_up => "joining",
            None if !node.up => "unknown",
            _ => "up",
        }
    }

    fn worth_listing<'a>(&self, nodes: &[&'a NodeStatus]) -> Vec<&'a NodeStatus> {
        let all = self.view.all || self.status.nodes.len() <= LIST_ALL_UP_TO;
        let always = |node: &&NodeStatus| all || node.id == self.status.id || node.votes();
        let (mut listed, mirrors): (Vec<_>, Vec<_>) = nodes.iter().copied().partition(always);
        let troubled = mirrors.into_iter().filter(|it| !matches!(self.state(it), "up" | "unknown"));
        listed.extend(troubled.take(TROUBLED_PER_SLICE));
        listed
    }
}

pub(super) fn role(node: &NodeStatus) -> Markup {
    let role = node.role().name();
    html! { span.tag.(role) { (role) } }
}

fn hit_rate(lookups: Lookups) -> Markup {
    let since = format!("{} since it started", words::outcomes(lookups));
    html! { td.number.wide title=(since) { (words::hit_rate(lookups)) } }
}
