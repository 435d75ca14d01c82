//! The observed state: the API server's objects, and the nodes' answers.

mod census;
mod fleet;
mod objects;
mod world;

pub use self::census::{Answer, Census, Nodes, Overview};
pub use self::fleet::{Fleet, Member, Vacancy, Workload};
pub use self::objects::{Disk, Host, Namespace, Pod, Revision, Starter, items, secret_data};
pub use self::world::{Change, World};
