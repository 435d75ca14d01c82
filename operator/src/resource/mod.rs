//! The custom resource. Its doc comments become the schema and the reference page.

pub mod crd;
mod spec;
mod status;

pub use self::spec::*;
pub use self::status::*;
