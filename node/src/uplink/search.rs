//! Finds the leader by knocking on every likely door at once, so that a dead one delays nothing.

use std::collections::HashSet;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use rand::seq::IteratorRandom;
use tpucache_core::uplink::SILENCE;
use tpucache_core::{Epoch, Member};

use crate::leader::{Door, serve_own_uplink};
use crate::node::{Node, until};
use crate::peer::{self, Link, Purpose, within};

/// An election is over within a few eager rounds. After that, the leader may be long in coming.
const EAGER_FOR: Duration = Duration::from_secs(3);
const EAGER_ROUND: Duration = Duration::from_millis(100);
const PATIENT_ROUND: Duration = Duration::from_millis(500);
const MIRRORS_PER_ROUND: usize = 3;
const COMPLAINTS: usize = 64;

enum Finding {
    Leader(Box<(Link, Member)>),
    /// Other addresses to try.
    Leads(Vec<String>),
}

/// Outside any epoch this never returns, but its greetings lead the node into one.
pub(super) async fn find_leader(node: &Arc<Node>, epoch: Option<Epoch>) -> (Link, Member) {
    let started = Instant::now();
    let mut search = Search {
        node,
        epoch,
        attempts: FuturesUnordered::new(),
        busy: HashSet::new(),
        tried: HashSet::new(),
    };
    let mut complaints = HashSet::new();
    let mut next_round = std::pin::pin!(tokio::time::sleep(EAGER_ROUND));
    search.start_round(true);
    loop {
        let eager = started.elapsed() < EAGER_FOR;
        tokio::select! {
            tenure = until(&node.tenure, Option::clone) => return (serve_own_uplink(node, tenure), node.me.clone()),
            () = &mut next_round => {
                search.start_round(eager);
                next_round.set(tokio::time::sleep(if eager { EAGER_ROUND } else { PATIENT_ROUND }));
            }
            Some((address, finding)) = search.attempts.next() => {
                search.busy.remove(&address);
                match finding {
                    Ok(Finding::Leader(found)) => return *found,
                    Ok(Finding::Leads(addresses)) => addresses.into_iter().for_each(|address| search.knock(address)),
                    Err(error) if !eager && complaints.len() < COMPLAINTS && complaints.insert(format!("{address} {error}")) => {
                        tracing::warn!(address, "looking for the leader: {error}");
                    }
                    Err(error) => tracing::debug!(address, "looking for the leader: {error}"),
                }
            }
        }
    }
}

struct Search<'a> {
    node: &'a Arc<Node>,
    epoch: Option<Epoch>,
    attempts: FuturesUnordered<BoxFuture<'a, (String, io::Result<Finding>)>>,
    busy: HashSet<String>,
    /// In this round.
    tried: HashSet<String>,
}

impl Search<'_> {
    fn start_round(&mut self, eager: bool) {
        self.tried.clear();
        let contacts = self.node.contacts.borrow().clone();
        let others = || contacts.iter().filter(|contact| contact.member.id != self.node.me.id);
        // The voters may all have changed since this node last heard, so mirrors are asked too.
        let mirrors = others()
            .filter(|contact| !contact.voter)
            .sample(&mut rand::rng(), if eager { 1 } else { MIRRORS_PER_ROUND });
        let likely: Vec<String> = others()
            .filter(|contact| contact.voter)
            .chain(mirrors)
            .map(|contact| contact.member.address.clone())
            .collect();
        likely.into_iter().for_each(|address| self.knock(address));
        for name in &self.node.config.join {
            let label = format!("--join {name}");
            if self.busy.insert(label.clone()) {
                self.attempts.push(
                    peer::resolve(name.clone())
                        .map(|found| (label, found.map(Finding::Leads)))
                        .boxed(),
                );
            }
        }
    }

    fn knock(&mut self, address: String) {
        if address != self.node.me.address
            && self.tried.insert(address.clone())
            && self.busy.insert(address.clone())
        {
            let (node, epoch) = (self.node, self.epoch);
            self.attempts.push(Box::pin(async move {
                let finding = knock(node, epoch, &address).await;
                (address, finding)
            }));
        }
    }
}

async fn knock(node: &Node, epoch: Option<Epoch>, address: &str) -> io::Result<Finding> {
    let (mut link, member) =
        peer::dial_address(node, address, None, epoch.map_or(Purpose::Greet, Purpose::Uplink))
            .await?;
    match within(2 * SILENCE, link.reader.receive()).await? {
        Door::Open => Ok(Finding::Leader(Box::new((link, member)))),
        Door::Refused(why) => Err(io::Error::other(why)),
        Door::Elsewhere { leader, voters } => {
            let named = || leader.iter().chain(&voters);
            node.contacts.send_if_modified(|contacts| {
                named().filter(|member| contacts.learn(member)).count() > 0
            });
            let leads = if leader.is_some() { leader.as_slice() } else { &voters };
            Ok(Finding::Leads(leads.iter().map(|member| member.address.clone()).collect()))
        }
    }
}
