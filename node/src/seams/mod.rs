//! All that a node needs of its machine, so that a simulator can stand in for the machine.
//!
//! The disk, the network and the bucket are handed to the parts that use them. The clock,
//! randomness and threads belong to the running thread, as Tokio's own timers do.

pub(crate) mod clock;
pub mod disk;
pub(crate) mod local_disk;
pub mod memory;
pub mod network;
pub(crate) mod random;
pub mod simulator;
pub(crate) mod tcp;
pub(crate) mod threads;
