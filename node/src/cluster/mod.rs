//! Which cluster and epoch the node is in, and how it comes to be in another.

mod bootstrap;
pub mod damage;
mod epochs;
mod log_outage;
mod luggage;
mod moves;
mod observer;
mod recovery;

pub use self::bootstrap::found_when_enough;
pub use self::epochs::Epochs;
pub use self::log_outage::outlast_log_outages;
pub use self::luggage::Luggage;
pub use self::moves::Moves;
pub use self::observer::CatalogObserver;
pub use self::recovery::Recovery;
