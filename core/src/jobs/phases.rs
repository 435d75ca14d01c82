//! What a process can be doing to get a program ready, and its time in each.

use std::ops::AddAssign;
use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Phase {
    Tracing,
    Lowering,
    Fetching,
    Loading,
    /// For another process's compile, or for the other ranks' votes.
    Waiting,
    Compiling,
}

impl Phase {
    pub const ALL: [Phase; 6] = [
        Phase::Tracing,
        Phase::Lowering,
        Phase::Fetching,
        Phase::Loading,
        Phase::Waiting,
        Phase::Compiling,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Phase::Tracing => "tracing",
            Phase::Lowering => "lowering",
            Phase::Fetching => "fetching",
            Phase::Loading => "loading",
            Phase::Waiting => "waiting",
            Phase::Compiling => "compiling",
        }
    }
}

/// Microseconds of wall time, in the order of [`Phase::ALL`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Phases([u64; 6]);

impl Phases {
    /// What is not a time counts as zero.
    pub fn from_seconds(seconds: [f64; 6]) -> Phases {
        Phases(seconds.map(|seconds| (seconds * 1e6).round() as u64))
    }

    pub fn seconds(self) -> [f64; 6] {
        Phase::ALL.map(|phase| self.of(phase).as_secs_f64())
    }

    pub fn of(self, phase: Phase) -> Duration {
        Duration::from_micros(self.0[phase as usize])
    }

    pub fn total(self) -> Duration {
        Duration::from_micros(self.0.into_iter().fold(0, u64::saturating_add))
    }

    pub fn since(self, earlier: Phases) -> Phases {
        Phases(std::array::from_fn(|phase| self.0[phase].saturating_sub(earlier.0[phase])))
    }
}

impl AddAssign for Phases {
    fn add_assign(&mut self, more: Phases) {
        self.0 = std::array::from_fn(|phase| self.0[phase].saturating_add(more.0[phase]));
    }
}
