//! Who a node is from one start to the next, and what it does first.

use serde::{Deserialize, Serialize};

use crate::contacts::Contacts;
use crate::greeting::Size;
use crate::{ClusterId, Epoch, Error, Member, NodeId, Result, Time};

/// What a node's flags say about the cluster that it should be in.
#[derive(Clone, Debug, Default)]
pub struct Wishes {
    /// The only cluster that the node may join or found.
    pub cluster: Option<ClusterId>,
    /// The addresses of `--join`.
    pub seeds: Vec<String>,
    /// So many empty nodes of `seeds` that reach each other found a cluster.
    pub bootstrap_expect: Option<usize>,
}

impl Wishes {
    /// Whether the node knows of any other. If its own id is lost, its name and address tell.
    pub fn has_peers(
        &self,
        contacts: &Contacts,
        id: Option<NodeId>,
        name: &str,
        address: &str,
    ) -> bool {
        let is_another = |other: &Member| {
            other.address != address && id.map_or(other.name != name, |id| other.id != id)
        };
        !self.seeds.is_empty() || contacts.iter().any(|known| is_another(&known.member))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Identity {
    pub node: NodeId,
    /// A number that is greater at each start of the node.
    pub start: u64,
    /// Once this is set, the node joins no other, unless its origin lets it.
    pub cluster: Option<ClusterId>,
    /// Writing this is the moment at which a node enters an epoch.
    pub epoch: Option<Epoch>,
    /// The founding that the epoch descends from.
    #[serde(default)]
    pub lineage: u64,
    #[serde(default)]
    pub origin: Origin,
}

/// How the data directory came to be.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Origin {
    #[default]
    Served,
    /// A node without ports made it, which is to say `tpucache run`.
    Run,
    /// `tpucache run` made it, and its node has since been given `--join`.
    Movable,
}

/// What a node does as it starts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Opening {
    Resume(Epoch),
    /// Many hosts may have this directory from one image. So each gives it a lineage of its own,
    /// and serves from that until it reaches the cluster.
    SetApart(Epoch),
    /// It has no data, and waits for a greeting to lead it into an epoch.
    Wait,
    Found,
}

impl Identity {
    pub fn new(node: NodeId, origin: Origin) -> Identity {
        Identity { node, start: 0, cluster: None, epoch: None, lineage: 0, origin }
    }

    /// The identity for a start at `now`, unless the flags contradict it.
    pub fn started(mut self, contacts: &Contacts, wishes: &Wishes, now: Time) -> Result<Identity> {
        let is_alone = !contacts.has_company(self.node);
        // An older directory does not record its origin, but only the node of `run` has no address.
        if is_alone && contacts.get(self.node).is_some_and(|me| me.member.address.is_empty()) {
            self.origin = Origin::Run;
        }
        if let Some(wanted) = &wishes.cluster {
            let is_free = is_alone && self.origin != Origin::Served;
            if let Some(ours) =
                self.cluster.replace(wanted.clone()).filter(|it| !is_free && it != wanted)
            {
                return Err(Error::FailedPrecondition(format!(
                    "the data directory is of the cluster {ours}, and --cluster-id is {wanted}: \
                     empty it, or give another"
                )));
            }
        }
        // `start` follows the clock, so the next one is greater even if this one is never saved.
        self.start = now.0.max(self.start + 1);
        Ok(self)
    }

    pub fn belonging(&self) -> Option<(ClusterId, Epoch)> {
        self.cluster.clone().zip(self.epoch)
    }

    pub fn opening(&self, me: &Member, contacts: &Contacts, wishes: &Wishes) -> Opening {
        let is_warmed_by_run = self.origin == Origin::Run && !contacts.has_company(me.id);
        match self.epoch {
            Some(epoch) if is_warmed_by_run && !wishes.seeds.is_empty() => Opening::SetApart(epoch),
            Some(epoch) => Opening::Resume(epoch),
            None if wishes.has_peers(contacts, Some(me.id), &me.name, &me.address) => Opening::Wait,
            None => Opening::Found,
        }
    }

    pub fn size(&self, contacts: &Contacts, wishes: &Wishes) -> Size {
        match self.origin {
            _ if contacts.has_company(self.node) => Size::Several,
            Origin::Movable if !wishes.seeds.is_empty() => Size::Movable,
            _ => Size::Alone,
        }
    }

    /// The only cluster whose nodes this one may deal with, if there is such a limit.
    pub fn meant_for(&self, size: Size, wishes: &Wishes) -> Option<ClusterId> {
        if size == Size::Movable { &wishes.cluster } else { &self.cluster }.clone()
    }
}
