//! Why a lookup missed: finding the reasons, wording them, and remembering them.

mod casebook;
mod differences;
mod explain;
mod nearest;
mod own;
mod reason;

pub use casebook::{About, Casebook, Cases, Class, InactiveWorker, Miss};
pub use explain::{Evidence, state};
pub use own::Own;
pub use reason::{Kind, Reason};
