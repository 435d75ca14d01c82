//! Finds the leader by calling every likely node at once, so that a dead one delays nothing.

use std::collections::HashSet;
use std::io;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use tokio::time::Instant;
use tpucache_core::greeting::Greeting;
use tpucache_core::node::epochs::Clue;
use tpucache_core::uplink::SILENCE;
use tpucache_core::{Epoch, Member};

use crate::leader::UplinkReply;
use crate::peers::{ADDRESSES_PER_SEED, Link, Peers, Purpose};
use crate::seams::clock::within;
use crate::seams::random;

/// An election is over within a few eager rounds. After that, the leader may be long in coming.
const EAGER_FOR: Duration = Duration::from_secs(3);
const EAGER_ROUND: Duration = Duration::from_millis(100);
const PATIENT_ROUND: Duration = Duration::from_millis(500);
const MIRRORS_PER_ROUND: usize = 3;
/// `--join` may list every host. If each dialled them all, the handshakes would drown the election.
const SEEDS_PER_ROUND: usize = 2;
const COMPLAINTS: usize = 64;

enum Finding {
    Leader(Box<(Link, Member)>),
    /// Other addresses to try.
    Leads(Vec<String>),
}

/// Outside any epoch this never returns, but its greetings lead the node into one.
pub(super) async fn find_leader(peers: &Peers, epoch: Option<Epoch>) -> (Link, Member) {
    let started = Instant::now();
    let mut search = Search {
        peers,
        epoch,
        attempts: FuturesUnordered::new(),
        busy: HashSet::new(),
        tried: HashSet::new(),
        next_seed: usize::from(random::number() as u16),
    };
    let mut complaints = HashSet::new();
    let mut next_round = std::pin::pin!(tokio::time::sleep(EAGER_ROUND));
    search.start_round(true);
    loop {
        let eager = started.elapsed() < EAGER_FOR;
        tokio::select! {
            () = &mut next_round => {
                search.start_round(eager);
                next_round.set(tokio::time::sleep(if eager { EAGER_ROUND } else { PATIENT_ROUND }));
            }
            Some((address, finding)) = search.attempts.next() => {
                search.busy.remove(&address);
                match finding {
                    Ok(Finding::Leader(found)) => return *found,
                    Ok(Finding::Leads(addresses)) => addresses.into_iter().for_each(|address| search.try_address(address)),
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
    peers: &'a Peers,
    epoch: Option<Epoch>,
    attempts: FuturesUnordered<BoxFuture<'a, (String, io::Result<Finding>)>>,
    busy: HashSet<String>,
    /// In this round.
    tried: HashSet<String>,
    /// The `--join` names take turns, from a random one on.
    next_seed: usize,
}

impl Search<'_> {
    fn start_round(&mut self, eager: bool) {
        self.tried.clear();
        let (peers, me) = (self.peers, self.peers.profile.me.id);
        let others = |votes| peers.profile.known(|it| it.member.id != me && it.voter == votes);
        // The voters may all have changed since this node last heard, so mirrors are asked too.
        let mirrors = random::sample(others(false), if eager { 1 } else { MIRRORS_PER_ROUND });
        others(true).into_iter().chain(mirrors).for_each(|member| self.try_address(member.address));
        let seeds = &peers.profile.wishes.seeds;
        for _ in 0..SEEDS_PER_ROUND.min(seeds.len()) {
            self.next_seed = (self.next_seed + 1) % seeds.len();
            let name = &seeds[self.next_seed];
            let label = format!("--join {name}");
            if self.busy.insert(label.clone()) {
                let resolved = peers.resolve(name, ADDRESSES_PER_SEED);
                self.attempts
                    .push(resolved.map(|found| (label, found.map(Finding::Leads))).boxed());
            }
        }
    }

    fn try_address(&mut self, address: String) {
        if address != self.peers.profile.me.address
            && self.tried.insert(address.clone())
            && self.busy.insert(address.clone())
        {
            let (peers, epoch) = (self.peers, self.epoch);
            self.attempts.push(Box::pin(async move {
                let finding = ask_for_uplink(peers, epoch, &address).await;
                (address, finding)
            }));
        }
    }
}

async fn ask_for_uplink(peers: &Peers, epoch: Option<Epoch>, address: &str) -> io::Result<Finding> {
    let (mut link, Greeting { member, .. }) = peers
        .dial_address(address, None, epoch.map_or(Purpose::Greet, Purpose::Uplink), None)
        .await?;
    match within(2 * SILENCE, link.reader.receive()).await? {
        UplinkReply::Open => Ok(Finding::Leader(Box::new((link, member)))),
        UplinkReply::Refused(why) => Err(io::Error::other(why)),
        UplinkReply::Taken(first) => {
            peers.note(Clue::copy_run_by(&first, member));
            Err(io::Error::other(format!("{:?} is linked under this node's id", first.name)))
        }
        UplinkReply::Elsewhere { leader, voters } => {
            let named = || leader.iter().chain(&voters);
            peers.profile.contacts.send_if_modified(|contacts| {
                named().filter(|member| contacts.learn(member)).count() > 0
            });
            let leads = if leader.is_some() { leader.as_slice() } else { &voters };
            Ok(Finding::Leads(leads.iter().map(|member| member.address.clone()).collect()))
        }
    }
}
