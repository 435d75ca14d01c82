//! Which copies a full cluster keeps. One measure decides: what each is [`Worth`].
//!
//! A node gives up its cheapest copies, and takes another only in place of cheaper ones. Every move
//! thus adds to the worth of the cluster's contents, so the copying comes to an end.

mod contents;
mod fairness;
mod prices;
mod role;
mod space;
mod worth;

pub use contents::{Contents, Scale};
pub use prices::Prices;
pub use role::{Role, Roles};
pub use space::{KeepFree, Space};
pub use worth::{Appraisal, Appraiser, Worth};
