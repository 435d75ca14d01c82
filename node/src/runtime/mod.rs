//! Wires the parts of a node together, starts them and stops them.

mod clearing;
mod daemon;
mod node;
mod wiring;

pub use self::daemon::Daemon;
pub use self::node::Node;
pub use self::wiring::Machine;
