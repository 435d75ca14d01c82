//! Who this node is and whom it knows: what it tells its peers, and keeps from one start to the next.

use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;
use tokio::sync::watch;
use tpucache_core::contacts::{Contact, Contacts};
use tpucache_core::greeting::{Caller, Greeting, Seniority};
use tpucache_core::node::epochs::{Encounter, Situation};
use tpucache_core::node::identity::{Identity, Wishes};
use tpucache_core::{ClusterId, Epoch, Member};

use crate::data_dir::{DataDir, IDENTITY_FILE};
use crate::replica::Replica;
use crate::seams::threads::blocking;
use crate::uplink::Uplink;

const CONTACTS_FILE: &str = "contacts.json";

pub struct Profile {
    pub me: Member,
    pub wishes: Wishes,
    pub contacts: watch::Sender<Contacts>,
    identity: Mutex<Identity>,
    dir: Arc<DataDir>,
    replica: Arc<Replica>,
    uplink: Arc<Uplink>,
}

impl Profile {
    pub fn new(
        (me, wishes, identity, contacts): (Member, Wishes, Identity, Contacts),
        dir: Arc<DataDir>,
        replica: Arc<Replica>,
        uplink: Arc<Uplink>,
    ) -> Profile {
        let (identity, contacts) = (Mutex::new(identity), watch::Sender::new(contacts));
        Profile { me, wishes, contacts, identity, dir, replica, uplink }
    }

    pub fn identity(&self) -> Identity {
        self.identity.lock().clone()
    }

    /// Blocks.
    pub fn set_identity(&self, identity: Identity) -> Result<()> {
        self.dir.write(IDENTITY_FILE, &identity)?;
        *self.identity.lock() = identity;
        Ok(())
    }

    pub fn belonging(&self) -> Option<(ClusterId, Epoch)> {
        self.identity.lock().belonging()
    }

    pub fn epoch(&self) -> Option<Epoch> {
        self.identity.lock().epoch
    }

    pub fn seniority(&self) -> Seniority {
        let identity = self.identity();
        let size = identity.size(&self.contacts.borrow(), &self.wishes);
        let age = self.uplink.cluster_age(self.uplink.has_leader());
        Seniority { lineage: identity.lineage, size, age }
    }

    pub fn greeting(&self) -> Greeting {
        let logged = *self.replica.logged.lock();
        Greeting {
            member: self.me.clone(),
            of: self.belonging(),
            seniority: self.seniority(),
            leader: self.uplink.leader(),
            logged,
            bootstraps: self.wishes.bootstrap_expect.is_some(),
        }
    }

    /// Judges another node's greeting, and takes note of its address if that can be trusted.
    pub fn encounter(&self, ours: &Greeting, theirs: &Greeting, caller: Caller) -> Encounter {
        let (identity, leaderless_for) = (&self.identity(), self.uplink.leaderless_for());
        let encounter = {
            let (wishes, contacts) = (&self.wishes, &self.contacts.borrow());
            Situation { greeting: ours, identity, wishes, contacts, leaderless_for }
                .encounter(theirs, caller)
        };
        self.contacts
            .send_if_modified(|known| encounter.is_trusted && known.correct(&theirs.member));
        encounter
    }

    /// The nodes that this one knows of, and that fit.
    pub fn known(&self, fits: impl Fn(&Contact) -> bool) -> Vec<Member> {
        self.contacts.borrow().iter().filter(|it| fits(it)).map(|it| it.member.clone()).collect()
    }

    /// Blocks.
    pub fn replace_contacts(&self, contacts: Contacts) -> Result<()> {
        self.contacts.send_replace(contacts);
        self.write_contacts()
    }

    pub async fn keep_contacts_saved(self: Arc<Self>) {
        let mut changes = self.contacts.subscribe();
        loop {
            changes.mark_unchanged();
            let this = self.clone();
            if let Err(error) = blocking(move || this.write_contacts()).await {
                tracing::warn!("{error:#}");
            }
            changes.changed().await.expect("the profile owns the sender");
        }
    }

    fn write_contacts(&self) -> Result<()> {
        self.dir
            .write_latest(CONTACTS_FILE, || Vec::from_iter(self.contacts.borrow().iter().cloned()))
    }
}

/// Contacts are only hints, so a node whose file is damaged starts without them. Blocks.
pub fn load_contacts(dir: &DataDir) -> Contacts {
    let read =
        dir.read::<Vec<Contact>>(CONTACTS_FILE).inspect_err(|error| tracing::warn!("{error:#}"));
    read.ok().flatten().into_iter().flatten().collect()
}
