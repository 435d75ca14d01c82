//! Connections between nodes. Each has one purpose, so a transfer never delays a heartbeat.

mod handshake;
mod link;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use rand::seq::IteratorRandom;
use serde::{Deserialize, Serialize};
use tpucache_core::contacts::{Contact, Contacts};
use tpucache_core::{Blob, Epoch};

pub use self::handshake::{Call, accept, dial, dial_address};
pub use self::link::{Link, Reader, Writer, frame};
use crate::node::{Node, blocking};
use crate::{leader, raft, recovery, transfer};

const CONTACTS_FILE: &str = "contacts.json";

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
    },
    Testify,
    ExportReplica,
}

pub async fn serve(node: Arc<Node>, Call { link, caller, purpose }: Call) -> anyhow::Result<()> {
    match purpose {
        Purpose::Greet => Ok(()),
        Purpose::Announce(epoch) => {
            node.cluster.in_epoch(epoch).map(|_| node.uplink.announced(caller.id))
        }
        Purpose::Raft(epoch) => raft::serve(&*node.cluster.in_epoch(epoch)?, link).await,
        Purpose::Uplink(epoch) => leader::answer_knock(&node, epoch, caller, link).await,
        Purpose::Fetch { blob, from_chunk } => transfer::serve(&node, blob, from_chunk, link).await,
        Purpose::Testify => recovery::testify(&node, link).await,
        Purpose::ExportReplica => recovery::export(&node, link).await,
    }
}

/// A few of the addresses that a `--join` name stands for.
pub async fn resolve(name: String) -> io::Result<Vec<String>> {
    let addresses = within(Duration::from_secs(5), tokio::net::lookup_host(name)).await?;
    Ok(addresses.map(|address| address.to_string()).sample(&mut rand::rng(), 4))
}

pub async fn within<T>(
    limit: Duration,
    work: impl Future<Output = io::Result<T>>,
) -> io::Result<T> {
    let late = |_| io::Error::new(io::ErrorKind::TimedOut, format!("no answer within {limit:?}"));
    tokio::time::timeout(limit, work).await.map_err(late)?
}

/// Contacts are only hints, so a node whose file is damaged starts without them.
pub fn load_contacts(dir: &crate::data_dir::DataDir) -> Contacts {
    let read =
        dir.read::<Vec<Contact>>(CONTACTS_FILE).inspect_err(|error| tracing::warn!("{error:#}"));
    read.ok().flatten().into_iter().flatten().collect()
}

pub async fn save_contacts(node: Arc<Node>) {
    let mut changes = node.contacts.subscribe();
    loop {
        let contacts: Vec<Contact> = changes.borrow_and_update().iter().cloned().collect();
        let writer = node.clone();
        if let Err(error) = blocking(move || writer.dir.write(CONTACTS_FILE, &contacts)).await {
            tracing::warn!("{error:#}");
        }
        changes.changed().await.expect("the node owns the sender");
    }
}
