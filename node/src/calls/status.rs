//! The cluster as this node can describe it, with a leader or without.

use openraft::LogIdOptionExt;
use openraft::async_runtime::WatchReceiver;
use tpucache_core::contacts::Contact;
use tpucache_core::uplink::{Answer, Ask, NodeReport, Overview};
use tpucache_proto::v1::{NodeStatus, ObjectStoreStatus, Role, StatusResponse};

use crate::node::Node;

impl Node {
    pub async fn status(&self) -> StatusResponse {
        let Overview { leader, nodes, groups, bucket_problem } =
            match self.consult(Ask::Overview).await {
                Some(Answer::Overview(overview)) => overview,
                _ => self.own_overview(),
            };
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
                saved_seconds: report.lookups.saved_seconds(),
                version: member.version,
                capacity: member.capacity,
                room_bytes: report.room,
            }
        };
        let mut nodes: Vec<NodeStatus> = nodes.into_iter().map(describe).collect();
        nodes.sort_by(|a, b| (&a.name, !a.up).cmp(&(&b.name, !b.up)));

        let (cluster, epoch) = self.cluster.belonging().unzip();
        let problem = self.uplink.hindrance().map(|error| error.to_string());
        let disk_free_bytes = self.store.disk().ok().map(|disk| disk.for_blobs());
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
            saved_seconds: lookups.saved_seconds(),
            version: self.me.version.clone(),
            inactive_workers: self.cases.inactive_workers(),
            disk_free_bytes,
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
            let (blobs, room, lookups) = match up {
                true => (self.store.usage().blobs, self.room(), self.usage.lookups()),
                false => Default::default(),
            };
            NodeReport {
                contact,
                blobs,
                lookups,
                room,
                last_copies: blobs,
                caught_up: false,
                leaving: false,
            }
        });
        Overview { nodes: nodes.collect(), ..Overview::default() }
    }
}
