//! `tpucache status`.

use std::io;

use anyhow::{Context, Result};
use clap::Args;
use serde_json::{Value, json};
use tpucache_client::v1::group::Party;
use tpucache_client::v1::{NodeStatus, StatusResponse, TeamStatus};
use tpucache_client::{Attendance, Client};
use tpucache_core::{Epoch, NodeId, OLDEST_PROTOCOL, limits};

use crate::output::{self, Form, count, line};

#[derive(Args)]
#[command(after_help = "Examples:
  tpucache status
  tpucache status --addr cache-0:7700 --json")]
pub struct Status {
    /// Also show the epoch, the catalog, and each node's blobs and address
    #[arg(long, short)]
    verbose: bool,
    #[command(flatten)]
    form: Form,
}

impl Status {
    pub async fn run(self, client: &Client) -> Result<()> {
        let status = client.status_for_people().await?;
        let me = status
            .nodes
            .iter()
            .find(|node| node.id == status.id)
            .context("the node is not in its own status")?;
        let leader = status.leader().map(|leader| leader.name.as_str());
        self.form
            .print(|| as_json(&status, me, leader), || print(&status, me, leader, self.verbose))
    }
}

fn print(
    status: &StatusResponse,
    me: &NodeStatus,
    leader: Option<&str>,
    verbose: bool,
) -> io::Result<()> {
    if status.cluster.is_none() {
        line("problem   this node has joined no cluster: no node of --join has answered")?;
    }
    if let Some((what, remedy)) = status.quorum_trouble() {
        line(format!("problem   {what} {remedy}"))?;
    }
    status.problem.iter().try_for_each(|problem| line(format!("problem   {problem}")))?;
    let all = status.lookups();
    let (hits, misses) = (count(all.hits, "hit", "hits"), count(all.misses, "miss", "misses"));
    line(format!(
        "saved     {} of jobs' time; see `tpucache jobs`",
        output::seconds(all.saved_seconds())
    ))?;
    line(format!("lookups   {hits}, {misses}"))?;
    let [programs, used, capacity] =
        [status.catalog_bytes, status.used_bytes, status.capacity].map(output::size);
    line(format!("cache     {}, {programs}", count(status.entries, "entry", "entries")))?;
    line(format!("node      {} ({}), {used} of {capacity} used", me.name, me.role().name()))?;
    line(format!(
        "leader    {}",
        leader.unwrap_or("none in reach, so only local hits are served")
    ))?;
    if let Some((cluster, epoch)) = status.cluster.as_ref().zip(status.epoch).filter(|_| verbose) {
        line(format!("cluster   {cluster}, epoch {}", Epoch::from(epoch)))?;
        line(format!("catalog   {}", count(status.fingerprints, "fingerprint", "fingerprints")))?;
    }
    if let Some(left) = status.commits_upgrade_in_ms {
        let left = output::duration(left / 1000);
        line(format!(
            "upgrade   can be undone for {left} more, or until `tpucache commit-upgrade`"
        ))?;
    }
    if let Some(bucket) = &status.object_store {
        let state = match bucket.pending {
            _ if !bucket.loaded => "being read".into(),
            _ if bucket.read_only => "read only".into(),
            0 => "up to date".into(),
            pending => format!("{pending} changes behind"),
        };
        let problem = bucket.problem.as_ref().map(|why| format!(": {why}")).unwrap_or_default();
        line(format!("bucket    {}, {state}{problem}", bucket.url))?;
    }
    line("")?;
    print_teams(&status.teams)?;
    let row = |node: &NodeStatus| {
        let state = match leader {
            _ if node.up && node.slow_disk => "up, slow disk",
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
    output::table_without(
        if verbose { &[] } else { &["BLOBS", "ADDRESS"] },
        ["NAME", "STATE", "ROLE", "DOMAIN", "BLOBS", "ADDRESS"],
        status.nodes.iter().map(row),
    )?;
    if !status.groups.is_empty() {
        line("")?;
    }
    for group in &status.groups {
        let waited = output::duration(group.waited_ms / 1000);
        line(format!("{}; gathering for {waited}", Attendance::from(group.clone())))?;
    }
    if status.groups.len() >= limits::LISTED {
        line(format!("Only the {} groups that have waited longest are listed.", limits::LISTED))?;
    }
    Ok(())
}

fn print_teams(teams: &[TeamStatus]) -> io::Result<()> {
    if teams.is_empty() {
        return Ok(());
    }
    let row = |team: &TeamStatus| {
        let totals = team.totals.unwrap_or_default();
        let [pinned, most_pinned] = [team.pinned_bytes, team.most_pinned_bytes].map(output::size);
        [
            team.name.clone(),
            team.entries.to_string(),
            output::size(team.bytes),
            output::size(team.share_bytes),
            format!("{pinned} of {most_pinned}"),
            totals.hits.to_string(),
            totals.misses.to_string(),
            output::seconds(totals.saved_seconds),
        ]
    };
    let header = ["TEAM", "ENTRIES", "PROGRAMS", "SHARE", "PINNED", "HITS", "MISSES", "SAVED"];
    output::table(header, teams.iter().map(row))?;
    line("")
}

fn team_as_json(team: &TeamStatus) -> Value {
    let totals = team.totals.unwrap_or_default();
    json!({
        "name": team.name,
        "entries": team.entries,
        "bytes": team.bytes,
        "share_bytes": team.share_bytes,
        "pinned_bytes": team.pinned_bytes,
        "most_pinned_bytes": team.most_pinned_bytes,
        "hits": totals.hits,
        "misses": totals.misses,
        "saved_seconds": totals.saved_seconds,
    })
}

fn as_json(status: &StatusResponse, me: &NodeStatus, leader: Option<&str>) -> Value {
    let totals = status.lookups();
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
            "clock_ahead_ms": node.clock_ahead_ms,
            "slow_disk": node.slow_disk,
        })
    });
    let groups = status.groups.iter().map(|group| {
        let party = |party: &Party| json!({ "node": party.node, "ranks": party.ranks });
        json!({
            "name": group.name,
            "team": group.team,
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
        "team": status.team,
        "teams": status.teams.iter().map(team_as_json).collect::<Value>(),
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
        "totals": {
            "hits": totals.hits,
            "misses": totals.misses,
            "saved_seconds": totals.saved_seconds(),
        },
        "missing_voters": status.missing_voters,
        "inactive_workers": status.inactive_workers,
        "disk_free_bytes": status.disk_free_bytes,
        "version": status.version,
        "protocol": status.protocol.max(OLDEST_PROTOCOL),
        "commits_upgrade_in_ms": status.commits_upgrade_in_ms,
        "object_store": status.object_store.as_ref().map(|bucket| json!({
            "url": bucket.url,
            "pending": bucket.pending,
            "loaded": bucket.loaded,
            "read_only": bucket.read_only,
            "problem": bucket.problem,
        })),
    })
}
