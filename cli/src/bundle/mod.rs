//! `tpucache bundle`, and the `import` of one.

mod import;
mod write;

pub use self::import::import;
pub use self::write::Write;
