//! Acts on what greetings bring to light: a first epoch, a senior one, or that this node is a copy.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tpucache_core::catalog::Catalog;
use tpucache_core::contacts::Contacts;
use tpucache_core::greeting::{Admission, Greeting, Size};
use tpucache_core::node::epochs::{Clue, Move};
use tpucache_core::node::identity::{Identity, Origin};
use tpucache_core::{Epoch, Member, NodeId};

use super::epochs::{Destination, Epochs};
use super::luggage::Luggage;
use crate::leader::Office;
use crate::peers::{Link, Peers, Purpose};
use crate::raft::{decode_catalog, encode_origin, read_snapshot};
use crate::seams::random;
use crate::seams::threads::blocking;

/// Greetings repeat themselves, and each need not be followed up.
const PAUSE: Duration = Duration::from_millis(100);
const GREETED_AT_THE_START: usize = 32;

#[derive(Clone)]
pub struct Moves {
    pub epochs: Arc<Epochs>,
    pub peers: Arc<Peers>,
    pub office: Office,
    pub luggage: Luggage,
}

impl Moves {
    /// For a node that is starting. If it had another address, a copy of it may be running there.
    pub async fn look_around(&self) {
        let profile = &self.peers.profile;
        let others = profile.known(|it| it.member.address != profile.me.address);
        let addresses =
            random::sample(others.into_iter().map(|it| it.address), GREETED_AT_THE_START);
        tokio::join!(self.peers.greet_all(addresses), self.peers.greet_seeds());
    }

    pub async fn follow_clues(self) {
        loop {
            self.peers.clue_found.notified().await;
            self.clone().follow_clue().await;
            tokio::time::sleep(PAUSE).await;
        }
    }

    pub async fn follow_clue(self) {
        let followed = match self.peers.take_clue() {
            Some(Clue::Elsewhere(address)) => self.move_if_junior(&address).await,
            Some(Clue::Member(greeting)) => self.join(*greeting).await,
            Some(Clue::Copy(why, contact)) => self.start_over(&why, &contact).await,
            None => Ok(()),
        };
        if let Err(error) = followed {
            tracing::warn!("cannot join another epoch yet: {error:#}");
        }
    }

    /// Answers a node that moves here. Two leaders that are both about to move must not swap places.
    pub async fn send_snapshot(&self, mut link: Link) -> Result<()> {
        ensure!(self.epochs.switching.try_lock().is_ok(), "this node is changing its epoch");
        let tenure = self.office.tenure().context("this node does not lead")?;
        let (_turn, snapshot) = tenure.snapshot().await?;
        Ok(link.send_large(snapshot.snapshot).await?)
    }

    /// Makes a directory that `run` has warmed a lineage of its own, under a new id.
    pub async fn set_apart(&self, warmed: Epoch) -> Result<()> {
        tracing::warn!(
            "this data directory was made by `tpucache run`. \
             The node joins the cluster as a new member, and keeps its programs"
        );
        let (switch, profile) = (self.epochs.switch().await, self.epochs.profile.clone());
        switch.start(warmed).await?;
        let (catalog, id) = (self.epochs.whole_log().await, NodeId(random::number()));
        let destination = Destination {
            cluster: profile.identity().cluster.context("an epoch is of a cluster")?,
            epoch: Epoch::after(None, random::number()),
            lineage: random::number(),
            snapshot: Some(blocking(move || encode_origin(id, &catalog)).await?),
        };
        let identity = switch.prepare(destination).await?;
        blocking(move || profile.replace_contacts(Contacts::default())).await?;
        switch.renew(identity, id, Origin::Movable).await
    }

    async fn join(&self, member: Greeting) -> Result<()> {
        let switch = self.epochs.switch().await;
        let Some((cluster, epoch)) = member.of.filter(|_| self.epochs.profile.epoch().is_none())
        else {
            return Ok(());
        };
        tracing::info!(%cluster, %epoch, "joining an epoch");
        let lineage = member.seniority.lineage;
        switch
            .enter(switch.prepare(Destination { cluster, epoch, lineage, snapshot: None }).await?)
            .await
    }

    /// The new catalog is on the disk before the old one is let go.
    async fn move_if_junior(&self, address: &str) -> Result<()> {
        let Epochs { profile, uplink, .. } = &*self.epochs;
        let plan =
            |theirs: &Greeting| Move::plan(&profile.greeting(), theirs, uplink.leaderless_for());
        let greeted = self.peers.dial_address(address, None, Purpose::Greet, None).await;
        let Some((_, theirs)) = greeted.ok().filter(|(_, theirs)| plan(theirs).is_some()) else {
            return Ok(());
        };
        let switch = self.epochs.switch().await;
        let (mut link, theirs) = self
            .peers
            .dial_address(address, Some(theirs.member.id), Purpose::Snapshot, None)
            .await?;
        let bytes = link.receive_large().await?;
        let snapshot = blocking(|| read_snapshot(bytes)).await?;
        let Some(plan) = plan(&theirs) else { return Ok(()) };

        let Move { cluster, epoch, lineage, .. } = plan.clone();
        let admission = plan.admission_of(profile.me.id, snapshot.meta.last_membership.voter_ids());
        let contacts = if admission == Admission::Member {
            tracing::info!(%cluster, %epoch, "joining an epoch");
            profile.contacts.borrow().clone()
        } else {
            tracing::warn!(
                %cluster,
                %epoch,
                "{:?} leads a cluster that is senior to this node's. \
                 This node joins it as a new member, and keeps its programs",
                theirs.member.name
            );
            Contacts::of(&theirs.member)
        };
        let encoded = snapshot.snapshot.clone();
        let identity = switch
            .prepare(Destination { cluster, epoch, lineage, snapshot: Some(snapshot) })
            .await?;
        self.leave(contacts, move |ours| Ok(plan.luggage(ours, &decode_catalog(&encoded)?)))
            .await?;
        if admission == Admission::Suspect {
            return switch.renew(identity, NodeId(random::number()), Origin::Served).await;
        }
        self.luggage.deliver().await;
        switch.enter(Identity { origin: Origin::Served, ..identity }).await
    }

    async fn start_over(&self, why: &str, contact: &Member) -> Result<()> {
        let (switch, profile) = (self.epochs.switch().await, &self.epochs.profile);
        tracing::warn!("{why}. This node joins as a new member, and keeps its programs");
        let was_alone = profile.seniority().size != Size::Several;
        let mut contacts = profile.contacts.borrow().clone();
        contacts.correct(contact);
        self.leave(contacts, move |ours| Ok(if was_alone { ours } else { Catalog::default() }))
            .await?;
        let identity = Identity { epoch: None, ..profile.identity() };
        switch.renew(identity, NodeId(random::number()), Origin::Served).await
    }

    /// `bring` picks the luggage. A node that fails at this is in no epoch, and has to stop.
    async fn leave(
        &self,
        contacts: Contacts,
        bring: impl FnOnce(Catalog) -> Result<Catalog> + Send + 'static,
    ) -> Result<()> {
        let epochs = &self.epochs;
        epochs.raft.stop().await;
        let (ours, luggage, profile) =
            (epochs.whole_log().await, self.luggage.clone(), epochs.profile.clone());
        let packed = blocking(move || {
            luggage.pack(bring(ours)?).and_then(|()| profile.replace_contacts(contacts))
        });
        packed
            .await
            .inspect_err(|error| epochs.tasks.fail(format!("cannot leave its epoch: {error:#}")))
    }
}
