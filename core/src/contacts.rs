//! A node's address book: where to look for the leader, and for survivors when there is none.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Member, NodeId, limits};

/// A node as the leader last described it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Contact {
    pub member: Member,
    pub up: bool,
    pub voter: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Contacts(BTreeMap<NodeId, Contact>);

impl Contacts {
    pub fn of(only: &Member) -> Contacts {
        [Contact { member: only.clone(), up: false, voter: false }].into_iter().collect()
    }

    pub fn get(&self, node: NodeId) -> Option<&Contact> {
        self.0.get(&node)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Contact> {
        self.0.values()
    }

    /// Takes in what one node said of another. Returns whether that was news.
    pub fn learn(&mut self, member: &Member) -> bool {
        let full = self.0.len() >= limits::NODES;
        match self.0.get_mut(&member.id) {
            Some(known) if known.member.start >= member.start => return false,
            Some(known) => known.member = member.clone(),
            None if full => return false,
            None => {
                self.0
                    .insert(member.id, Contact { member: member.clone(), up: false, voter: false });
            }
        }
        true
    }

    /// Takes in what a running node has just said of itself, whatever was known. A later start may
    /// have been that of a copy, or have had a wrong clock.
    pub fn correct(&mut self, member: &Member) -> bool {
        match self.0.get_mut(&member.id) {
            Some(known) => std::mem::replace(&mut known.member, member.clone()) != *member,
            None => self.learn(member),
        }
    }

    /// Takes the leader's list in place of this one. Of the nodes that are not linked to the
    /// leader, it keeps addresses that are newer.
    pub fn replace(&mut self, list: Vec<Contact>) -> bool {
        let before = std::mem::replace(self, list.into_iter().collect());
        for contact in before.iter() {
            if self.get(contact.member.id).is_some_and(|listed| !listed.up) {
                self.learn(&contact.member);
            }
        }
        *self != before
    }

    /// Whether any other node has been part of this node's epoch, and not just been heard from.
    pub fn has_company(&self, me: NodeId) -> bool {
        self.iter().any(|other| other.member.id != me && (other.up || other.voter))
    }
}

impl FromIterator<Contact> for Contacts {
    fn from_iter<I: IntoIterator<Item = Contact>>(contacts: I) -> Contacts {
        Contacts(contacts.into_iter().map(|contact| (contact.member.id, contact)).collect())
    }
}
