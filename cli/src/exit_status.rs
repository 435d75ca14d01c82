//! The program's exit statuses, other than success.

pub const NOT_FOUND: u8 = 1;
pub const USAGE: u8 = 2;
pub const FAILURE: u8 = 3;
