//! What there is: as the API server has it, and as the nodes tell it.

mod census;
mod fleet;
mod objects;
mod world;

pub use self::census::{Answer, Census, Nodes, Overview};
pub use self::fleet::{Fleet, Member, Workload};
pub use self::objects::{Disk, Host, Namespace, Pod, Revision, items, secret_data};
pub use self::world::{Change, World};
