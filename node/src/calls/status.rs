//! The cluster as this node can describe it, with a leader or without.

use std::time::Duration;

use openraft::LogIdOptionExt;
use openraft::async_runtime::WatchReceiver;
use tpucache_core::contacts::Contact;
use tpucache_core::uplink::{Answer, Ask, NodeReport, Overview};
use tpucache_proto::v1::{NodeStatus, ObjectStoreStatus, Role, StatusResponse};

use crate::node::Node;
use crate::uplink::{Patience, Reply};

const OVERVIEW_WITHIN: Duration = Duration::from_secs(1);

impl Node {
    pub async fn status(&self) -> StatusResponse {
        let asked = async {
            let Reply { index, answer } =
                self.query(Ask::Overview, Patience::UpTo(Duration::ZERO)).await.ok()?;
            drop(tokio::time::timeout(OVERVIEW_WITHIN / 2, self.replica.reach(index)).await);
            if let Answer::Overview(overview) = answer { Some(overview) } else { None }
        };
        let overview = tokio::time::timeout(OVERVIEW_WITHIN, asked).await.ok().flatten();
        let Overview { leader, nodes, groups, bucket_problem } =
            overview.unwrap_or_else(|| self.own_overview());
        let describe = |report: NodeReport| {
            let Contact { member, up, voter } = report.contact;
            NodeStatus {
                role: match voter {
                    _ if leader == Some(member.id) => Role::Leader,
                    true => Role::Voter,
                    false => Role::Mirror,
                }
                .into(),
                name: member.name,
                id: member.id.0,
                up,
                address: member.address,
                failure_domain: member.failure_domain,
                stable: member.stable,
                blobs: report.blobs,
                caught_up: report.caught_up,
                last_copies: report.last_copies,
                leaving: report.leaving,
                hits: report.lookups.hits,
                misses: report.lookups.misses,
            }
        };
        let mut nodes: Vec<NodeStatus> = nodes.into_iter().map(describe).collect();
        nodes.sort_by(|a, b| (&a.name, !a.up).cmp(&(&b.name, !b.up)));

        let (cluster, epoch) = self.cluster.belonging().unzip();
        let problem = self.uplink.hindrance().map(|error| error.to_string());
        let (consensus, usage, catalog) =
            (self.cluster.current(), self.store.usage(), self.replica.read());
        let snapshot = consensus
            .as_ref()
            .and_then(|consensus| consensus.raft.data_metrics().borrow_watched().snapshot.index());
        let (lookups, backlog) = (self.usage.lookups(), catalog.backlog());
        StatusResponse {
            id: self.me.id.0,
            cluster: cluster.map(|cluster| cluster.0),
            epoch: epoch.map(Into::into),
            problem,
            nodes,
            groups: groups.into_iter().map(Into::into).collect(),
            entries: catalog.entries().count() as u64,
            fingerprints: catalog.fingerprints().count() as u64,
            applied: self.replica.applied().unwrap_or_default(),
            snapshot: snapshot.unwrap_or_default(),
            blobs: usage.blobs,
            used_bytes: usage.used,
            capacity: self.me.capacity,
            catalog_bytes: catalog.blobs().bytes(),
            hits: lookups.hits,
            misses: lookups.misses,
            object_store: backlog.url().map(|url| ObjectStoreStatus {
                url: url.into(),
                pending: backlog.count() as u64,
                loaded: backlog.is_loaded(),
                problem: bucket_problem,
            }),
        }
    }

    fn own_overview(&self) -> Overview {
        let voters =
            self.cluster.last_known().map(|consensus| consensus.voters()).unwrap_or_default();
        let contacts = self.contacts.borrow();
        let others =
            contacts.iter().map(|contact| &contact.member).filter(|member| member.id != self.me.id);
        let nodes = others.chain([&self.me]).map(|member| {
            let up = member.id == self.me.id;
            let contact =
                Contact { member: member.clone(), up, voter: voters.contains(&member.id) };
            let (blobs, lookups) = match up {
                true => (self.store.usage().blobs, self.usage.lookups()),
                false => Default::default(),
            };
            NodeReport {
                contact,
                blobs,
                lookups,
                last_copies: blobs,
                caught_up: false,
                leaving: false,
            }
        });
        Overview { nodes: nodes.collect(), ..Overview::default() }
    }
}
