//! The versions of the protocol, and what differs between them.
//!
//! A cluster is *committed* to one version, which every replica applies the log by. So anything
//! that changes what a command does needs a new version: a variant, a field or a constant alike.
//! [`Change::protocol`](crate::catalog::Change::protocol) names the version of each variant and
//! field, and [`Rules`] has the constants and steps of each.

use std::time::Duration;

/// The newest version that this build speaks. A new cluster is committed to it from the start.
pub const PROTOCOL: u32 = 3;
/// The oldest version that this build speaks.
pub const OLDEST_PROTOCOL: u32 = 2;

/// How long every node must have spoken a newer version before the cluster commits to it. During
/// this trial the nodes store nothing that the older build cannot read, so they can go back to it.
pub const TRIAL: Duration = Duration::from_secs(7 * 86_400);

/// How a replica applies commands under one version.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rules {
    /// How many answers are remembered while a call or its retry may still stand.
    pub answers_in_a_rush: usize,
    /// Whether a change of leader leaves the remembered answers as old as they were.
    pub answers_follow_the_clock: bool,
    /// Whether the bucket is audited, and told of each use.
    pub bucket_upkeep: bool,
    /// Whether an entry counts how often it has been wanted again.
    pub counts_returns: bool,
}

impl Rules {
    pub fn of(protocol: u32) -> Rules {
        match protocol {
            ..=2 => Rules {
                answers_in_a_rush: 50_000,
                answers_follow_the_clock: false,
                bucket_upkeep: false,
                counts_returns: false,
            },
            3.. => Rules {
                answers_in_a_rush: 500_000,
                answers_follow_the_clock: true,
                bucket_upkeep: true,
                counts_returns: true,
            },
        }
    }
}
