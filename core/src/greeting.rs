//! What two nodes tell each other as a link opens, and whether they may go on.

use serde::{Deserialize, Serialize};

use crate::{ClusterId, Epoch, Member, OLDEST_PROTOCOL};

#[derive(Serialize, Deserialize)]
pub struct Greeting {
    pub member: Member,
    /// Absent until the node has joined a cluster.
    pub of: Option<(ClusterId, Epoch)>,
}

/// Which of the two opened the link.
#[derive(Clone, Copy, PartialEq)]
pub enum Caller {
    We,
    They,
}

impl Greeting {
    /// The cluster and epoch of `other`, or why this node must have nothing to do with it.
    ///
    /// `meant_for` is the cluster that this node is of, or has been told to be of. Only a node that
    /// it has sought out can lead it into its first one.
    pub fn admit<'a>(
        &self,
        other: &'a Greeting,
        meant_for: Option<ClusterId>,
        caller: Caller,
    ) -> Result<(&'a ClusterId, Epoch), String> {
        let (me, Member { id, name, protocol, .. }) = (&self.member, &other.member);
        if *protocol < OLDEST_PROTOCOL {
            return Err(format!(
                "{name:?} speaks protocol {protocol}, and {OLDEST_PROTOCOL} is the oldest still spoken"
            ));
        } else if *id == me.id {
            return Err("that is this node itself, or a copy of its data directory".into());
        }
        let Some((cluster, epoch)) = &other.of else {
            return Err(format!("{name:?} has not joined a cluster yet"));
        };
        if let Some(ours) = meant_for.filter(|ours| ours != cluster) {
            return Err(format!(
                "{name:?} is of another cluster, {cluster}, than {:?}, {ours}: to move a node, empty its data directory",
                me.name
            ));
        } else if self.of.is_none() && caller == Caller::They {
            return Err(format!("{:?} has not joined a cluster yet", me.name));
        }
        Ok((cluster, *epoch))
    }
}
