//! The leader's live state: who is up, who holds what, who compiles and who waits.
//!
//! None of it is in the log. It lasts for one tenure, and the nodes replay it to the next leader.
//! Each method takes an event and a [`Step`], into which it writes what should be done.
//!
//! Calls run one way: `events` to `asks` to `overview` and `partings` to `availability`, which are
//! the methods of the [`Leader`] in `state`. Each other file is a part that sees only what it is
//! passed.

mod asks;
mod availability;
mod bucket_lookups;
mod choice;
mod copies;
mod division;
mod events;
mod group;
mod hits;
mod holdings;
mod leases;
mod meetings;
mod overview;
mod partings;
mod placement;
mod recorder;
mod retention;
mod roles;
mod roster;
mod sources;
mod spread;
mod state;
mod step;
mod upgrade;
mod voters;

pub use events::TICK;
pub use state::{Leader, Succession};
pub use step::{Effect, Step};
pub use voters::VoterChange;
