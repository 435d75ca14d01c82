//! The way to other nodes.

use std::io;

use futures::future::BoxFuture;
use tpucache_proto::Io;

pub trait Network: Send + Sync {
    /// Opens a connection to a node that can be trusted.
    fn connect<'a>(&'a self, address: &'a str) -> BoxFuture<'a, io::Result<Box<dyn Io>>>;

    /// The addresses that a name stands for.
    fn resolve<'a>(&'a self, name: &'a str) -> BoxFuture<'a, io::Result<Vec<String>>>;
}
