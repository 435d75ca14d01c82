//! Moves the cluster to a newer protocol, after a trial in which its nodes can still go back.

use super::roster::Roster;
use super::step::Step;
use crate::catalog::{Catalog, Change, Command};
use crate::uplink::Answer;
use crate::{AskId, Error, Member, Result};

#[derive(Default)]
pub(super) struct Upgrade {
    /// Whether a step of the upgrade is on its way through the log.
    proposed: bool,
}

impl Upgrade {
    pub fn tick(&mut self, roster: &Roster, step: &mut Step) {
        let Some(oldest) = oldest(roster).filter(|_| !self.proposed) else { return };
        let all_are_newer = oldest.protocol > step.catalog.protocol();
        let note = |begins| Change {
            trial: Some(begins),
            ..Change::new(None, step.now, Command::HEARTBEAT)
        };
        let change = match step.catalog.trial_left(step.catalog.age(step.now)) {
            None if all_are_newer => note(true),
            Some(_) if !all_are_newer => note(false),
            // One version for each trial, since the nodes may have come to a later one only lately.
            Some(left) if left.is_zero() => {
                Change::new(None, step.now, Command::Upgrade(step.catalog.protocol() + 1))
            }
            _ => return,
        };
        self.proposed = true;
        step.propose_change(change);
    }

    pub fn applied(&mut self, change: &Change) {
        self.proposed &= change.trial.is_none() && !matches!(change.command, Command::Upgrade(_));
    }
}

/// Ends the trial early, unless a node is known that would be shut out.
pub(super) fn commit(ask_id: AskId, roster: &Roster, step: &mut Step) {
    let newest = roster.nodes().map(|node| node.member.protocol).max().unwrap_or_default();
    match oldest(roster).filter(|oldest| oldest.protocol < newest) {
        Some(oldest) => step.answer(ask_id, Answer::Refused(oldest.not_upgraded())),
        None => step.propose(Some(ask_id), Command::Upgrade(newest)),
    }
}

/// Refuses a node that could not apply the log.
pub(super) fn admit(node: &Member, catalog: &Catalog) -> Result<()> {
    let (speaks, needed) = (node.protocol, catalog.protocol());
    if speaks < needed {
        return Err(Error::FailedPrecondition(format!(
            "the cluster has moved on to protocol {needed}, and this node speaks {speaks}: upgrade it"
        )));
    }
    Ok(())
}

/// The node with the oldest protocol. One that is away counts too, until it is forgotten.
fn oldest(roster: &Roster) -> Option<&Member> {
    roster.nodes().map(|node| &node.member).min_by_key(|member| member.protocol)
}
