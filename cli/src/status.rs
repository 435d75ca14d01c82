//! `tpucache status`.

use std::io;

use anyhow::{Context, Result};
use clap::Args;
use serde_json::{Value, json};
use tpucache_client::v1::group::Party;
use tpucache_client::v1::{NodeStatus, StatusResponse};
use tpucache_client::{Attendance, Client};
use tpucache_core::{Epoch, NodeId};

use crate::output::{self, Form, count, line};

#[derive(Args)]
#[command(after_help = "Examples:
  tpucache status
  tpucache status --addr cache-0:7700 --json")]
pub struct Status {
    #[command(flatten)]
    form: Form,
}

impl Status {
    pub async fn run(self, client: &Client) -> Result<()> {
        let status = client.status().await?;
        let me = status
            .nodes
            .iter()
            .find(|node| node.id == status.id)
            .context("the node is not in its own status")?;
        let leader = status.leader().map(|leader| leader.name.as_str());
        self.form.print(|| as_json(&status, me, leader), || print(&status, me, leader))
    }
}

fn print(status: &StatusResponse, me: &NodeStatus, leader: Option<&str>) -> io::Result<()> {
    line(format!("node      {} ({})", me.name, me.role().name()))?;
    line(match status.cluster.as_ref().zip(status.epoch) {
        Some((cluster, epoch)) => format!("cluster   {cluster}, epoch {}", Epoch::from(epoch)),
        None => "cluster   none yet: no node of --join has answered".into(),
    })?;
    line(format!(
        "leader    {}",
        leader.unwrap_or("none in reach, so only local hits are served")
    ))?;
    status.problem.iter().try_for_each(|problem| line(format!("problem   {problem}")))?;
    let fingerprints = count(status.fingerprints, "fingerprint", "fingerprints");
    line(format!("catalog   {}, {fingerprints}", count(status.entries, "entry", "entries")))?;
    let [used, capacity] = [status.used_bytes, status.capacity].map(output::size);
    line(format!("store     {}, {used} of {capacity}", count(status.blobs, "blob", "blobs")))?;
    line(format!("lookups   {}", lookups(status)))?;
    if let Some(bucket) = &status.object_store {
        let state = match bucket.pending {
            _ if !bucket.loaded => "being read".into(),
            0 => "up to date".into(),
            pending => format!("{pending} changes behind"),
        };
        let problem = bucket.problem.as_ref().map(|why| format!(": {why}")).unwrap_or_default();
        line(format!("bucket    {}, {state}{problem}", bucket.url))?;
    }
    line("")?;
    let row = |node: &NodeStatus| {
        let state = match leader {
            _ if node.up => "up",
            Some(_) => "down",
            None => "unknown",
        };
        let role = format!("{}{}", node.role().name(), if node.stable { ", stable" } else { "" });
        [
            node.name.clone(),
            state.into(),
            role,
            node.failure_domain.clone(),
            node.blobs.to_string(),
            node.address.clone(),
        ]
    };
    output::table(
        ["NAME", "STATE", "ROLE", "DOMAIN", "BLOBS", "ADDRESS"],
        status.nodes.iter().map(row),
    )?;
    if !status.groups.is_empty() {
        line("")?;
    }
    status.groups.iter().try_for_each(|group| line(Attendance::from(group.clone()).to_string()))
}

/// On all nodes, each since it started.
fn lookups(status: &StatusResponse) -> String {
    let all = NodeStatus::lookups(&status.nodes);
    let (hits, misses) = (count(all.hits, "hit", "hits"), count(all.misses, "miss", "misses"));
    let saved = output::duration(all.saved_ms / 1000);
    format!("{hits}, {misses}, {saved} of compiling saved")
}

fn as_json(status: &StatusResponse, me: &NodeStatus, leader: Option<&str>) -> Value {
    let voters = status.nodes.iter().filter(|node| node.votes()).map(|node| node.name.as_str());
    let nodes = status.nodes.iter().map(|node| {
        json!({
            "name": node.name,
            "id": NodeId(node.id).to_string(),
            "up": node.up,
            "role": node.role().name(),
            "address": node.address,
            "failure_domain": node.failure_domain,
            "stable": node.stable,
            "blobs": node.blobs,
            "last_copies": node.last_copies,
            "caught_up": node.caught_up,
            "leaving": node.leaving,
            "hits": node.hits,
            "misses": node.misses,
            "saved_seconds": node.saved_seconds,
            "version": node.version,
        })
    });
    let groups = status.groups.iter().map(|group| {
        let party = |party: &Party| json!({ "node": party.node, "ranks": party.ranks });
        json!({
            "name": group.name,
            "size": group.size,
            "waited_ms": group.waited_ms,
            "missing_ranks": group.missing_ranks,
            "arrived": group.arrived.iter().map(party).collect::<Value>(),
        })
    });
    json!({
        "name": me.name,
        "id": NodeId(me.id).to_string(),
        "role": me.role().name(),
        "cluster": status.cluster,
        "epoch": status.epoch.map(|epoch| Epoch::from(epoch).to_string()),
        "leader": leader,
        "problem": status.problem,
        "voters": voters.collect::<Value>(),
        "nodes": nodes.collect::<Value>(),
        "groups": groups.collect::<Value>(),
        "entries": status.entries,
        "fingerprints": status.fingerprints,
        "applied": status.applied,
        "snapshot": status.snapshot,
        "blobs": status.blobs,
        "used_bytes": status.used_bytes,
        "capacity": status.capacity,
        "catalog_bytes": status.catalog_bytes,
        "hits": status.hits,
        "misses": status.misses,
        "saved_seconds": status.saved_seconds,
        "inactive_workers": status.inactive_workers,
        "disk_free_bytes": status.disk_free_bytes,
        "version": status.version,
        "object_store": status.object_store.as_ref().map(|bucket| json!({
            "url": bucket.url,
            "pending": bucket.pending,
            "loaded": bucket.loaded,
            "problem": bucket.problem,
        })),
    })
}
