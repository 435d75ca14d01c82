//! Tests of what the operator builds and decides. `tests/e2e` runs it on a cluster.

mod generated;
mod snapshot;
