//! When a node founds an epoch, and when it leaves its own for another.

use std::time::Duration;

use super::identity::{Identity, Wishes};
use crate::catalog::Catalog;
use crate::contacts::Contacts;
use crate::greeting::{Admission, Caller, Greeting};
use crate::{ClusterId, Digest, Epoch, Member, NodeId};

/// A node founds only after a second round of greetings, which gives a rival time to show itself.
const ROUNDS_BEFORE_FOUNDING: u32 = 2;

/// A reason to think that the node is not where it should be.
#[derive(Clone)]
pub enum Clue {
    /// The node at this address leads another epoch, or runs under this node's id.
    Elsewhere(String),
    /// This node is in no epoch, and has found a member of one.
    Member(Box<Greeting>),
    /// This node's directory is a copy, as the text explains. That member is a way back in.
    Copy(String, Member),
}

impl Clue {
    pub fn copy_run_by(original: &Member, way_back: Member) -> Clue {
        Clue::Copy(format!("{:?} runs on a copy of this data directory", original.name), way_back)
    }

    /// A voter that holds less of the log than the leader says it `acknowledged` is an older copy.
    pub fn of_log(held: Option<u64>, acknowledged: Option<u64>, leader: &Member) -> Option<Clue> {
        let why = "the log lacks changes that this node has vouched for, so it is an older copy";
        (held < acknowledged).then(|| Clue::Copy(why.into(), leader.clone()))
    }

    /// Whether a later clue may replace this one. A node follows one clue at a time, and a copy
    /// must stop voting before all else.
    pub fn gives_way(&self) -> bool {
        !matches!(self, Clue::Copy(..))
    }
}

/// What comes of an exchange of greetings.
pub struct Encounter {
    /// Why the two will have nothing to do with each other.
    pub refusal: Option<String>,
    pub clue: Option<Clue>,
    /// Whether the other's word on its own address is to be taken.
    pub is_trusted: bool,
}

/// All that a node goes by when it is greeted.
pub struct Situation<'a> {
    pub greeting: &'a Greeting,
    pub identity: &'a Identity,
    pub wishes: &'a Wishes,
    pub contacts: &'a Contacts,
    pub leaderless_for: Duration,
}

impl Situation<'_> {
    pub fn encounter(&self, theirs: &Greeting, caller: Caller) -> Encounter {
        let (ours, other) = (self.greeting, &theirs.member);
        let copy = ours.is_copy_of(theirs).then(|| Clue::copy_run_by(other, other.clone()));
        let meant_for = self.identity.meant_for(ours.seniority.size, self.wishes);
        let cluster = match ours.admit(theirs, meant_for, caller) {
            Ok((cluster, _)) => cluster,
            Err(why) => return Encounter { refusal: Some(why), clue: copy, is_trusted: false },
        };
        // A linked node's address comes from the leader alone, so that no copy can pose as the
        // node.
        let is_linked =
            ours.leader.is_some() && self.contacts.get(other.id).is_some_and(|it| it.up);
        let is_of_ours = self.identity.cluster.as_ref().is_none_or(|ours| ours == cluster);
        let is_trusted = other.id != ours.member.id && is_of_ours && !is_linked;
        Encounter { refusal: None, clue: copy.or_else(|| self.clue_in(theirs)), is_trusted }
    }

    fn clue_in(&self, theirs: &Greeting) -> Option<Clue> {
        let (ours, me) = (self.greeting, &self.greeting.member);
        if ours.of.is_none() {
            return Some(Clue::Member(Box::new(theirs.clone())));
        }
        let is_sole_voter = self.contacts.iter().all(|it| !it.voter || it.member.id == me.id);
        let both_lead = ours.of == theirs.of && ours.leads() && theirs.leads();
        if both_lead && is_sole_voter && ours.seniority.age < theirs.seniority.age {
            let why = "another node leads where this one has the only vote, so it is an older copy";
            return Some(Clue::Copy(why.into(), theirs.member.clone()));
        }
        let decides = ours.leader.is_none() || ours.leads();
        let leader = theirs.leader.as_ref().filter(|it| decides && it.address != me.address)?;
        let is_worth_a_look = match ours.of == theirs.of {
            true => leader.id == me.id,
            false => !theirs.leads() || ours.yields_to(theirs, self.leaderless_for),
        };
        is_worth_a_look.then(|| Clue::Elsewhere(leader.address.clone()))
    }
}

/// How a node leaves its epoch for that of a senior leader.
#[derive(Clone)]
pub struct Move {
    pub cluster: ClusterId,
    pub epoch: Epoch,
    pub lineage: u64,
    pub admission: Admission,
    /// The epoch that is left, if the two descend from one founding.
    related: Option<Epoch>,
}

impl Move {
    /// `None` if the node should stay.
    pub fn plan(ours: &Greeting, theirs: &Greeting, leaderless_for: Duration) -> Option<Move> {
        let ((_, old), (cluster, epoch)) = ours.of.clone().zip(theirs.of.clone())?;
        ours.yields_to(theirs, leaderless_for).then(|| Move {
            cluster,
            epoch,
            lineage: theirs.seniority.lineage,
            admission: ours.admission_to(theirs),
            related: ours.is_related_to(theirs).then_some(old),
        })
    }

    /// A node that the new epoch's snapshot names has been there before, and has forgotten it.
    pub fn admission_of(&self, me: NodeId, mut named: impl Iterator<Item = NodeId>) -> Admission {
        if named.any(|node| node == me) { Admission::Suspect } else { self.admission }
    }

    /// What the node brings along of its own catalog.
    pub fn luggage(&self, ours: Catalog, theirs: &Catalog) -> Catalog {
        match self.related {
            Some(old) => ours.unseen_by(theirs, old),
            None => ours,
        }
    }
}

/// `--bootstrap-expect`: empty nodes that all have the same flags found one cluster between them.
#[derive(Default)]
pub struct Bootstrap {
    rounds_won: u32,
}

impl Bootstrap {
    /// Takes the greetings of one round, and returns whether this node should found the cluster.
    pub fn round(&mut self, ours: &Greeting, others: &[Greeting], expected: usize) -> bool {
        self.rounds_won = if ours.founds(others, expected) { self.rounds_won + 1 } else { 0 };
        let founds = self.rounds_won == ROUNDS_BEFORE_FOUNDING;
        self.rounds_won %= ROUNDS_BEFORE_FOUNDING;
        founds
    }

    /// The cluster's id is a hash of the seeds. If both sides of a partition found the cluster,
    /// they thus have the same id, and merge later.
    pub fn name(wishes: &Wishes) -> ClusterId {
        let mut seeds = wishes.seeds.clone();
        seeds.sort();
        ClusterId(Digest::of(seeds.join(",").as_bytes()).to_string()[..32].into())
    }
}
