//! A node's own policy, whether it leads or not.
//!
//! Times here are readings of the node's monotonic clock, which the caller passes in.

pub mod asks;
pub mod epochs;
pub mod health;
pub mod identity;
pub mod leaving;
pub mod link;
pub mod reports;
