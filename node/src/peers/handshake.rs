//! How two nodes open a link: who they are, of which cluster, and in which epoch.
//!
//! Addresses change hands, so the caller names the node that it expects.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;
use tpucache_core::greeting::{Caller, Greeting};
use tpucache_core::node::epochs::Clue;
use tpucache_core::{Blob, Epoch, Member, NodeId, limits};
use tpucache_proto::Io;

use super::link::Link;
use crate::profile::Profile;
use crate::seams::clock::{instant, within};
use crate::seams::network::Network;
use crate::seams::random;

const DIAL_WITHIN: Duration = Duration::from_secs(2);
const HELLO_WITHIN: Duration = Duration::from_secs(5);
const RESOLVE_WITHIN: Duration = Duration::from_secs(5);
/// All that a stranger can make the node buffer.
const HELLO_BYTES: usize = 16 << 10;
/// A `--join` name may stand for every node, and a few are enough to find the cluster.
pub const ADDRESSES_PER_SEED: usize = 4;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Purpose {
    /// The handshake alone, from which each side learns the other's address and epoch.
    Greet,
    /// The caller has just become the leader.
    Announce(Epoch),
    Raft(Epoch),
    Uplink(Epoch),
    Fetch {
        blob: Blob,
        from_chunk: usize,
        /// Whether the caller says how much may be sent, and may ask for more blobs afterwards.
        #[serde(default)]
        paced: bool,
    },
    /// The caller leads, and wants this blob in the bucket.
    Upload(Blob),
    /// A user wants some blobs on the callee. The caller names them in its first message.
    Prefetch,
    /// The caller is recovering the cluster, and asks how far the callee's replica has come.
    #[serde(rename = "Testify")]
    DescribeReplica,
    ExportReplica,
    /// The caller is about to enter the epoch that the callee leads.
    Snapshot,
}

#[derive(Serialize, Deserialize)]
pub struct Hello {
    from: Greeting,
    expects: Option<NodeId>,
    purpose: Purpose,
    /// With Raft: the callee has told this leader that it holds the committed log up to here.
    #[serde(default)]
    acknowledged: Option<u64>,
}

#[derive(Serialize, Deserialize)]
pub struct Reply {
    from: Greeting,
    refusal: Option<String>,
}

/// A link that a node of this cluster has opened.
pub struct Call {
    pub link: Link,
    pub caller: Member,
    pub purpose: Purpose,
    pub acknowledged: Option<u64>,
}

pub struct Peers {
    pub profile: Arc<Profile>,
    network: Arc<dyn Network>,
    /// The most pressing of what greetings have brought to light.
    clue: Mutex<Option<Clue>>,
    pub clue_found: Notify,
}

impl Peers {
    pub fn new(profile: Arc<Profile>, network: Arc<dyn Network>) -> Peers {
        Peers { profile, network, clue: Mutex::default(), clue_found: Notify::new() }
    }

    pub async fn dial(&self, member: &Member, purpose: Purpose) -> io::Result<Link> {
        Ok(self.dial_address(&member.address, Some(member.id), purpose, None).await?.0)
    }

    pub async fn dial_address(
        &self,
        address: &str,
        expects: Option<NodeId>,
        purpose: Purpose,
        acknowledged: Option<u64>,
    ) -> io::Result<(Link, Greeting)> {
        let (link, Reply { from, refusal }) =
            self.call(address, expects, purpose, acknowledged).await?;
        refusal.map_or(Ok((link, from)), |why| Err(io::Error::other(why)))
    }

    /// Whoever is at that address, even if the two will have nothing to do with each other.
    pub async fn greet(&self, address: &str) -> io::Result<Greeting> {
        Ok(self.call(address, None, Purpose::Greet, None).await?.1.from)
    }

    /// Greets only for the clues and addresses that may come of it.
    pub async fn greet_all(&self, addresses: Vec<String>) {
        join_all(addresses.iter().map(|address| self.greet(address))).await;
    }

    pub async fn greet_seeds(&self) {
        self.greet_all(self.seed_addresses(ADDRESSES_PER_SEED).await).await;
    }

    /// Up to `most` addresses for each `--join` name that resolves.
    pub async fn seed_addresses(&self, most: usize) -> Vec<String> {
        let resolved = self.profile.wishes.seeds.iter().map(|name| self.resolve(name, most));
        join_all(resolved).await.into_iter().flatten().flatten().collect()
    }

    pub async fn resolve(&self, name: &str, most: usize) -> io::Result<Vec<String>> {
        let all = within(RESOLVE_WITHIN, self.network.resolve(name)).await?;
        let most = most.min(all.len());
        Ok(random::sample(all, most))
    }

    /// Answers the hello on a connection that another node is opening.
    pub async fn accept(
        &self,
        connection: impl Future<Output = io::Result<Box<dyn Io>>>,
    ) -> io::Result<Call> {
        within(HELLO_WITHIN, async {
            let mut link = Link::new(connection.await?);
            let Hello { from, expects, purpose, acknowledged } = receive_first(&mut link).await?;
            let (ours, me) = (self.profile.greeting(), &self.profile.me);
            let refusal = self.recognise(&ours, &from, Caller::They).or_else(|| {
                let is_for_another = expects.is_some_and(|expected| expected != me.id);
                is_for_another
                    .then(|| format!("that address now belongs to another node, {:?}", me.name))
            });
            link.writer.send(&Reply { from: ours, refusal: refusal.clone() }).await?;
            let call = Call { link, caller: from.member, purpose, acknowledged };
            refusal.map_or(Ok(call), |why| Err(io::Error::other(why)))
        })
        .await
    }

    pub fn note(&self, clue: Clue) {
        let mut latest = self.clue.lock();
        if latest.as_ref().is_none_or(Clue::gives_way) {
            *latest = Some(clue);
            self.clue_found.notify_one();
        }
    }

    pub fn take_clue(&self) -> Option<Clue> {
        self.clue.lock().take()
    }

    /// The reply's refusal may be either side's.
    async fn call(
        &self,
        address: &str,
        expects: Option<NodeId>,
        purpose: Purpose,
        acknowledged: Option<u64>,
    ) -> io::Result<(Link, Reply)> {
        within(DIAL_WITHIN, async {
            let (mut link, connected) =
                (Link::new(self.network.connect(address).await?), instant());
            let hello = Hello { from: self.profile.greeting(), expects, purpose, acknowledged };
            link.writer.send(&hello).await?;
            let Reply { from, refusal } = receive_first(&mut link).await?;
            link.round_trip = instant() - connected;
            let refusal = self.recognise(&hello.from, &from, Caller::We).or(refusal);
            Ok((link, Reply { from, refusal }))
        })
        .await
    }

    /// Returns why the other node is refused, if it is.
    fn recognise(&self, ours: &Greeting, theirs: &Greeting, caller: Caller) -> Option<String> {
        let encounter = self.profile.encounter(ours, theirs, caller);
        encounter.clue.into_iter().for_each(|clue| self.note(clue));
        encounter.refusal
    }
}

async fn receive_first<T: DeserializeOwned>(link: &mut Link) -> io::Result<T> {
    link.reader.limit_messages(HELLO_BYTES);
    let message = link.reader.receive().await.map_err(|error| {
        let why = format!("no greeting (is it a peer port, and does it agree about TLS?): {error}");
        io::Error::new(error.kind(), why)
    });
    link.reader.limit_messages(limits::MESSAGE_BYTES);
    message
}
