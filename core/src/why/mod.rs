//! Why a lookup missed: finding the reasons, wording them, and remembering them.

mod differences;
mod explain;
mod latest;
mod nearest;
mod operations;
mod own;
mod reason;
mod recent;
mod sketch;

pub use explain::{Evidence, comparison, refine, state};
pub use operations::diff;
pub use own::OwnMisses;
pub use reason::{Kind, Reason};
pub use recent::{About, Class, InactiveWorker, Miss, MissReports, RecentMisses};
pub use sketch::Sketch;
